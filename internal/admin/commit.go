package admin

import (
	"context"
	"errors"
	"iter"
	"strings"

	"connectrpc.com/connect"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// changeNamespace commits what plan makes of a current view, and returns once every node that is up obeys it.
func (s *service) changeNamespace(ctx context.Context, name string, plan func(*raftmeta.View) (*metapb.ChangeNamespace, error)) error {
	return s.commit(ctx, func(ctx context.Context) error { return s.Meta.ChangeNamespace(ctx, name, plan) })
}

// changeTenancy is the same for tenants and identity rules.
func (s *service) changeTenancy(ctx context.Context, plan func(*raftmeta.View) (*metapb.ChangeTenancy, error)) error {
	return s.commit(ctx, func(ctx context.Context) error { return s.Meta.ChangeTenancy(ctx, plan) })
}

func (s *service) commit(ctx context.Context, change func(context.Context) error) error {
	// Only before anything is proposed can a missing leader be reported as harmless.
	if _, err := s.current(ctx); err != nil {
		return err
	}
	committing, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	if err := change(committing); err != nil {
		return explainCommit(err)
	}
	s.spread(ctx)
	return nil
}

func explainCommit(err error) error {
	switch _, byPlan := err.(*connect.Error); { //nolint:errorlint // A wrapped one comes from the leader's port, and not from a plan.
	case byPlan && isRefusal(err):
		return err
	case errors.Is(err, raftmeta.ErrInvalid):
		return fail(connect.CodeFailedPrecondition, "%s", strings.TrimPrefix(err.Error(), raftmeta.ErrInvalid.Error()+": "))
	case raftmeta.IsRefusal(err):
		return fail(connect.CodeFailedPrecondition, "nothing was changed (%v): try again", err)
	}
	return errUnconfirmed(err)
}

func errUnconfirmed(cause error) error {
	return fail(connect.CodeUnavailable, "the change may or may not have been made (%v): see quire cluster status, and try again", cause)
}

func (s *service) spread(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	s.Meta.Spread(ctx)
}

// update sets a field if a request has a value for it.
func update[T any](field, given *T) {
	if given != nil {
		*field = *given
	}
}

func count[T any](items iter.Seq[T]) (n int32) {
	for range items {
		n++
	}
	return n
}

// current returns a view that has every change made before the call.
func (s *service) current(ctx context.Context) (*raftmeta.View, error) {
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	view, err := s.Meta.Sync(ctx)
	if err != nil {
		return nil, fail(connect.CodeUnavailable, "the metadata has no leader that node %d can reach, so nothing was changed: see quire cluster status", s.Session.Node)
	}
	return view, nil
}

func (s *service) propose(ctx context.Context, command *metapb.Command) (*raftmeta.View, error) {
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	result, err := s.Meta.Propose(ctx, command)
	switch {
	case raftmeta.IsRefusal(err):
		return nil, fail(connect.CodeAborted, "%v: try again", err)
	case err != nil:
		return nil, errUnconfirmed(err)
	}
	return result.View, nil
}
