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

// answer passes on a failure, or else wraps the reply.
func answer[Reply any](reply *Reply, err error) (*connect.Response[Reply], error) {
	if err != nil {
		return nil, err
	}
	return connect.NewResponse(reply), nil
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
