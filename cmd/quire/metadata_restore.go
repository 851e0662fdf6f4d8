package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/quiremq/quire/internal/config"
	"github.com/quiremq/quire/internal/node"
	"github.com/quiremq/quire/internal/raftmeta"
)

type metadataRestore struct {
	From string `placeholder:"FILE" help:"A backup, or a raft directory (default: the newest replica that any node has)."`

	Generation   uint64         `placeholder:"N" help:"Begin this generation and no other. Once it has begun, do nothing, and succeed."`
	OnNode       *config.NodeID `placeholder:"N" help:"Unless --node-id is this one, do nothing, and succeed."`
	CompleteOnly bool           `help:"Refuse a restore that may lose acknowledged records."`

	Sure   sureFlag      `embed:""`
	Format jsonFlag      `embed:""`
	Node   config.Config `embed:""`
}

func (metadataRestore) Help() string {
	return `Run this on one meta node while that is stopped, with the options that it serves with. It may be a new node with an empty data directory. Leave all other nodes running, or start them: it asks each what it has. Then start this node. It is at first the only voter, and the others join it by themselves.

Every node has a replica of the metadata, so --from is needed only when none is left. Records in ledgers that a backup does not know stay on the bookies, but are not served.

Make sure that the lost meta nodes stay off until this node runs. Nothing is deleted before quire metadata discard-leftovers.

With --generation, --on-node and --complete-only, the command can run unattended before each start of every node, as in an init container.

Examples:

  quire metadata restore --config /etc/quire/quire.yaml
  quire metadata restore --data-dir /var/lib/quire --from quire-metadata.bak`
}

// restoreReport is the result of a restore.
type restoreReport struct {
	Source         string          `json:"source"`
	Restored       metadataSummary `json:"restored"`
	NextGeneration uint64          `json:"next_generation"`
	Incomplete     bool            `json:"incomplete"`
	SilentNodes    []int32         `json:"silent_nodes"`
}

func (c *metadataRestore) Run(t terminal, parsed *kong.Context) error {
	if err := c.Node.Complete(parsed, os.Environ()); err != nil {
		return usageError{err}
	}
	switch {
	case c.OnNode != nil && c.Node.NodeID == nil:
		return usageError{errors.New("--on-node has nothing to compare with: give --node-id too")}
	case c.OnNode != nil && *c.OnNode != *c.Node.NodeID:
		return c.skip(t, fmt.Sprintf("the restore is for node %d", *c.OnNode))
	}
	var report restoreReport
	err := node.Restore(context.Background(), c.Node, c.From, c.Generation, func(plan *raftmeta.RestorePlan) error {
		report = restoreReport{
			Source: plan.Source, Restored: summarize(plan.View, plan.TakenAt), NextGeneration: plan.Generation, Incomplete: plan.Incomplete, SilentNodes: []int32{},
		}
		for _, silent := range plan.Silent {
			report.SilentNodes = append(report.SilentNodes, silent.Id)
		}
		fmt.Fprintf(t.notes, "%s\n\n%s\n\n", table(append([][]string{{"Source", plan.Source}}, report.Restored.rows()...)), consequences(plan))
		return c.agree(t, plan)
	})
	if errors.Is(err, raftmeta.ErrRestored) {
		return c.skip(t, fmt.Sprintf("generation %d has been begun already, and another restore needs a higher number", c.Generation))
	}
	if err != nil {
		return err
	}
	return t.plainResult(c.Format, report, fmt.Sprintf("Generation %d begins when this node starts. Start it now, and then see quire cluster status.", report.NextGeneration))
}

func (c *metadataRestore) agree(t terminal, plan *raftmeta.RestorePlan) error {
	switch {
	case c.Generation != 0 && c.Generation != plan.Generation:
		return fmt.Errorf("nothing was changed: this would begin generation %d, so ask for that one", plan.Generation)
	case c.CompleteOnly && plan.Incomplete:
		return errors.New("nothing was changed, as the restore would be incomplete: start the nodes that are left, or accept that by leaving out --complete-only")
	case !c.Sure.Yes && !t.confirm("Restore this?"):
		return errors.New("nothing was changed: answer yes, or add --yes")
	}
	return nil
}

func (c *metadataRestore) skip(t terminal, why string) error {
	return t.plainResult(c.Format, struct {
		Skipped string `json:"skipped"`
	}{why}, "Nothing to do: "+why+".")
}

func consequences(plan *raftmeta.RestorePlan) string {
	var lines []string
	if plan.Unreadable != nil {
		lines = append(lines, fmt.Sprintf("This node's own replica was left out: %v.", plan.Unreadable))
	}
	for _, silent := range plan.Silent {
		lines = append(lines, fmt.Sprintf("The replica of node %d (%s) was not found. If that node is not lost, start it first.", silent.Id, silent.Address))
	}
	if plan.Newer != "" {
		lines = append(lines, fmt.Sprintf("%s has NEWER metadata. To restore that, leave out --from.", plan.Newer))
	}
	if !plan.Incomplete {
		return strings.Join(append(lines, "Every broker and bookie was heard, so no acknowledged record is lost."), "\n")
	}
	return strings.Join(append(lines,
		"The metadata may have changed after this. Such changes are undone, and records in later ledgers are kept but not served.",
		"Each partition's offsets jump, so that none is given out twice."), "\n")
}
