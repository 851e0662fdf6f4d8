package main

import (
	"errors"
	"fmt"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/raftmeta"
)

type partitionRecover struct {
	Target partitionArgs `embed:""`
	Loss   lossFlags     `embed:""`
	Flags  apiFlags      `embed:""`
}

type lossFlags struct {
	AcceptLoss bool `help:"Give the lost offsets up, after showing them and asking."`
	Yes        bool `short:"y" help:"With --accept-loss, do not ask."`
}

func (f lossFlags) check() error {
	if f.Yes && !f.AcceptLoss {
		return errors.New("--yes needs --accept-loss")
	}
	return nil
}

// agree returns nil if the user accepts the loss that is described.
func (f lossFlags) agree(t terminal, described string) error {
	fmt.Fprintln(t.notes, described)
	if !f.Yes && !t.confirm("Accept this loss for good?") {
		return errors.New("nothing was changed: answer y, or give --yes")
	}
	return nil
}

const lossNotAccepted = "\nNothing was changed. To accept the loss, run this with --accept-loss."

func (partitionRecover) Help() string {
	return `A partition of which no good copy can be read stays offline until this is run with --accept-loss. The lost offsets then become a gap that consumers skip, and are never given out again.

That cannot be undone, and covers whatever is only on bookies that are down now. If they can be started again, do that instead.

Without --accept-loss nothing changes, and the exit code is 3 if something is lost.

Examples:

  quire partition recover orders 3
  quire partition recover orders 3 --accept-loss
  quire partition recover --coordinator groups 7 --accept-loss`
}

func (c *partitionRecover) validate() error { return c.Loss.check() }

func (c *partitionRecover) Run(t terminal) error {
	request := &adminpb.RecoverPartitionRequest{Partition: c.Target.message()}
	reply, err := call(c.Flags, client.RecoverPartition, request)
	if err != nil {
		return err
	}
	if reply.Loss != nil && !c.Loss.AcceptLoss {
		return answer(t.result(c.Flags, reply, c.Target.describe(reply.Loss)+lossNotAccepted), false)
	}
	if reply.Loss != nil {
		if err := c.Loss.agree(t, c.Target.describe(reply.Loss)); err != nil {
			return err
		}
		request.Accept = reply.Loss
		if reply, err = call(c.Flags, client.RecoverPartition, request); err != nil {
			return err
		}
	}
	if !reply.Accepted {
		return t.result(c.Flags, reply, fmt.Sprintf("Nothing is known to be lost in %s.", c.Target.name()))
	}
	return t.result(c.Flags, reply, fmt.Sprintf("Accepted the loss in %s.", c.Target.name()))
}

func (p partitionArgs) describe(loss *adminpb.Loss) string {
	text := fmt.Sprintf("No offset of %s is lost, but some of what is stored beside them is.\n", p.name())
	if len(loss.Ranges) > 0 {
		rows := [][]string{{"FIRST", "LAST", "OFFSETS"}}
		for _, r := range loss.Ranges {
			rows = append(rows, []string{number(r.First), number(r.Last), number(r.Last - r.First + 1)})
		}
		text = fmt.Sprintf("No bookie that is up has these offsets of %s:\n\n%s\n", p.name(), table(rows))
	}
	if loss.EndUnknown {
		text += "\nNothing shows where the log ended, so the last range covers every offset that it might have reached."
	}
	if loss.StateLost {
		text += "\n" + p.costOfLostState()
	}
	for _, node := range loss.Down {
		text += fmt.Sprintf("\nNode %d is down, and may still have copies: start it instead, if you can.", node)
	}
	return text
}

func (p partitionArgs) costOfLostState() string {
	switch {
	case !p.Coordinator:
		return "The partition forgets its producers' sequences: a batch that is being retried may be stored twice.\n" +
			"It may also forget which transactions were open or aborted: their records then pass for committed."
	case p.Topic == raftmeta.TransactionShardsTopic:
		return "The shard falls back to what can be read: its transactions may hang. " +
			"Give their producers new transactional ids, and abort what stays open with kafka-transactions.sh."
	default:
		return "The shard falls back to what can be read: its groups may lose commits, and read records again."
	}
}
