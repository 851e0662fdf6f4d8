package subscriptions_test

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
)

const (
	accept  = 1
	release = 2
	reject  = 3
	renew   = 4
)

// member is one of a share group, which reads partition 0 request by request.
type member struct {
	*world
	id    string
	conn  *harness.Conn
	epoch int32
	// forgets has its next fetch take the partition out of the session.
	forgets bool
	// deliveries has the last count that it was told for each offset, and sent the offsets in the last reply's batches.
	deliveries map[int64]int16
	sent       []int64
}

func (w *world) heartbeat(id string, epoch int32) error {
	resp, err := (&kmsg.ShareGroupHeartbeatRequest{GroupID: group, MemberID: id, MemberEpoch: epoch, SubscribedTopicNames: []string{topic}}).RequestWith(w.ctx, w.client)
	w.must(err)
	return errorOf(resp.ErrorCode, resp.ErrorMessage)
}

func (w *world) join(id string) *member {
	w.Helper()
	w.must(w.heartbeat(id, 0))
	m := &member{world: w, id: id, deliveries: map[int64]int16{}}
	m.reconnect()
	return m
}

func (m *member) reconnect() { m.conn, m.epoch = harness.Dial(m.T, m.owner().Addr()), 0 }

func (m *member) leave() {
	m.Helper()
	m.epoch = -1
	m.must(m.say(accept))
	m.must(m.heartbeat(m.id, -1))
}

// fetch returns the offsets acquired. It takes an error that passes as none.
func (m *member) fetch(records, waitMs int32) (offsets []int64) {
	m.Helper()
	req := &kmsg.ShareFetchRequest{
		Version: 2, GroupID: new(group), MemberID: &m.id, ShareSessionEpoch: m.epoch, ShareAcquireMode: 1,
		MaxWaitMillis: waitMs, MinBytes: 1, MaxBytes: 1 << 20, MaxRecords: records, BatchSize: records,
		Topics: []kmsg.ShareFetchRequestTopic{{TopicID: m.topicID, Partitions: []kmsg.ShareFetchRequestTopicPartition{{}}}},
	}
	if m.forgets {
		req.ForgottenTopicsData, m.forgets = []kmsg.ShareFetchRequestForgottenTopicsData{{TopicID: m.topicID, Partitions: []int32{0}}}, false
	}
	resp := harness.Do[*kmsg.ShareFetchResponse](m.conn, req)
	m.must(errorOf(resp.ErrorCode, resp.ErrorMessage))
	if m.epoch++; len(resp.Topics) == 0 {
		return nil
	}
	p := resp.Topics[0].Partitions[0]
	if err := errorOf(p.ErrorCode, p.ErrorMessage); !kerr.IsRetriable(err) {
		m.must(err)
	}
	for _, a := range p.AcquiredRecords {
		for offset := a.FirstOffset; offset <= a.LastOffset; offset++ {
			offsets, m.deliveries[offset] = append(offsets, offset), a.DeliveryCount
		}
	}
	if m.sent = nil; len(p.Records) > 0 {
		decoded, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: int64(binary.BigEndian.Uint64(p.Records))},
			&kmsg.FetchResponseTopicPartition{RecordBatches: p.Records}, kgo.DefaultDecompressor(), nil)
		m.must(decoded.Err)
		for _, r := range decoded.Records {
			m.sent = append(m.sent, r.Offset)
		}
	}
	return offsets
}

// expect fetches until it gets something, which must be those offsets.
func (m *member) expect(records int32, want ...int64) {
	m.Helper()
	var got []int64
	harness.Eventually(m.T, "records are delivered", func() bool {
		got = m.fetch(records, 200)
		return len(got) > 0
	})
	if !slices.Equal(got, want) {
		m.Fatalf("%s got %v, want %v", m.id, got, want)
	}
}

func (m *member) expectNothing() {
	m.Helper()
	if got := m.fetch(500, 200); len(got) > 0 {
		m.Fatalf("%s got %v", m.id, got)
	}
}

func (m *member) say(verdict int8, offsets ...int64) error {
	m.Helper()
	var p kmsg.ShareAcknowledgeRequestTopicPartition
	for _, offset := range offsets {
		p.AcknowledgementBatches = append(p.AcknowledgementBatches,
			kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch{FirstOffset: offset, LastOffset: offset, AcknowledgeTypes: []int8{verdict}})
	}
	resp := harness.Do[*kmsg.ShareAcknowledgeResponse](m.conn, &kmsg.ShareAcknowledgeRequest{
		Version: 2, GroupID: new(group), MemberID: &m.id, ShareSessionEpoch: m.epoch, IsRenewAck: verdict == renew,
		Topics: []kmsg.ShareAcknowledgeRequestTopic{{TopicID: m.topicID, Partitions: []kmsg.ShareAcknowledgeRequestTopicPartition{p}}},
	})
	m.must(errorOf(resp.ErrorCode, resp.ErrorMessage))
	m.epoch++
	if len(offsets) == 0 {
		return nil // The reply then names no partition.
	}
	return errorOf(resp.Topics[0].Partitions[0].ErrorCode, resp.Topics[0].Partitions[0].ErrorMessage)
}

func (w *world) expectRefusal(err error, want *kerr.Error, words ...string) {
	w.Helper()
	if !errors.Is(err, want) {
		w.Fatalf("got %v, want %v", err, want)
	}
	w.expectText(err.Error(), words...)
}

func span(first, last int64) (offsets []int64) {
	for offset := first; offset <= last; offset++ {
		offsets = append(offsets, offset)
	}
	return offsets
}
