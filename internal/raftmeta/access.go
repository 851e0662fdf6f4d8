package raftmeta

import (
	"context"
	"errors"
	"math/rand/v2"

	"github.com/quiremq/quire/internal/metapb"
)

// ChangeNamespace commits what plan makes of a view, unless that is nil. If the namespace is changed
// first, it plans again from a newer view. So what plan has checked there holds when the change is made.
func (s *Store) ChangeNamespace(ctx context.Context, name string, plan func(*View) (*metapb.ChangeNamespace, error)) error {
	return s.replanning(ctx, func(view *View, token uint64) (*metapb.Command, error) {
		change, err := plan(view)
		if change == nil || err != nil {
			return nil, err
		}
		change.Namespace, change.Revision, change.Token = name, view.Namespace(name).GetRevision(), token
		return &metapb.Command{Kind: &metapb.Command_ChangeNamespace{ChangeNamespace: change}}, nil
	})
}

// ChangeTenancy is the same for tenants and identity rules.
func (s *Store) ChangeTenancy(ctx context.Context, plan func(*View) (*metapb.ChangeTenancy, error)) error {
	return s.replanning(ctx, func(view *View, token uint64) (*metapb.Command, error) {
		change, err := plan(view)
		if change == nil || err != nil {
			return nil, err
		}
		change.Revision, change.Token = view.cluster.Tenancy.GetRevision(), token
		return &metapb.Command{Kind: &metapb.Command_ChangeTenancy{ChangeTenancy: change}}, nil
	})
}

// ChangeRegistry is the same for a namespace's schemas.
func (s *Store) ChangeRegistry(ctx context.Context, namespace string, plan func(*View) (*metapb.ChangeRegistry, error)) error {
	return s.replanning(ctx, func(view *View, token uint64) (*metapb.Command, error) {
		change, err := plan(view)
		if change == nil || err != nil {
			return nil, err
		}
		change.Namespace, change.Incarnation = namespace, view.Incarnation(namespace)
		change.Revision, change.Token = view.Registry(namespace).GetRevision(), token
		return &metapb.Command{Kind: &metapb.Command_ChangeRegistry{ChangeRegistry: change}}, nil
	})
}

// replanning syncs first: a stale view could find nothing to revoke, and report success.
func (s *Store) replanning(ctx context.Context, plan func(view *View, token uint64) (*metapb.Command, error)) error {
	if _, err := s.Sync(ctx); err != nil {
		return err
	}
	for {
		command, err := plan(s.View(), rand.Uint64()|1)
		if command == nil {
			return err
		}
		if _, err := s.Propose(ctx, command); !errors.Is(err, ErrConflict) {
			return err
		}
	}
}
