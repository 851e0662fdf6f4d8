package differential

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The builders in the requests_*.go files fill in the fields of every version,
// such as a topic's name and its id. Encoding keeps those that apply.

type topic struct {
	name       string
	id         [16]byte
	partitions int32
}

// part is a partition.
type part struct {
	topic
	index int32
}

func (t topic) part(index int32) part { return part{t, index} }

// missing returns a topic whose name and id no broker knows.
func (s *scenario) missing() topic {
	return topic{name: s.name("missing"), id: [16]byte{0: 0xd1, 15: 0xff}}
}

// byTopic builds a request's list of topics. Neighbours of the same topic share an entry.
func byTopic[Item interface{ topicOf() topic }, Topic, Partition any](items []Item, partition func(Item) Partition,
	entry func(topic, []Partition) Topic,
) []Topic {
	topics := []Topic{}
	var partitions []Partition
	for i, item := range items {
		partitions = append(partitions, partition(item))
		if i+1 == len(items) || items[i+1].topicOf().name != item.topicOf().name {
			topics, partitions = append(topics, entry(item.topicOf(), partitions)), nil
		}
	}
	return topics
}

func (p part) topicOf() topic { return p.topic }

func indexOf(p part) int32 { return p.index }

// create makes a topic on both brokers. Settings are like "retention.ms=1".
func (s *scenario) create(suffix string, partitions int32, settings ...string) topic {
	s.Helper()
	return s.createNamed(s.name(suffix), partitions, settings...)
}

func (s *scenario) createNamed(name string, partitions int32, settings ...string) topic {
	s.Helper()
	resp := s.doAt(s.suite.served(kmsg.CreateTopics).newest, createTopics(newTopic(name, partitions, settings...)))
	if !succeeded(resp) {
		s.Fatalf("creating a topic: %s", show(resp))
	}
	return topic{name, resp.(*kmsg.CreateTopicsResponse).Topics[0].TopicID, partitions}
}

func newTopic(name string, partitions int32, settings ...string) kmsg.CreateTopicsRequestTopic {
	t := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: -1}
	for _, setting := range settings {
		config := kmsg.CreateTopicsRequestTopicConfig{Name: setting}
		if name, value, ok := strings.Cut(setting, "="); ok {
			config.Name, config.Value = name, &value
		}
		t.Configs = append(t.Configs, config)
	}
	return t
}

func createTopics(topics ...kmsg.CreateTopicsRequestTopic) *kmsg.CreateTopicsRequest {
	return &kmsg.CreateTopicsRequest{Topics: topics, TimeoutMillis: timeoutMillis}
}

func deleteTopics(names ...string) *kmsg.DeleteTopicsRequest {
	req := &kmsg.DeleteTopicsRequest{TopicNames: names, TimeoutMillis: timeoutMillis}
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	return req
}

// grow assigns each new partition to a list of replicas, if any are given.
func grow(name string, count int32, assignment ...[]int32) *kmsg.CreatePartitionsRequest {
	t := kmsg.CreatePartitionsRequestTopic{Topic: name, Count: count}
	for _, replicas := range assignment {
		t.Assignment = append(t.Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: replicas})
	}
	return &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{t}, TimeoutMillis: timeoutMillis}
}

func metadata(names ...string) *kmsg.MetadataRequest {
	req := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return req
}

func describePartitions(limit int32, cursor *kmsg.DescribeTopicPartitionsRequestCursor, names ...string) *kmsg.DescribeTopicPartitionsRequest {
	req := &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: limit, Cursor: cursor}
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.DescribeTopicPartitionsRequestTopic{Topic: name})
	}
	return req
}

// resource is something that has settings.
type resource struct {
	kind kmsg.ConfigResourceType
	name string
}

func (t topic) resource() resource { return resource{kmsg.ConfigResourceTypeTopic, t.name} }

type change = kmsg.IncrementalAlterConfigsRequestResourceConfig

func set(name, value string) change {
	return change{Name: name, Op: kmsg.IncrementalAlterConfigOpSet, Value: &value}
}
func unset(name string) change { return change{Name: name, Op: kmsg.IncrementalAlterConfigOpDelete} }

func appendTo(name, value string) change {
	return change{Name: name, Op: kmsg.IncrementalAlterConfigOpAppend, Value: &value}
}

func subtract(name, value string) change {
	return change{Name: name, Op: kmsg.IncrementalAlterConfigOpSubtract, Value: &value}
}

func (r resource) describe(names ...string) *kmsg.DescribeConfigsRequest {
	return &kmsg.DescribeConfigsRequest{
		Resources:       []kmsg.DescribeConfigsRequestResource{{ResourceType: r.kind, ResourceName: r.name, ConfigNames: names}},
		IncludeSynonyms: true,
	}
}

func (r resource) alter(changes ...change) *kmsg.IncrementalAlterConfigsRequest {
	return &kmsg.IncrementalAlterConfigsRequest{
		Resources: []kmsg.IncrementalAlterConfigsRequestResource{{ResourceType: r.kind, ResourceName: r.name, Configs: changes}},
	}
}

// replace is the older AlterConfigs, which drops the settings that it does not name.
func (r resource) replace(changes ...change) *kmsg.AlterConfigsRequest {
	resource := kmsg.AlterConfigsRequestResource{ResourceType: r.kind, ResourceName: r.name}
	for _, c := range changes {
		resource.Configs = append(resource.Configs, kmsg.AlterConfigsRequestResourceConfig{Name: c.Name, Value: c.Value})
	}
	return &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{resource}}
}

// with returns a request after a change to it.
func with[Req kmsg.Request](req Req, change func(Req)) Req {
	change(req)
	return req
}
