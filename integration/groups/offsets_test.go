package groups

import (
	"math"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/integration/quiretest"
)

func TestCommitIsFencedByStateMemberAndGeneration(t *testing.T) {
	g := newGroup(t, startNode(t))
	ghost := g.member()
	ghost.id, ghost.generation = "nobody", 1
	ghost.commit(8, 1, kerr.IllegalGeneration)
	ghost.commit(9, 1, kerr.GroupIDNotFound)
	g.outsider().commit(8, 1, nil)
	ghost.commit(9, 1, kerr.UnknownMemberID)

	a, b := g.member(), g.member()
	g.form(a)
	g.outsider().commit(8, 2, kerr.UnknownMemberID)
	b.sendJoin(b.joinRequest(3))
	g.awaitState("PreparingRebalance")
	a.commit(8, 3, nil)

	stale := *a
	a.join(9, nil)
	a.commit(8, 4, kerr.RebalanceInProgress)
	stale.commit(8, 5, kerr.IllegalGeneration)
	equal(t, "the offset", g.offset(), 3)
}

func TestCommitJudgesEachPartitionByItself(t *testing.T) {
	g := newGroup(t, startNode(t))
	req := g.outsider().commitRequest(8, 5)
	good := req.Topics[0].Partitions[0]
	beyond, negative, wordy := good, good, good
	beyond.Partition, negative.Partition, wordy.Partition, wordy.Metadata = 4, -1, 1, new(strings.Repeat("x", 4097))
	req.Topics[0].Partitions = append(req.Topics[0].Partitions, beyond, negative, wordy)
	req.Topics = append(req.Topics, kmsg.OffsetCommitRequestTopic{Topic: "missing", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Partition: 9}}})

	codes := make(map[int32]int16)
	for _, topic := range harness.Do[*kmsg.OffsetCommitResponse](g.conn, req).Topics {
		for _, p := range topic.Partitions {
			codes[p.Partition] = p.ErrorCode
		}
	}
	unknown := kerr.UnknownTopicOrPartition.Code
	equal(t, "the codes", codes, map[int32]int16{0: 0, 1: kerr.OffsetMetadataTooLarge.Code, 4: unknown, -1: unknown, 9: unknown})
	equal(t, "the number of commits", len(g.fetch(8)[0].Partitions), 1)
}

func TestVersion10NamesTopicsByID(t *testing.T) {
	g := newGroup(t, startNode(t))
	m := g.outsider()
	equal(t, "the id in the commit's reply", m.sendCommit(m.commitRequest(10, 5), nil).Topics[0].TopicID, g.topicID)
	equal(t, "the id among all commits", g.fetch(10)[0].TopicID, g.topicID)

	g.topicID[0]++
	equal(t, "an unknown id in the reply", m.sendCommit(m.commitRequest(10, 6), kerr.UnknownTopicID).Topics[0].TopicID, g.topicID)
	fetched := g.fetch(10, 0)[0]
	equal(t, "an unknown id in the fetch's reply", fetched.TopicID, g.topicID)
	wantCode(t, "OffsetFetch", fetched.Partitions[0].ErrorCode, kerr.UnknownTopicID)
	equal(t, "the offset", g.offset(), 5)
}

func TestNoCommitReadsAsMinusOneWithEmptyMetadata(t *testing.T) {
	g := newGroup(t, startNode(t))
	none := func(partition int32) kmsg.OffsetFetchResponseGroupTopicPartition {
		return kmsg.OffsetFetchResponseGroupTopicPartition{Partition: partition, Offset: -1, LeaderEpoch: -1, Metadata: new("")}
	}
	equal(t, "a missing group's offset", g.fetch(7, 0)[0].Partitions[0], none(0))
	equal(t, "the number of its topics", len(g.fetch(7)), 0)

	g.outsider().commit(8, 5, nil)
	equal(t, "metadata committed as null", g.fetch(7, 0)[0].Partitions[0].Metadata, new(""))
	equal(t, "another partition's offset", g.fetch(8, 1)[0].Partitions[0], none(1))
	equal(t, "a missing partition's offset", g.fetch(8, 99)[0].Partitions[0], none(99))
	g.topic = "missing"
	equal(t, "a missing topic's offset", g.fetch(8, 0)[0].Partitions[0], none(0))
}

func TestNullTopicListFetchesEveryCommitAndAnEmptyOneNone(t *testing.T) {
	g := newGroup(t, startNode(t))
	g.outsider().commit(8, 5, nil)
	for _, version := range []int16{2, 7, 8} {
		equal(t, "the topic", g.fetch(version)[0].Topic, g.topic)
	}
	req := kmsg.NewPtrOffsetFetchRequest()
	req.Version, req.Group, req.Topics = 7, g.name, []kmsg.OffsetFetchRequestTopic{}
	equal(t, "the number of topics", len(harness.Do[*kmsg.OffsetFetchResponse](g.conn, req).Topics), 0)

	req.Version, req.Groups = 8, []kmsg.OffsetFetchRequestGroup{{Group: g.name, Topics: []kmsg.OffsetFetchRequestGroupTopic{}}, {Group: "missing"}}
	for _, answered := range harness.Do[*kmsg.OffsetFetchResponse](g.conn, req).Groups {
		equal(t, "the number of topics of "+answered.Group, len(answered.Topics), 0)
	}
}

func TestRecreatedTopicHasNoOffsets(t *testing.T) {
	g := newGroup(t, startNode(t))
	g.outsider().commit(8, 5, nil)
	req := kmsg.NewPtrDeleteTopicsRequest()
	req.Version, req.TopicNames = 5, []string{g.topic}
	wantCode(t, "DeleteTopics", harness.Do[*kmsg.DeleteTopicsResponse](g.conn, req).Topics[0].ErrorCode, nil)
	g.createTopic()
	equal(t, "the offset", g.offset(), -1)
	equal(t, "the number of topics with commits", len(g.fetch(8)), 0)
}

func TestRetentionOfMinusOneMeansTheDefault(t *testing.T) {
	node := quiretest.Start(t, quiretest.Set("offsets.retention.check.interval.ms", "10"))
	g := newGroup(t, node.Addr())
	m := g.outsider()
	for partition, retentionMs := range []int64{-1, math.MaxInt64, 1} {
		req := m.commitRequest(2, 5)
		req.RetentionTimeMillis, req.Topics[0].Partitions[0].Partition = retentionMs, int32(partition)
		m.sendCommit(req, nil)
	}
	harness.Eventually(t, "the brief commit expires", func() bool { return g.fetch(7, 2)[0].Partitions[0].Offset == -1 })
	equal(t, "the number of commits left", len(g.fetch(7)[0].Partitions), 2)
}
