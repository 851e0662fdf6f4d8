package clients

import (
	"errors"
	"maps"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/compat/internal/target"
)

var alreadyExists = regexp.MustCompile(`(?i)already.?exists`)

func manageTopics(s *scene) {
	d, topic := s.start(), target.Name("compat")
	cluster, err := s.admin.BrokerMetadata(s.Context())
	must(s, err)
	brokers, err := d.brokers()
	must(s, err)
	want(s, "brokers", slices.Sorted(slices.Values(brokers)), cluster.Brokers.NodeIDs())

	setting := pair{"retention.ms", "86400001"}
	must(s, d.createTopic(topic, 2, int16(len(brokers)), setting))
	s.wantTopic(d, topic, []int32{0, 1}, setting)
	if err := d.createTopic(topic, 2, 1, setting); err == nil || !alreadyExists.MatchString(err.Error()) {
		s.Fatalf("creating the topic again got %v", err)
	}

	setting.value = "86400002"
	must(s, errors.Join(d.growTopic(topic, partitionCount), d.setConfig(topic, setting)))
	s.wantTopic(d, topic, []int32{0, 1, 2, 3}, setting)

	if s.library.has(recordDeletion) {
		written := s.writer(topic).writeBatch(pairs("deleted", 10)...)
		s.eventually("a deletion of records", func() bool {
			// kafkajs keeps asking the old leader if the partition moves, as a balancer may have it do.
			epoch := s.describe(topic).Partitions[0].LeaderEpoch
			err := d.deleteRecords(topic, 0, 7)
			if s.describe(topic).Partitions[0].LeaderEpoch == epoch {
				must(s, err)
			}
			return err == nil
		})
		want(s, "records after deletion", s.allRecords(topic), written[7:])
	}

	must(s, d.deleteTopic(topic))
	s.eventually("the topic to be gone", func() bool { return s.describe(topic).ErrorCode == kerr.UnknownTopicOrPartition.Code })
}

// describe bypasses franz-go's cache of metadata.
func (s *scene) describe(topic string) kmsg.MetadataResponseTopic {
	s.Helper()
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	resp, err := req.RequestWith(s.Context(), s.cluster.Client(s))
	must(s, err)
	slices.SortFunc(resp.Topics[0].Partitions, func(a, b kmsg.MetadataResponseTopicPartition) int { return int(a.Partition - b.Partition) })
	return resp.Topics[0]
}

// wantTopic demands that the topic is so, and that the library says so. A
// broker may learn of a change after another one has answered for it.
func (s *scene) wantTopic(d driver, topic string, partitions []int32, setting pair) {
	s.Helper()
	s.eventually("the topic to be as the library asked", func() bool {
		configs, err := s.admin.DescribeTopicConfigs(s.Context(), topic)
		must(s, err)
		values := map[string]string{}
		for _, c := range configs[0].Configs {
			values[c.Key] = c.MaybeValue()
		}
		return values[setting.key] == setting.value && len(s.describe(topic).Partitions) == len(partitions)
	})
	s.eventually("the library to list the topic", func() bool {
		topics, err := d.topics()
		must(s, err)
		return slices.Contains(topics, topic)
	})
	s.eventually("the library to describe the topic", func() bool {
		described, partitionsErr := d.partitions(topic)
		value, configErr := d.config(topic, setting.key)
		must(s, errors.Join(partitionsErr, configErr))
		return value == setting.value && slices.Equal(slices.Sorted(slices.Values(described)), partitions)
	})
}

func manageGroups(s *scene) {
	topic, d := s.newTopic(), s.start()
	written := s.writer(topic).write(pairs("read", 21))
	s.subscribe(d, topic, plain)
	s.consume(d, written)
	must(s, d.commitOffsets())

	groups, err := d.groups()
	must(s, err)
	want(s, "the group is listed", slices.Contains(groups, s.group), true)
	members, err := d.members(s.group)
	must(s, err)
	want(s, "member count", len(members), 1)
	want(s, "members", members, slices.Collect(maps.Keys(s.assignment(topic))))
	offset, err := d.committed(s.group, topic, 0)
	must(s, err)
	want(s, "committed offset", offset, positionAfter(written)[0])

	if s.library.has(groupDeletion) {
		must(s, d.leave())
		s.eventually("the group to be empty", func() bool { return len(s.assignment(topic)) == 0 })
		must(s, d.deleteGroup(s.group))
		listed, err := s.admin.ListGroups(s.Context())
		must(s, err)
		want(s, "the deleted group is listed", slices.Contains(listed.Groups(), s.group), false)
	}
}
