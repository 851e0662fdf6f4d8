package main

import (
	"slices"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/settings"
)

// topicArgs name a topic that exists.
type topicArgs struct {
	Topic string        `arg:"" help:"The topic."`
	In    namespaceFlag `embed:""`
}

func (a topicArgs) message() *adminpb.TopicName {
	return &adminpb.TopicName{Namespace: a.In.Namespace, Topic: a.Topic}
}

type topicDescribe struct {
	Target      topicArgs `embed:""`
	AllSettings bool      `help:"Also show the settings that have their defaults."`
	Flags       apiFlags  `embed:""`
}

func (topicDescribe) Help() string {
	return `A partition holds the offsets from START up to, but without, END. To see where they are stored, run quire ledger list.

Examples:

  quire topic describe orders
  quire topic describe orders --all-settings`
}

// everydaySettings are shown also while they have their defaults.
var everydaySettings = []string{"cleanup.policy", "retention.bytes", "retention.ms"}

func (c *topicDescribe) Run(t terminal) error {
	topic, err := call(c.Flags, client.DescribeTopic, c.Target.message())
	if err != nil {
		return err
	}
	facts := [][]string{
		{"Topic", topic.Name}, {"Namespace", topic.Namespace}, {"ID", topic.Id},
		{"Partitions", number(topic.PartitionCount)}, {"Replicas", number(topic.Replicas)}, {"Size", topicSize(topic)},
	}
	if topic.Shared {
		facts = append(facts, []string{"Shared from", sharedFrom(topic)})
	}
	shown := [][]string{{"KEY", "VALUE", "SOURCE"}}
	for _, s := range topic.Settings {
		if c.AllSettings || s.Source != "default" || slices.Contains(everydaySettings, s.Name) {
			shown = append(shown, []string{s.Name, topicSettingValue(s), s.Source})
		}
	}
	return t.result(c.Flags, topic, table(facts)+section("SETTINGS", shown)+renderTopicPartitions(topic.Partitions))
}

func topicSettingValue(s *adminpb.Setting) string {
	if s == nil {
		return nothing
	}
	return printable(settings.WithUnits(s.Name, s.Value))
}

func renderTopicPartitions(partitions []*adminpb.TopicPartition) string {
	rows := [][]string{{"PARTITION", "OWNER", "EPOCH", "START", "END", "SIZE", "LEDGERS"}}
	var unanswered partitionNotes
	for _, p := range partitions {
		end, size := number(p.End), inBytes(p.Bytes)
		if p.Failure != "" {
			end, size = end+"+", size+"+"
		}
		unanswered.add(p.Partition, p.Failure)
		rows = append(rows, []string{number(p.Partition), nodeOrNothing(p.Owner), number(p.Epoch), number(p.Start), end, size, number(p.Ledgers)})
	}
	return section("PARTITIONS", rows) + section("NOT MEASURED", unanswered.rows("PARTITIONS"))
}

// partitionNotes gathers the partitions of which the same is said.
type partitionNotes struct {
	notes []string
	of    map[string][]int32
}

func (p *partitionNotes) add(partition int32, note string) {
	if note == "" {
		return
	}
	if p.of == nil {
		p.of = make(map[string][]int32)
	}
	if p.of[note] == nil {
		p.notes = append(p.notes, note)
	}
	p.of[note] = append(p.of[note], partition)
}

func (p *partitionNotes) rows(heading string) [][]string {
	rows := [][]string{{heading, "REASON"}}
	for _, note := range p.notes {
		rows = append(rows, []string{runs(p.of[note]), note})
	}
	return rows
}
