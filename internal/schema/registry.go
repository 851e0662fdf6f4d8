// Package schema is the schema registry of every namespace, and the validation of records against it.
//
// Invariants:
//   - A change is planned from one revision of a registry, and applies only to that revision.
//   - A stored schema never changes. Only an import can give the id of one that was removed again.
//   - What a stored schema refers to stays stored. So references form no circle, and a parsed schema never goes stale.
//   - That something is absent is said only from a view that was current after the question was asked.
//
// Start with Registry, below. It has three kinds of user: the REST API reads a Catalog (catalog.go)
// and makes changes (change.go), a produce has a Validator (validator.go), and whoever shows
// records has a Decoder (decode.go). The formats are in internal/.
package schema

import (
	"context"
	"time"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/gate"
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
	// These go by tenant. Decompressing is a Validator's, and decoding a Decoder's.
	parsing, decompressing, decoding *gate.Gate
	// changing lets one change of a namespace through. Others would only be planned again.
	changing *gate.Gate
}

// New returns a registry.
func New(cfg Config) *Registry {
	return &Registry{
		meta: cfg.Meta, guard: cfg.Guard, parsed: newCache(cfg.CacheBytes),
		parsing: gate.New(parsingRequests, 1), decompressing: gate.New(0, cores), decoding: gate.New(decodedAtOnce, 1), changing: gate.New(0, 1),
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

// takeTurn bounds the CPU and the memory that requests spend on parsing.
func (c *Catalog) takeTurn(ctx context.Context) (done func(), err error) {
	done, ok := c.registry.parsing.Enter(ctx, metapb.TenantOf(c.namespace))
	if !ok {
		return nil, errBusy
	}
	return done, nil
}
