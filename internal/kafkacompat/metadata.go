package kafkacompat

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/settings"
	"github.com/quiremq/quire/internal/topicadmin"
	"github.com/quiremq/quire/internal/topicname"
)

// metadata creates missing topics first where it may, so that the same reply
// has their leaders: some clients do not ask twice.
func (b *Broker) metadata(ctx context.Context, call *protocol.Call, req *kmsg.MetadataRequest) *kmsg.MetadataResponse {
	names, ids, ok := topicsAskedFor(req)
	if !ok {
		return invalidMetadata(req)
	}
	namespace := b.namespace(call)
	b.catchUp(ctx)
	// Before version 4 there is no flag, and creation is allowed.
	creating := b.settings.Values().AutoCreateTopics && (req.AllowAutoTopicCreation || req.Version < 4)
	denied := b.deniedInMetadata(call, names, creating)
	var overLimit map[string]bool
	if creating {
		overLimit = b.autoCreate(ctx, call, slices.DeleteFunc(slices.Clone(names), func(name string) bool { return denied[name] }))
	}

	view := b.meta.View()
	resp := kmsg.NewPtrMetadataResponse()
	resp.ClusterID, resp.ControllerID = new(view.ClusterID()), b.controllerID()
	resp.Brokers = b.reachableBrokers(view, call)
	if req.IncludeClusterAuthorizedOperations {
		resp.AuthorizedOperations = b.clusterOperations(call)
	}
	d := topicDescriber{b, call, view, namespace, newReplicaRing(view), req.IncludeTopicAuthorizedOperations}
	// Version 0 has no null list, and an empty one stands for it.
	if req.Topics == nil || req.Version == 0 && len(req.Topics) == 0 {
		for topic := range view.Topics(namespace) {
			if b.sees(call, auth.Topic(topic.Name)) {
				resp.Topics = append(resp.Topics, d.describe(topic))
			}
		}
	}
	for _, name := range names {
		topic := d.byName(name, denied[name])
		if overLimit[name] && topic.ErrorCode == kerr.UnknownTopicOrPartition.Code {
			topic.ErrorCode = kerr.PolicyViolation.Code
		}
		resp.Topics = append(resp.Topics, topic)
	}
	for _, id := range ids {
		resp.Topics = append(resp.Topics, d.byID(id))
	}
	return resp
}

// deniedInMetadata returns the names that the caller may not describe, or that would be created and may not be.
func (b *Broker) deniedInMetadata(call *protocol.Call, names []string, creating bool) map[string]bool {
	view, denied := b.meta.View(), map[string]bool{}
	for _, name := range names {
		if b.authorize(call, auth.Describe, auth.Topic(name)) != nil ||
			creating && view.TopicByName(b.namespace(call), name) == nil && b.denialOfCreation(call, name) != nil {
			denied[name] = true
		}
	}
	return denied
}

// topicsAskedFor returns a request's distinct names or, if it has any, only its
// ids, as Kafka does. Versions 10 and 11 have a field for ids that may not be used.
func topicsAskedFor(req *kmsg.MetadataRequest) (names []string, ids []metapb.TopicID, ok bool) {
	nameless := false
	for _, t := range req.Topics {
		switch {
		case t.TopicID != metapb.TopicID{}:
			ids = append(ids, t.TopicID)
		case t.Topic != nil:
			names = append(names, *t.Topic)
		default:
			nameless = true
		}
	}
	if len(ids) > 0 {
		ids, _ = distinct(ids, func(id metapb.TopicID) metapb.TopicID { return id })
		return nil, ids, req.Version >= 12
	}
	names, _ = distinct(names, func(name string) string { return name })
	return names, nil, !nameless
}

func invalidMetadata(req *kmsg.MetadataRequest) *kmsg.MetadataResponse {
	resp := kmsg.NewPtrMetadataResponse()
	resp.ErrorCode = kerr.InvalidRequest.Code
	for _, t := range req.Topics {
		result := kmsg.NewMetadataResponseTopic()
		result.Topic, result.TopicID, result.ErrorCode = t.Topic, t.TopicID, resp.ErrorCode
		resp.Topics = append(resp.Topics, result)
	}
	return resp
}

