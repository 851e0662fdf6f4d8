package schema

import (
	"context"
	"errors"
	"strings"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// edit is a change to one subject, with the schema that is new to the registry, if any.
type edit struct {
	subject *metapb.Subject
	schema  *metapb.Schema
	// action and details are for the audit log.
	action  string
	details []zap.Field
}

// change commits what plan makes of a current catalog, unless that is nil, and returns once the other nodes have it.
func (r *Registry) change(ctx context.Context, caller *auth.Caller, plan func(*Catalog) (*edit, error)) error {
	planned, err := r.commit(ctx, caller, plan)
	if planned != nil && !raftmeta.IsRefusal(err) {
		r.guard.Audit().Changed(caller, planned.action, "SUBJECT:"+planned.subject.Name, planned.details...)
	}
	switch _, byPlan := errors.AsType[*Error](err); {
	case err == nil && planned != nil:
		spreading, cancel := context.WithTimeout(ctx, spreadPatience)
		defer cancel()
		r.meta.Spread(spreading)
		return nil
	case err == nil || byPlan:
		return err
	case raftmeta.IsRefusal(err):
		return fail(codeNotPermitted, "%s", strings.TrimPrefix(err.Error(), raftmeta.ErrInvalid.Error()+": "))
	case planned == nil:
		return fail(codeNoLeader, "nothing was changed (%v): see quire cluster status, and try again", err)
	}
	return fail(codeTimedOut, "the change may or may not have been made (%v): see quire cluster status, and try again", err)
}

// commit also returns what was planned last.
func (r *Registry) commit(ctx context.Context, caller *auth.Caller, plan func(*Catalog) (*edit, error)) (planned *edit, err error) {
	leave, ok := r.changing.Enter(ctx, caller.Namespace)
	if !ok {
		return nil, errors.New("earlier changes are still under way")
	}
	defer leave()
	err = r.meta.ChangeRegistry(ctx, caller.Namespace, func(view *raftmeta.View) (_ *metapb.ChangeRegistry, err error) {
		if planned, err = plan(r.catalog(view, caller)); planned == nil {
			return nil, err
		}
		return &metapb.ChangeRegistry{Subject: planned.subject, Schema: planned.schema}, nil
	})
	return planned, err
}
