package admin

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/integration/quiretest"
)

type deletion = kmsg.DeleteTopicsRequestTopic

func deleteRequest(version int16, names ...string) *kmsg.DeleteTopicsRequest {
	req := kmsg.NewPtrDeleteTopicsRequest()
	req.Version, req.TimeoutMillis, req.TopicNames = version, patienceMillis, names
	for _, name := range names {
		req.Topics = append(req.Topics, deletion{Topic: &name})
	}
	return req
}

func (b *broker) delete(req *kmsg.DeleteTopicsRequest) []kmsg.DeleteTopicsResponseTopic {
	b.t.Helper()
	return harness.Do[*kmsg.DeleteTopicsResponse](b.conn, req).Topics
}

func TestDeleteTopicsAtEveryVersion(t *testing.T) {
	startEither(t).eachVersion(kmsg.DeleteTopics, func(b *broker, version int16) {
		t, name := b.t, b.name("orders")
		id := b.mustCreate(topicOf(name, 2, 1)).TopicID
		deleted := only(t, b.delete(deleteRequest(version, name)))
		wantCode(t, "delete", deleted.ErrorCode, nil)
		want(t, "name", deleted.Topic, &name)
		want(t, "has the id", deleted.TopicID == id, version >= 6)
		b.settlePartitions(name, 0)
		wantCode(t, "delete again", only(t, b.delete(deleteRequest(version, name))).ErrorCode, kerr.UnknownTopicOrPartition)
	})
}

func TestDeleteTopicsTakesANameOrAnIDOnce(t *testing.T) {
	b := startEither(t)
	name := b.name("orders")
	id := b.mustCreate(topicOf(name, 1, 1)).TopicID
	try := func(topics ...deletion) kmsg.DeleteTopicsResponseTopic {
		req := deleteRequest(6)
		req.Topics = topics
		return only(t, b.delete(req))
	}
	byName, byID := deletion{Topic: &name}, deletion{TopicID: id}

	wantCode(t, "neither", try(deletion{}).ErrorCode, kerr.InvalidRequest)
	wantCode(t, "both", try(deletion{Topic: &name, TopicID: id}).ErrorCode, kerr.InvalidRequest)
	wantCode(t, "a name twice", try(byName, byName).ErrorCode, kerr.InvalidRequest)
	wantCode(t, "an id twice", try(byID, byID).ErrorCode, kerr.InvalidRequest)
	wantCode(t, "a name and its id", try(byName, byID).ErrorCode, kerr.InvalidRequest)
	wantCode(t, "an illegal name", try(deletion{Topic: new("a b")}).ErrorCode, kerr.UnknownTopicOrPartition)
	unknown := try(deletion{TopicID: unknownID})
	wantCode(t, "an unknown id", unknown.ErrorCode, kerr.UnknownTopicID)
	want(t, "echoed id", unknown.TopicID, unknownID)

	deleted := try(byID)
	wantCode(t, "by id", deleted.ErrorCode, nil)
	want(t, "name", deleted.Topic, &name)
	b.settlePartitions(name, 0)
}

func TestDeletionCanBeTurnedOff(t *testing.T) {
	start(t, quiretest.Set("delete.topic.enable", "false")).eachVersion(kmsg.DeleteTopics, func(b *broker, version int16) {
		name, code := b.name("orders"), kerr.TopicDeletionDisabled
		if version < 3 {
			code = kerr.InvalidRequest
		}
		b.mustCreate(topicOf(name, 1, 1))
		wantCode(b.t, "delete", only(b.t, b.delete(deleteRequest(version, name))).ErrorCode, code)
		b.settlePartitions(name, 1)
	})
}
