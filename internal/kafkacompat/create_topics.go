package kafkacompat

import (
	"cmp"
	"context"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/settings"
	"github.com/quiremq/quire/internal/topicadmin"
)

// maxNewTopics is the most topics that one request may create.
const maxNewTopics = 10_000

// createTopics answers once the topics are in this node's view, so the very
// next Metadata reply has them.
func (b *Broker) createTopics(ctx context.Context, call *protocol.Call, req *kmsg.CreateTopicsRequest) *kmsg.CreateTopicsResponse {
	ctx, cancel := withTimeoutMillis(ctx, req.TimeoutMillis)
	defer cancel()
	b.catchUp(ctx)
	topics := b.topicAdmin(call)
	wanted, repeated := distinct(req.Topics, func(t kmsg.CreateTopicsRequestTopic) string { return t.Topic })
	excess, trial := b.checkCreationSize(wanted), b.newTrial(call)

	resp := kmsg.NewPtrCreateTopicsResponse()
	resp.Topics = concurrently(wanted, func(t kmsg.CreateTopicsRequestTopic) kmsg.CreateTopicsResponseTopic {
		result := kmsg.NewCreateTopicsResponseTopic()
		result.Topic, result.Configs = t.Topic, []kmsg.CreateTopicsResponseTopicConfig{}
		r := cmp.Or(expired(ctx), excess)
		if r == nil && repeated[t.Topic] {
			r = rejectRepeat()
		}
		if r == nil {
			r = b.denialOfCreation(call, t.Topic)
		}
		var spec raftmeta.TopicSpec
		if r == nil {
			spec, r = b.planTopic(topics, t)
		}
		switch {
		case r == nil && req.ValidateOnly:
			if r = trial.add(spec.Partitions); r == nil {
				result.TopicID = metapb.TopicID(uuid.New()) // As in Kafka: an id that no topic will have.
			}
		case r == nil:
			result.TopicID, r = createTopic(ctx, topics, spec)
		}
		if r == nil && b.permits(call, auth.DescribeConfigs, auth.Topic(t.Topic)) {
			b.describeNewTopic(&result, spec, t.Configs)
		} else if r == nil {
			result.ConfigErrorCode = kerr.TopicAuthorizationFailed.Code
		}
		result.ErrorCode, result.ErrorMessage = r.fields()
		return result
	})
	return resp
}

func (b *Broker) checkCreationSize(topics []kmsg.CreateTopicsRequestTopic) *rejection {
	var partitions int64
	for _, t := range topics {
		switch {
		case len(t.ReplicaAssignment) > 0:
			partitions += int64(len(t.ReplicaAssignment))
		case t.NumPartitions == topicadmin.UseDefault:
			partitions += int64(b.settings.Values().NumPartitions)
		default:
			partitions += int64(max(t.NumPartitions, 0))
		}
	}
	if len(topics) > maxNewTopics || partitions > settings.MaxNewPartitions {
		return reject(kerr.PolicyViolation, "One request may create at most %d topics and %d partitions.", maxNewTopics, settings.MaxNewPartitions)
	}
	return nil
}

func (b *Broker) planTopic(topics topicadmin.Admin, t kmsg.CreateTopicsRequestTopic) (raftmeta.TopicSpec, *rejection) {
	wanted := topicadmin.NewTopic{Name: t.Topic, Partitions: t.NumPartitions, Replicas: int32(t.ReplicationFactor), Settings: map[string]string{}}
	for _, c := range t.Configs {
		if c.Value == nil { // As in Kafka, a fault in the name comes first.
			misnamed := topicRejection(topicadmin.CheckNewName(b.meta.View(), topics.Namespace, t.Topic))
			return raftmeta.TopicSpec{}, cmp.Or(misnamed, reject(kerr.InvalidConfig, "%s has a null value", c.Name))
		}
		wanted.Settings[c.Name] = *c.Value
	}
	for _, a := range t.ReplicaAssignment {
		wanted.Assignments = append(wanted.Assignments, &topicadmin.Assignment{Index: a.Partition, Replicas: a.Replicas})
	}
	spec, err := topics.Plan(wanted)
	return spec, topicRejection(err)
}

func createTopic(ctx context.Context, topics topicadmin.Admin, spec raftmeta.TopicSpec) (metapb.TopicID, *rejection) {
	topic, err := topics.Create(ctx, spec)
	if err != nil {
		return metapb.TopicID{}, topicRejection(err)
	}
	return topic.ID(), nil
}

// describeNewTopic gives overrides back as they were spelled, as Kafka does here and nowhere else.
func (b *Broker) describeNewTopic(result *kmsg.CreateTopicsResponseTopic, spec raftmeta.TopicSpec, sent []kmsg.CreateTopicsRequestTopicConfig) {
	spelled := make(map[string]*string, len(spec.Settings))
	for _, c := range sent {
		spelled[c.Name] = c.Value
	}
	quorum := b.meta.View().WriteQuorum(spec.WriteQuorum)
	result.NumPartitions, result.ReplicationFactor = spec.Partitions, int16(quorum)
	entries := b.settings.DescribeTopic(b.meta.View().Planned(spec), quorum)
	result.Configs = make([]kmsg.CreateTopicsResponseTopicConfig, len(entries))
	for i, entry := range entries {
		config := kmsg.NewCreateTopicsResponseTopicConfig()
		config.Name, config.Value, config.Source = entry.Name, cmp.Or(spelled[entry.Name], entry.Value), int8(entry.Source)
		result.Configs[i] = config
	}
}
