package kafkacompat

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/topicadmin"
)

// deletion is one entry of a request, which should have a name or an id.
type deletion struct {
	named bool
	name  string
	id    metapb.TopicID
}

func (b *Broker) deleteTopics(ctx context.Context, call *protocol.Call, req *kmsg.DeleteTopicsRequest) *kmsg.DeleteTopicsResponse {
	ctx, cancel := withTimeoutMillis(ctx, req.TimeoutMillis)
	defer cancel()
	b.catchUp(ctx)
	view, namespace, topics := b.meta.View(), b.namespace(call), b.topicAdmin(call)
	wanted, repeated := distinct(deletionsIn(req), func(d deletion) deletion { return d })

	// A topic that is given both by name and by id is one repeat, answered under both.
	var entries []deletion
	alsoNamed := map[deletion]*string{}
	for _, d := range wanted {
		if topic := view.TopicByName(namespace, d.name); topic != nil && d.id == (metapb.TopicID{}) && b.sees(call, auth.Topic(d.name)) {
			byID := deletion{id: topic.ID()}
			if _, ok := repeated[byID]; ok {
				repeated[byID], alsoNamed[byID] = true, &topic.Name
				continue
			}
		}
		entries = append(entries, d)
	}

	resp := kmsg.NewPtrDeleteTopicsResponse()
	resp.Topics = concurrently(entries, func(d deletion) kmsg.DeleteTopicsResponseTopic {
		result := kmsg.NewDeleteTopicsResponseTopic()
		result.Topic, result.TopicID = alsoNamed[d], d.id
		if d.named {
			result.Topic = &d.name
		}
		topic, r := d.resolve(view, topics)
		denied := b.denialOfDeletion(call, d, topic)
		switch disabled := topics.CheckDeletionEnabled(); {
		case disabled != nil && req.Version < 3:
			r = reject(kerr.InvalidRequest, "%v", disabled)
		case disabled != nil:
			r = topicRejection(disabled)
		case ctx.Err() != nil:
			r = expired(ctx)
		case repeated[d]:
			r = rejectRepeat()
		case denied != nil:
			if r = denied; topic != nil && b.sees(call, auth.Topic(topic.Name)) {
				result.Topic = &topic.Name
			}
		case r == nil:
			result.Topic, result.TopicID = &topic.Name, topic.ID()
			r = d.rejection(topics.Delete(ctx, topic))
		}
		result.ErrorCode, result.ErrorMessage = r.fields()
		return result
	})
	return resp
}

// denialOfDeletion tells that a name is unknown only to a caller who may describe it. The topic may be nil.
func (b *Broker) denialOfDeletion(call *protocol.Call, d deletion, topic *metapb.Topic) *rejection {
	switch {
	case b.permits(call, auth.Delete, auth.Cluster):
		return nil
	case topic == nil && d.named && d.id == (metapb.TopicID{}):
		return b.denial(call, auth.Describe, auth.Topic(d.name))
	case topic == nil:
		return nil
	case d.named && !b.sees(call, auth.Topic(d.name)):
		return b.denial(call, auth.Describe, auth.Topic(d.name))
	}
	return b.denial(call, auth.Delete, auth.Topic(topic.Name))
}

func deletionsIn(req *kmsg.DeleteTopicsRequest) []deletion {
	var all []deletion
	for _, name := range req.TopicNames {
		all = append(all, deletion{named: true, name: name})
	}
	for _, t := range req.Topics {
		d := deletion{named: t.Topic != nil, id: t.TopicID}
		if d.named {
			d.name = *t.Topic
		}
		all = append(all, d)
	}
	return all
}

func (d deletion) resolve(view *raftmeta.View, topics topicadmin.Admin) (*metapb.Topic, *rejection) {
	if d.named == (d.id != metapb.TopicID{}) {
		return nil, reject(kerr.InvalidRequest, "Give either a topic's name or its id.")
	}
	topic := view.TopicIn(topics.Namespace, d.id)
	if d.named {
		topic = view.TopicByName(topics.Namespace, d.name)
	}
	if err := topics.CheckDeletion(view, topic); err != nil {
		return nil, d.rejection(err)
	}
	return topic, nil
}

// rejection is topicRejection, but with the code for an unknown id where the entry has one.
func (d deletion) rejection(err error) *rejection {
	r := topicRejection(err)
	if !d.named && r.errorCode() == kerr.UnknownTopicOrPartition.Code {
		return reject(kerr.UnknownTopicID, "No topic has this id.")
	}
	return r
}