// autoCreate creates those of the topics that are missing, up to the limits of
// one request. The rest stay unknown, and the client asks again. It returns those
// that a limit of the namespace or the cluster keeps out, for which asking again is of no use.
func (b *Broker) autoCreate(ctx context.Context, call *protocol.Call, names []string) (overLimit map[string]bool) {
	view, namespace := b.meta.View(), b.namespace(call)
	limit := min(maxNewTopics, settings.MaxNewPartitions/int(b.settings.Values().NumPartitions))
	var missing []string
	for _, name := range names {
		if len(missing) < limit && view.TopicByName(namespace, name) == nil &&
			checkTopicName(name) == nil && !topicname.IsReserved(name) {
			missing = append(missing, name)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, implicitTimeout)
	defer cancel()
	topics := b.topicAdmin(call)
	rejections := concurrently(missing, func(name string) *rejection {
		spec, r := b.planTopic(topics, kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: topicadmin.UseDefault, ReplicationFactor: topicadmin.UseDefault})
		if r == nil {
			_, r = createTopic(ctx, topics, spec)
		}
		return r
	})
	overLimit = make(map[string]bool)
	for i, r := range rejections {
		overLimit[missing[i]] = r.errorCode() == kerr.PolicyViolation.Code
	}
	// The reply has no room for a reason, so the log gives the first.
	for i, r := range rejections {
		if r != nil && r.code != kerr.TopicAlreadyExists.Code && r.code != kerr.ThrottlingQuotaExceeded.Code {
			b.log.Warn("cannot create a topic that a client asked for", zap.String("topic", missing[i]), zap.String("reason", r.message))
			break
		}
	}
	return overLimit
}

// topicDescriber builds the topics of one reply.
type topicDescriber struct {
	broker         *Broker
	call           *protocol.Call
	view           *raftmeta.View
	namespace      string
	ring           replicaRing
	withOperations bool
}

func (d topicDescriber) byName(name string, denied bool) kmsg.MetadataResponseTopic {
	if denied {
		result := kmsg.NewMetadataResponseTopic()
		result.Topic, result.ErrorCode = &name, kerr.TopicAuthorizationFailed.Code
		return result
	}
	if topic := d.view.TopicByName(d.namespace, name); topic != nil {
		return d.describe(topic)
	}
	result := d.named(name)
	result.ErrorCode = missingTopicCode(name)
	return result
}

func missingTopicCode(name string) int16 {
	return cmp.Or(checkTopicName(name), rejectMissing()).code
}

func (d topicDescriber) byID(id metapb.TopicID) kmsg.MetadataResponseTopic {
	var err error = kerr.UnknownTopicID
	if topic := d.view.TopicIn(d.namespace, id); topic != nil {
		if err = d.broker.authorize(d.call, auth.Describe, auth.Topic(topic.Name)); err == nil {
			return d.describe(topic)
		}
	}
	result := kmsg.NewMetadataResponseTopic()
	result.TopicID, result.ErrorCode = id, codeFor(err)
	return result
}

func (d topicDescriber) named(name string) kmsg.MetadataResponseTopic {
	result := kmsg.NewMetadataResponseTopic()
	result.Topic = &name
	if d.withOperations {
		result.AuthorizedOperations = d.broker.operations(d.call, auth.Topic(name))
	}
	return result
}

func (d topicDescriber) describe(topic *metapb.Topic) kmsg.MetadataResponseTopic {
	result := d.named(topic.Name)
	result.TopicID, result.IsInternal = topic.ID(), topic.Name == topicname.Offsets
	result.Partitions = make([]kmsg.MetadataResponseTopicPartition, 0, topic.Partitions)
	for chain := range d.view.ChainsOf(topic.ID()) {
		result.Partitions = append(result.Partitions, d.ring.describe(topic, chain))
	}
	return result
}
