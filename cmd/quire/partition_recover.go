package main

import (
	"errors"
	"fmt"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/raftmeta"
)

type partitionRecover struct {
	Target     partitionArgs `embed:""`
	AcceptLoss bool          `help:"Give the lost offsets up, after showing them and asking."`
	Yes        bool          `short:"y" help:"With --accept-loss, do not ask."`
	Flags      apiFlags      `embed:""`
}

func (partitionRecover) Help() string {
	return `A partition of which no good copy can be read stays offline until this is run with --accept-loss. The lost offsets then become a gap that consumers skip, and are never given out again.

That cannot be undone, and covers whatever is only on bookies that are down now. If they can be started again, do that instead.

Without --accept-loss nothing changes, and the exit code is 3 if something is lost.

Examples:

  quire partition recover orders 3
  quire partition recover orders 3 --accept-loss
  quire partition recover --coordinator groups 7 --accept-loss`
}

func (c *partitionRecover) Validate() error {
	if c.Yes && !c.AcceptLoss {
		return errors.New("--yes needs --accept-loss")
	}
	return nil
}

func (c *partitionRecover) Run(t terminal) error {
	request := &adminpb.RecoverPartitionRequest{Partition: c.Target.message()}
	reply, err := call(c.Flags, client.RecoverPartition, request)
	if err != nil {
		return err
	}
	if reply.Loss != nil && !c.AcceptLoss {
		return answer(t.result(c.Flags, reply, c.describe(reply.Loss)+"\nNothing was changed. To accept the loss, run this with --accept-loss."), false)
	}
	if reply.Loss != nil {
		fmt.Fprintln(t.notes, c.describe(reply.Loss))
		if !c.Yes && !t.confirm("Accept this loss for good?") {
			return errors.New("nothing was changed: answer y, or give --yes")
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

func (c *partitionRecover) describe(loss *adminpb.Loss) string {
	text := fmt.Sprintf("No offset of %s is lost, but some of what is stored beside them is.\n", c.Target.name())
	if len(loss.Ranges) > 0 {
		rows := [][]string{{"FIRST", "LAST", "OFFSETS"}}
		for _, r := range loss.Ranges {
			rows = append(rows, []string{number(r.First), number(r.Last), number(r.Last - r.First + 1)})
		}
		text = fmt.Sprintf("No bookie that is up has these offsets of %s:\n\n%s\n", c.Target.name(), table(rows))
	}
	if loss.EndUnknown {
		text += "\nNothing shows where the log ended, so the last range covers every offset that it might have reached."
	}
	if loss.StateLost {
		text += "\n" + c.costOfLostState()
	}
	for _, node := range loss.Down {
		text += fmt.Sprintf("\nNode %d is down, and may still have copies: start it instead, if you can.", node)
	}
	return text
}

func (c *partitionRecover) costOfLostState() string {
	switch {
	case !c.Target.Coordinator:
		return "The partition forgets its producers' sequences: a batch that is being retried may be stored twice.\n" +
			"It may also forget which transactions were open or aborted: their records then pass for committed."
	case c.Target.Topic == raftmeta.TransactionShardsTopic:
		return "The shard falls back to what can be read: its transactions may hang. " +
			"Give their producers new transactional ids, and abort what stays open with kafka-transactions.sh."
	default:
		return "The shard falls back to what can be read: its groups may lose commits, and read records again."
	}
}
