package load

import (
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
)

// topicPlan is a topic, with the settings that are its alone.
type topicPlan struct {
	name       string
	partitions int32
	settings   map[string]*string
}

func (l *Load) planTopics() []topicPlan {
	// Segments are shorter than a transaction's time-out, so that open transactions span them.
	segment := new("1000")
	compacted := map[string]*string{
		"cleanup.policy": new("compact"), "segment.ms": segment, "min.cleanable.dirty.ratio": new("0.1"), "delete.retention.ms": new("500"),
	}
	plans := []topicPlan{
		{topic, l.config.Partitions, nil},
		{inputTopic, pipelinePartitions, nil},
		{plainOutputs, pipelinePartitions, map[string]*string{"segment.ms": segment}},
		{keyedOutputs, pipelinePartitions, compacted},
		{tableTopic, tablePartitions, compacted},
	}
	if l.config.Shares {
		plans = append(plans, topicPlan{jobTopic, jobPartitions, nil})
	}
	return plans
}

func (l *Load) createTopics(plans ...topicPlan) {
	client := l.client()
	defer client.Close()
	if l.config.Tiering != nil {
		l.awaitStore(client)
	}
	for _, plan := range plans {
		settings := map[string]*string{}
		maps.Copy(settings, l.config.Settings)
		maps.Copy(settings, l.config.Tiering.settings(plan.name))
		maps.Copy(settings, plan.settings)
		if l.config.Guards != nil {
			settings["quire.schema.validation"] = new("payload")
			l.registerFirst(plan.name)
		}
		l.topics, l.partitions[plan.name] = append(l.topics, plan.name), plan.partitions
		if _, err := kadm.NewClient(client).CreateTopic(l.t.Context(), plan.partitions, -1, settings, plan.name); err != nil {
			l.t.Fatalf("creating %s: %v", plan.name, err)
		}
	}
}

// DeleteTopics follows Verify, and takes the schemas too. Another load may then start on the same cluster.
func (l *Load) DeleteTopics() {
	l.t.Helper()
	client := l.client()
	defer client.Close()
	deleted, err := kadm.NewClient(client).DeleteTopics(l.t.Context(), l.topics...)
	if err = errors.Join(err, deleted.Error()); err != nil {
		l.t.Fatalf("deleting the topics: %v", err)
	}
	l.deleteSubjects()
	for _, broker := range client.SeedBrokers() {
		harness.Eventually(l.t, "every broker to know that the topics are gone", func() bool { return l.listsNoTopic(broker) })
	}
}

func (l *Load) listsNoTopic(broker *kgo.Broker) bool {
	resp, err := kmsg.NewPtrMetadataRequest().RequestWith(l.t.Context(), broker)
	return err == nil && !slices.ContainsFunc(resp.Topics, func(t kmsg.MetadataResponseTopic) bool { return slices.Contains(l.topics, *t.Topic) })
}
