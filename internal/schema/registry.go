// Package schema is the schema registry of every namespace, and the validation of records against it.
//
// Invariants:
//   - A change is planned from one revision of a registry, and applies only to that revision.
//   - A stored schema never changes. Only an import can give the id of one that was removed again.
//   - What a stored schema refers to stays stored. So references form no circle, and a parsed schema never goes stale.
//   - That something is absent is said only from a view that was current after the question was asked.
package schema

import (
	"context"
	"errors"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

const (
	// A read waits for a leader for stalePatience, and then answers with what this node has.
	stalePatience  = time.Second
	spreadPatience = time.Second
	// changeAttempts covers a change that was under way as one leader, and then the next, fell.
	changeAttempts = 3
	// parsingRequests is how many requests may parse and compare schemas at once, each of another tenant.
	parsingRequests = 2
)

// Config is what a Registry needs.
type Config struct {
	Meta  *raftmeta.Store
	Guard *auth.Guard
	// CacheBytes bounds the parsed schemas that are kept.
	CacheBytes int64
}

// Registry serves one node. Its callers' contexts need deadlines.
type Registry struct {
	meta   *raftmeta.Store
	guard  *auth.Guard
	parsed *cache
	// These go by tenant. Decoding is of compressed batches, and showing of records as JSON.
	parsing, decoding, showing *gate
	// changing lets one change of a namespace through. Others would only be planned again.
	changing *gate
}

// New returns a registry.
func New(cfg Config) *Registry {
	return &Registry{
		meta: cfg.Meta, guard: cfg.Guard, parsed: newCache(cfg.CacheBytes),
		parsing: newGate(parsingRequests, 1), decoding: newGate(0, cores), showing: newGate(shownAtOnce, 1), changing: newGate(0, 1),
	}
}

func (r *Registry) catalog(view *raftmeta.View, caller *auth.Caller) *Catalog {
	return &Catalog{shelf: shelf{view, caller.Namespace, r.parsed}, registry: r, caller: caller}
}

// Read asks a current catalog. While there is no leader, a stale one serves what it has.
func (r *Registry) Read(ctx context.Context, caller *auth.Caller, ask func(*Catalog) error) error {
	patient, cancel := context.WithTimeout(ctx, stalePatience)
	defer cancel()
	if view, err := r.meta.Sync(patient); err == nil {
		return ask(r.catalog(view, caller))
	}
	return r.ReadFixed(ctx, caller, ask)
}

// ReadFixed is Read for what never changes, such as the schema with an id. It asks no other node for what this one has.
func (r *Registry) ReadFixed(ctx context.Context, caller *auth.Caller, ask func(*Catalog) error) error {
	known := r.meta.View()
	refusal := ask(r.catalog(known, caller))
	if refusal == nil {
		return nil
	}
	view, err := r.current(ctx)
	switch {
	case err != nil:
		return err
	case view.Index() == known.Index(): // To ask again would also audit a denial twice.
		return refusal
	}
	return ask(r.catalog(view, caller))
}

// ReadCurrent is Read for an answer that a stale catalog could get wrong, and not only leave incomplete.
func (r *Registry) ReadCurrent(ctx context.Context, caller *auth.Caller, ask func(*Catalog) error) error {
	view, err := r.current(ctx)
	if err != nil {
		return err
	}
	return ask(r.catalog(view, caller))
}

func (r *Registry) current(ctx context.Context) (*raftmeta.View, error) {
	view, err := r.meta.Sync(ctx)
	if err != nil {
		return nil, fail(codeNoLeader, "this node cannot tell whether it has the latest schemas (%v): see quire cluster status, and try again", err)
	}
	return view, nil
}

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
	leave, ok := r.changing.enter(ctx, caller.Namespace)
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

// takeTurn bounds the CPU and the memory that requests spend on parsing.
func (c *Catalog) takeTurn(ctx context.Context) (done func(), err error) {
	done, ok := c.registry.parsing.enter(ctx, metapb.TenantOf(c.namespace))
	if !ok {
		return nil, errBusy
	}
	return done, nil
}
