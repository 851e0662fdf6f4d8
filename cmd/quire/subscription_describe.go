package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/quiremq/quire/internal/admin/adminpb"
)

// subscriptionArgs name a group's subscription to one topic, or to all.
type subscriptionArgs struct {
	Name  string        `arg:"" help:"The subscription, which has the name of its group."`
	Topic string        `help:"Only its subscription to this topic."`
	In    namespaceFlag `embed:""`
}

func (a subscriptionArgs) message() *adminpb.SubscriptionName {
	return &adminpb.SubscriptionName{Namespace: a.In.Namespace, Name: a.Name, Topic: a.Topic}
}

type subscriptionDescribe struct {
	Target subscriptionArgs `embed:""`
	Flags  apiFlags         `embed:""`
}

func (subscriptionDescribe) Help() string {
	return `A partition's active consumers get its records. The others that read the topic stand by.

Examples:

  quire subscription describe billing
  quire subscription describe billing --topic orders --json`
}

func (c *subscriptionDescribe) Run(t terminal) error {
	details, err := call(c.Flags, client.DescribeSubscription, c.Target.message())
	if err != nil {
		return err
	}
	return t.result(c.Flags, details, renderSubscriptions(details))
}

func renderSubscriptions(details *adminpb.SubscriptionDetails) string {
	var parts []string
	for _, s := range details.Subscriptions {
		if s.Topic == "" {
			parts = append(parts, fmt.Sprintf("%s is %s and %s, and reads no topic.", printable(s.Name), s.Type, s.State))
			continue
		}
		parts = append(parts,
			fmt.Sprintf("%s on %s: %s, %s, with %s.", printable(s.Name), s.Topic, s.Type, s.State, counted(int32(len(s.Consumers)), "consumer")),
			table(partitionRows(s)))
		if len(s.Consumers) > 0 {
			parts = append(parts, table(consumerRows(s.Consumers)))
		}
		if s.Backlog.Failure != "" {
			parts = append(parts, "Some backlogs are unknown: "+s.Backlog.Failure)
		}
	}
	return strings.Join(parts, "\n\n")
}

// partitionRows names consumers by their numbers in consumerRows, as their ids are long.
func partitionRows(s *adminpb.Subscription) [][]string {
	numbers := func(ids []string) string {
		var found []int32
		for i, c := range s.Consumers {
			if slices.Contains(ids, c.MemberId) {
				found = append(found, int32(i+1))
			}
		}
		return cmp.Or(runs(found), nothing)
	}
	rows := [][]string{{"PARTITION", "CURSOR", "END", "BACKLOG", "BYTES", "AGE", "EVICTED", "ACTIVE", "STAND-BY"}}
	for _, p := range s.Partitions {
		rows = append(rows, slices.Concat(
			[]string{number(p.Partition), optionalNumber(p.Cursor), number(p.End)}, backlogCells(p.Backlog), []string{numbers(p.Active), numbers(p.StandBy)}))
	}
	return rows
}

func consumerRows(consumers []*adminpb.Consumer) [][]string {
	rows := [][]string{{"CONSUMER", "CLIENT", "HOST", "MEMBER"}}
	for i, c := range consumers {
		rows = append(rows, []string{strconv.Itoa(i + 1), printable(c.ClientId), strings.TrimPrefix(c.Host, "/"), printable(c.MemberId)})
	}
	return rows
}
