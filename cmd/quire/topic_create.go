package main

import (
	"fmt"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/config"
)

type topicCreate struct {
	Name       string           `arg:"" help:"Its name: up to 249 ASCII letters, digits, '.', '_' and '-'."`
	Partitions positiveCount    `short:"p" placeholder:"N" help:"Its partitions (default: the brokers' num.partitions)."`
	Replicas   positiveCount    `short:"r" placeholder:"N" help:"The bookies that store each record (default: the namespace's or the cluster's)."`
	Set        []config.Setting `sep:"none" placeholder:"KEY=VALUE" help:"A topic setting, such as retention.ms=7d. Repeatable."`
	In         namespaceFlag    `embed:""`
	Flags      apiFlags         `embed:""`
}

func (topicCreate) Help() string {
	return `Settings have Kafka's names. Those that are sizes or durations take units, such as 10GiB and 7d.

Examples:

  quire topic create orders
  quire topic create orders -p 12 -r 3 --set retention.ms=30d --set retention.bytes=10GiB
  quire topic create customers --set cleanup.policy=compact`
}

func (c *topicCreate) Run(t terminal) error {
	topic, err := call(c.Flags, client.CreateTopic, &adminpb.CreateTopicRequest{
		Namespace: c.In.Namespace, Topic: c.Name, Partitions: int32(c.Partitions), Replicas: int32(c.Replicas), Settings: topicSettingsByName(c.Set),
	})
	if err != nil {
		return err
	}
	return t.result(c.Flags, topic, fmt.Sprintf("Created topic %s, with %s and %s.", topic.Name, counted(topic.PartitionCount, "partition"), counted(topic.Replicas, "replica")))
}

// topicSettingsByName takes the later of two values.
func topicSettingsByName(given []config.Setting) map[string]string {
	values := make(map[string]string, len(given))
	for _, setting := range given {
		values[setting.Key] = setting.Value
	}
	return values
}
