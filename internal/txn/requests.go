package txn

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/quiremq/quire/internal/txn/internal/machine"
)

// Ask answers an Init, an Enlist or an End for an id that this node coordinates.
// An End is answered once its outcome is stored; the markers follow.
func (c *Coordinator) Ask(ctx context.Context, id ID, request machine.Request) (Result, error) {
	// No node coordinates it, so none should send the client on to another.
	if id.Name == "" {
		return Result{}, fmt.Errorf("%w: the transactional id is empty", ErrInvalid)
	}
	d, err := c.shards.For(ctx, id.Namespace, id.Name)
	if err != nil {
		return Result{}, err
	}
	return d.ask(ctx, c.completed(id), request)
}

// completed gives an id the present incarnation of its namespace.
func (c *Coordinator) completed(id ID) ID {
	id.Incarnation = c.cfg.Meta.View().Incarnation(id.Namespace)
	return id
}

// Describe reports false if the id is unknown.
func (c *Coordinator) Describe(ctx context.Context, id ID) (description Description, found bool, err error) {
	d, err := c.shards.For(ctx, id.Namespace, id.Name)
	if err == nil {
		// A tool that looks for hanging transactions aborts what it does not find here.
		err = d.CheckOwnership(ctx)
	}
	if err == nil {
		err = d.read(func(m *machine.Machine) { description, found = m.Describe(c.completed(id)) })
	}
	return description, found, err
}

// List describes, by name and without participants, the namespace's ids that this node coordinates.
func (c *Coordinator) List(ctx context.Context, namespace string) ([]Description, error) {
	var listed []Description
	err := c.shards.Each(ctx, func(d *driver) error {
		return d.read(func(m *machine.Machine) {
			listed = append(listed, m.List(namespace, c.cfg.Meta.View().Incarnation(namespace))...)
		})
	})
	slices.SortFunc(listed, func(a, b Description) int { return cmp.Compare(a.ID.Name, b.ID.Name) })
	return listed, err
}
