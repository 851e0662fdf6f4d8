package kafkacompat

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/topicadmin"
)

var topicRefusalCodes = map[topicadmin.Reason]*kerr.Error{
	topicadmin.BadName: kerr.InvalidTopicException, topicadmin.BadRequest: kerr.InvalidRequest, topicadmin.BadSetting: kerr.InvalidConfig,
	topicadmin.BadPartitions: kerr.InvalidPartitions, topicadmin.BadReplicas: kerr.InvalidReplicationFactor,
	topicadmin.BadAssignment: kerr.InvalidReplicaAssignment, topicadmin.Exists: kerr.TopicAlreadyExists,
	topicadmin.Missing: kerr.UnknownTopicOrPartition, topicadmin.Shared: kerr.TopicAuthorizationFailed,
	topicadmin.DeletionDisabled: kerr.TopicDeletionDisabled, topicadmin.TooMany: kerr.PolicyViolation,
	topicadmin.Throttled: kerr.ThrottlingQuotaExceeded,
}

// topicAdmin returns the caller at work on its namespace's topics.
func (b *Broker) topicAdmin(call *protocol.Call) topicadmin.Admin {
	return topicadmin.Admin{
		Meta: b.meta, Settings: b.settings, Audit: b.guard.Audit(), Log: b.log, Caller: callerOf(call), Namespace: b.namespace(call),
		Charge: func(partitions int32) bool { return chargeMutation(call, partitions) },
	}
}

// topicRejection translates an error of topicadmin, which may be nil.
func topicRejection(err error) *rejection {
	if refusal, ok := errors.AsType[*topicadmin.RefusalError](err); ok {
		return reject(topicRefusalCodes[refusal.Reason], "%v", refusal)
	}
	return proposalRejection(err)
}

func checkTopicName(name string) *rejection { return topicRejection(topicadmin.CheckName(name)) }

// chainOf returns a partition of a topic, which may be nil, or nil if there is no such partition.
func chainOf(view *raftmeta.View, topic *metapb.Topic, index int32) *metapb.Chain {
	if topic == nil {
		return nil
	}
	return view.Chain(metapb.ChainID{Topic: topic.ID(), Index: index})
}
