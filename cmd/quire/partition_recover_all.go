package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/quiremq/quire/internal/admin/adminpb"
)

type partitionRecoverAll struct {
	Loss  lossFlags `embed:""`
	Flags apiFlags  `embed:""`
}

func (partitionRecoverAll) Help() string {
	return `This is quire partition recover for all that quire cluster status lists as offline, with one question. It is for after the loss of several nodes.

Without --accept-loss nothing changes, and the exit code is 3 if something is lost.

Examples:

  quire partition recover-all
  quire partition recover-all --accept-loss`
}

func (c *partitionRecoverAll) validate() error { return c.Loss.check() }

// partitionLoss is one that has been previewed.
type partitionLoss struct {
	Partition messageJSON[*adminpb.Partition] `json:"partition"`
	Loss      messageJSON[*adminpb.Loss]      `json:"loss"`
	Accepted  bool                            `json:"accepted"`

	target partitionArgs
	loss   *adminpb.Loss
}

type lossReport struct {
	Partitions []partitionLoss `json:"partitions"`
}

func (c *partitionRecoverAll) Run(t terminal) error {
	losses, unassessed := c.preview(t)
	if len(losses) == 0 {
		if unassessed != nil {
			return unassessed
		}
		return t.plainResult(c.Flags, lossReport{[]partitionLoss{}}, "Nothing is known to be lost.")
	}
	var described []string
	for _, l := range losses {
		described = append(described, l.target.describe(l.loss))
	}
	if !c.Loss.AcceptLoss {
		return answer(t.plainResult(c.Flags, lossReport{losses}, strings.Join(described, "\n\n")+"\n"+lossNotAccepted), false)
	}
	if err := c.Loss.agree(t, strings.Join(described, "\n\n")); err != nil {
		return err
	}
	for i, l := range losses {
		reply, err := call(c.Flags, client.RecoverPartition, &adminpb.RecoverPartitionRequest{Partition: l.target.message(), Accept: l.loss})
		if err != nil {
			return fmt.Errorf("%s, after %d of %d: %w", l.target.name(), i, len(losses), err)
		}
		losses[i].Accepted = reply.Accepted
		fmt.Fprintf(t.notes, "%d of %d: %s.\n", i+1, len(losses), l.target.name())
	}
	return errors.Join(t.plainResult(c.Flags, lossReport{losses}, "Accepted the losses."), unassessed)
}

// preview goes on past a partition that it cannot assess, and then returns an error too.
func (c *partitionRecoverAll) preview(t terminal) (losses []partitionLoss, unassessed error) {
	status, err := call(c.Flags, client.Status, &adminpb.StatusRequest{})
	if err != nil {
		return nil, err
	}
	incomplete := errors.New("more is offline than this has dealt with: see quire cluster status, and run it again")
	if status.Offline.GetOmitted() > 0 {
		unassessed = incomplete
	}
	seen := map[partitionArgs]bool{}
	for _, problem := range status.Offline.GetList() {
		for _, index := range problem.Partitions {
			target := partitionArgs{Topic: problem.Topic, Partition: index, Coordinator: problem.Coordinator, In: namespaceFlag{problem.Namespace}}
			if seen[target] {
				continue
			}
			seen[target] = true
			reply, err := call(c.Flags, client.RecoverPartition, &adminpb.RecoverPartitionRequest{Partition: target.message()})
			if err != nil {
				t.warn(fmt.Sprintf("%s is left out: %v", target.name(), err))
				unassessed = incomplete
			} else if reply.Loss != nil {
				losses = append(losses, partitionLoss{Partition: asJSON(target.message()), Loss: asJSON(reply.Loss), target: target, loss: reply.Loss})
			}
		}
	}
	return losses, unassessed
}
