package differential

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The types of acknowledgement.
const gap, accept, release, reject, renew int8 = 0, 1, 2, 3, 4

// The first version of ShareFetch and ShareAcknowledge that renews locks and has acquire modes.
const shareV2 = 2

type (
	shareBeat  = *kmsg.ShareGroupHeartbeatRequest
	shareFetch = *kmsg.ShareFetchRequest
)

// sharer is a member of a share group. Its generation is its member epoch.
type sharer struct {
	member
	// session is the epoch of its next request for records.
	session int32
}

func (m member) sharing(id string) *sharer { return &sharer{member: m.named(id).inGeneration(0)} }

func (m member) settings() resource { return resource{kmsg.ConfigResourceTypeGroupConfig, m.group} }

// shareGroup returns an outsider to a group that computes each assignment at once. Settings are like "share.isolation.level=read_committed".
func (s *scenario) shareGroup(group string, settings ...string) member {
	s.Helper()
	g := s.outsider(group)
	s.Cleanup(func() {
		// Kafka ends only the last session of a connection that closes, and has room for few.
		kafka := &link{t: s.T, broker: s.suite.kafka}
		for _, id := range []string{"a", "b", "loader"} {
			kafka.settle(g.sharing(id).close(), anyReply)
		}
	})
	s.links.kafka.settle(g.settings().alter(set("share.assignor.offload.enable", "false")), succeeded) // an internal setting
	changes := []change{set("share.assignment.interval.ms", "0"), set("share.session.timeout.ms", "60000")}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		changes = append(changes, set(name, value))
	}
	if resp := s.do(g.settings().alter(changes...)); !succeeded(resp) {
		s.Fatalf("configuring a share group: %s", show(resp))
	}
	return g
}

// sharers returns two members of a new group that starts at the beginning of partitions which are still empty.
func (s *scenario) sharers(group string, parts []part, settings ...string) (a, b *sharer) {
	s.Helper()
	g := s.shareGroup(group, settings...)
	var starts []position
	for _, p := range parts {
		starts = append(starts, p.at(0))
	}
	s.do(g.seek(starts...))
	s.load(g, parts...)
	return g.sharing("a"), g.sharing("b")
}

// load has both brokers load partitions that hold nothing for the group. Until
// they have, what a fetch gets depends on time. The session stays open, since
// Kafka unloads a group's partitions when it has none.
func (s *scenario) load(g member, parts ...part) {
	s.Helper()
	loader := g.sharing("loader")
	s.links.kafka.settle(loader.open(parts...), func(resp kmsg.Response) bool {
		listed := 0
		for _, t := range resp.(*kmsg.ShareFetchResponse).Topics {
			listed += len(t.Partitions)
		}
		return succeeded(resp) && listed == len(parts)
	})
	s.links.quire.settle(s.ids.translate(atVersion(shareV2, loader.open(parts...))), succeeded)
	for _, p := range parts {
		// An acknowledgement waits for the partition, whether or not it is refused.
		s.links.quire.settle(s.ids.translate(atVersion(shareV2, loader.acknowledge(p.says(1<<40, 1<<40, accept)))), anyReply)
	}
}

func atVersion(version int16, req kmsg.Request) kmsg.Request {
	req.SetVersion(version)
	return req
}

func (m *sharer) beat() shareBeat {
	return &kmsg.ShareGroupHeartbeatRequest{GroupID: m.group, MemberID: m.id, MemberEpoch: m.generation}
}

func (m *sharer) subscribe(topics ...string) shareBeat {
	return with(m.beat(), func(r shareBeat) { r.SubscribedTopicNames = append([]string{}, topics...) })
}

func (m *sharer) arrive(topics ...string) shareBeat {
	m.generation = 0
	return m.subscribe(topics...)
}

func (m *sharer) depart() shareBeat { return with(m.beat(), func(r shareBeat) { r.MemberEpoch = -1 }) }

// heard takes on the epoch in a heartbeat's reply.
func (m *sharer) heard(resp kmsg.Response) {
	if succeeded(resp) {
		m.generation = resp.(*kmsg.ShareGroupHeartbeatResponse).MemberEpoch
	}
}

// verdicts is what a member says of some of a partition's records. With no batches it only names the partition.
type verdicts struct {
	part
	batches []verdictBatch
}

type verdictBatch = kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch

func (p part) says(first, last int64, types ...int8) verdicts {
	return verdicts{part: p}.and(first, last, types...)
}

func (v verdicts) and(first, last int64, types ...int8) verdicts {
	v.batches = append(v.batches, verdictBatch{FirstOffset: first, LastOffset: last, AcknowledgeTypes: types})
	return v
}

func (m *sharer) nextEpoch() int32 {
	m.session++
	return m.session - 1
}

// fetch is the session's next request. It waits briefly, since Kafka unlocks a partition only after its last reply.
func (m *sharer) fetch(said ...verdicts) shareFetch {
	type partition = kmsg.ShareFetchRequestTopicPartition
	return &kmsg.ShareFetchRequest{
		GroupID: new(m.group), MemberID: new(m.id), ShareSessionEpoch: m.nextEpoch(),
		MaxWaitMillis: 30, MinBytes: 1, MaxBytes: 1 << 20, MaxRecords: 500, BatchSize: 500,
		Topics: byTopic(said,
			func(v verdicts) partition { return partition{Partition: v.index, AcknowledgementBatches: v.batches} },
			func(t topic, ps []partition) kmsg.ShareFetchRequestTopic {
				return kmsg.ShareFetchRequestTopic{TopicID: t.id, Partitions: ps}
			}),
	}
}

