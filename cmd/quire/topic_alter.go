package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/config"
)

type topicAlter struct {
	Target     topicArgs        `embed:""`
	Set        []config.Setting `sep:"none" placeholder:"KEY=VALUE" help:"A topic setting, such as retention.ms=7d. Repeatable."`
	Unset      []string         `placeholder:"KEY" help:"A setting that is to follow its default again. Repeatable."`
	Partitions positiveCount    `short:"p" placeholder:"N" help:"The number of partitions afterwards, which can only grow."`
	DryRun     bool             `help:"Show what would change, and change nothing."`
	Sure       sureFlag         `embed:""`
	Flags      apiFlags         `embed:""`
}

func (topicAlter) Help() string {
	return `This shows each value before and after. It asks first if the change can take records away, as a shorter retention does, or compaction.

More partitions move no record, so a key's later records may go to another partition than its earlier ones. To change the number of copies, set quire.write.quorum.

Examples:

  quire topic alter orders --set retention.ms=3d
  quire topic alter orders --partitions 24 --unset retention.bytes --dry-run
  quire topic alter orders --set quire.write.quorum=3`
}

// validate is called once the flags are parsed.
func (c *topicAlter) validate() error {
	if len(c.Set)+len(c.Unset) == 0 && c.Partitions == 0 {
		return errors.New("there is nothing to change: give --set, --unset or --partitions")
	}
	return nil
}

func (c *topicAlter) Run(t terminal) error {
	if !c.DryRun && !c.Sure.Yes {
		if err := c.confirm(t); err != nil {
			return err
		}
	}
	topic, err := c.alter(c.DryRun)
	if err != nil {
		return err
	}
	rows := alterationRows(topic)
	text := fmt.Sprintf("Altered topic %s.\n\n%s", topic.Name, table(rows))
	switch {
	case len(rows) == 1:
		text = fmt.Sprintf("Topic %s is like that already.", topic.Name)
	case c.DryRun:
		text = withLosses(table(rows), topic.Alteration.GetLosses()) + dryRunNote
	}
	return t.result(c.Flags, topic, text)
}

func (c *topicAlter) alter(validateOnly bool) (*adminpb.Topic, error) {
	return call(c.Flags, client.AlterTopic, &adminpb.AlterTopicRequest{
		Namespace: c.Target.In.Namespace, Topic: c.Target.Topic, Partitions: int32(c.Partitions),
		Set: topicSettingsByName(c.Set), Unset: c.Unset, ValidateOnly: validateOnly,
	})
}

// confirm leaves it to the node to say what can be lost, as only that knows the defaults that --unset uncovers.
func (c *topicAlter) confirm(t terminal) error {
	preview, err := c.alter(true)
	if err != nil {
		return err
	}
	return t.agreeTo(preview.Alteration.GetLosses(), table(alterationRows(preview)), "Alter topic "+preview.Name+"?")
}

func alterationRows(topic *adminpb.Topic) [][]string {
	rows := [][]string{{"KEY", "BEFORE", "AFTER"}}
	if before := topic.Alteration.GetPartitionsBefore(); before != topic.PartitionCount {
		rows = append(rows, []string{"partitions", number(before), number(topic.PartitionCount)})
	}
	for _, change := range topic.Alteration.GetSettings() {
		rows = append(rows, []string{cmp.Or(change.Before, change.After).Name, valueWithSource(change.Before), valueWithSource(change.After)})
	}
	return rows
}

func valueWithSource(s *adminpb.Setting) string {
	if s == nil || s.Source == "topic" {
		return topicSettingValue(s)
	}
	return topicSettingValue(s) + " (" + s.Source + ")"
}