// add is a fetch that adds partitions to the session.
func (m *sharer) add(parts ...part) shareFetch {
	var named []verdicts
	for _, p := range parts {
		named = append(named, verdicts{part: p})
	}
	return m.fetch(named...)
}

func (m *sharer) open(parts ...part) shareFetch {
	m.session = 0
	return m.add(parts...)
}

func (m *sharer) forget(parts ...part) shareFetch {
	req := m.fetch()
	req.ForgottenTopicsData = byTopic(parts, indexOf, func(t topic, ps []int32) kmsg.ShareFetchRequestForgottenTopicsData {
		return kmsg.ShareFetchRequestForgottenTopicsData{TopicID: t.id, Partitions: ps}
	})
	return req
}

// waiting makes a fetch wait for records that are certain to come.
func waiting(req shareFetch) shareFetch {
	req.MaxWaitMillis = timeoutMillis
	return req
}

func limited(req shareFetch, records, batchSize int32) shareFetch {
	req.MaxRecords, req.BatchSize = records, batchSize
	return req
}

// strictly asks for no more than that many records, in the versions that can.
func strictly(req shareFetch, records int32) shareFetch {
	req.ShareAcquireMode = 1
	return limited(req, records, records)
}

func (m *sharer) acknowledge(said ...verdicts) *kmsg.ShareAcknowledgeRequest {
	type partition = kmsg.ShareAcknowledgeRequestTopicPartition
	return &kmsg.ShareAcknowledgeRequest{
		GroupID: new(m.group), MemberID: new(m.id), ShareSessionEpoch: m.nextEpoch(),
		Topics: byTopic(said,
			func(v verdicts) partition {
				p := partition{Partition: v.index}
				for _, b := range v.batches {
					p.AcknowledgementBatches = append(p.AcknowledgementBatches, kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch(b))
				}
				return p
			},
			func(t topic, ps []partition) kmsg.ShareAcknowledgeRequestTopic {
				return kmsg.ShareAcknowledgeRequestTopic{TopicID: t.id, Partitions: ps}
			}),
	}
}

func (m *sharer) renew(said ...verdicts) *kmsg.ShareAcknowledgeRequest {
	return with(m.acknowledge(said...), func(r *kmsg.ShareAcknowledgeRequest) { r.IsRenewAck = true })
}

func (m *sharer) close(said ...verdicts) *kmsg.ShareAcknowledgeRequest {
	m.session = -1
	return m.acknowledge(said...)
}

// delivers is the condition for a request that opens a session, which alone can be repeated.
func delivers(resp kmsg.Response) bool {
	topics := resp.(*kmsg.ShareFetchResponse).Topics
	return len(topics) > 0 && len(topics[0].Partitions[0].AcquiredRecords) > 0
}

// acquired returns the records that a reply has delivered from a partition.
func acquired(resp kmsg.Response, from part) []kmsg.ShareFetchResponseTopicPartitionAcquiredRecord {
	for _, t := range resp.(*kmsg.ShareFetchResponse).Topics {
		for _, p := range t.Partitions {
			if t.TopicID == from.id && p.Partition == from.index {
				return p.AcquiredRecords
			}
		}
	}
	return nil
}

func describeSharers(groups ...string) *kmsg.ShareGroupDescribeRequest {
	return &kmsg.ShareGroupDescribeRequest{GroupIDs: groups}
}

// starts asks where a share group stands in some partitions or, given none, in all.
func (m member) starts(parts ...part) *kmsg.DescribeShareGroupOffsetsRequest {
	group := kmsg.DescribeShareGroupOffsetsRequestGroup{GroupID: m.group}
	if parts != nil {
		group.Topics = byTopic(parts, indexOf, func(t topic, ps []int32) kmsg.DescribeShareGroupOffsetsRequestGroupTopic {
			return kmsg.DescribeShareGroupOffsetsRequestGroupTopic{Topic: t.name, Partitions: ps}
		})
	}
	return &kmsg.DescribeShareGroupOffsetsRequest{Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{group}}
}

func (m member) seek(starts ...position) *kmsg.AlterShareGroupOffsetsRequest {
	type partition = kmsg.AlterShareGroupOffsetsRequestTopicPartition
	return &kmsg.AlterShareGroupOffsetsRequest{GroupID: m.group, Topics: byTopic(starts,
		func(p position) partition { return partition{Partition: p.index, StartOffset: p.offset} },
		func(t topic, ps []partition) kmsg.AlterShareGroupOffsetsRequestTopic {
			return kmsg.AlterShareGroupOffsetsRequestTopic{Topic: t.name, Partitions: ps}
		})}
}

func (m member) deleteStarts(topics ...topic) *kmsg.DeleteShareGroupOffsetsRequest {
	req := &kmsg.DeleteShareGroupOffsetsRequest{GroupID: m.group}
	for _, t := range topics {
		req.Topics = append(req.Topics, kmsg.DeleteShareGroupOffsetsRequestTopic{Topic: t.name})
	}
	return req
}
