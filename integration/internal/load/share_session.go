package load

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/history"
)

const (
	noBroker int32 = -1
	// sharePatience exceeds the time that an owner waits for a coordinator.
	sharePatience = 7 * time.Second
	// shareFetchWait is short, because a record may have been acquired at any time during its fetch.
	shareFetchWait        = 100 * time.Millisecond
	openEpoch, closeEpoch = 0, -1
)

// acknowledgeTypes are Kafka's.
var acknowledgeTypes = map[history.Verdict]int8{history.Accepted: 1, history.Released: 2}

// shareSession reads one partition. It stays with an owner until that fails it, so a deposed one is put to the test.
type shareSession struct {
	topicID                 [16]byte
	partition, owner, epoch int32
}

// choosePartition reports whether there is one to fetch from. A member that has several takes them in turns.
func (m *sharer) choosePartition(ctx context.Context) bool {
	assigned := *m.assigned.Load()
	if len(assigned) == 0 {
		return false
	}
	partition := assigned[m.random.IntN(len(assigned))]
	if m.session.owner != noBroker && partition == m.session.partition {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, sharePatience)
	defer cancel()
	resp, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: new(jobTopic)}}}).RequestWith(ctx, m.kafka)
	if err != nil {
		return false
	}
	for _, p := range resp.Topics[0].Partitions {
		if p.Partition == partition {
			m.session = shareSession{topicID: resp.Topics[0].TopicID, partition: partition, owner: p.Leader, epoch: openEpoch}
			return p.Leader != noBroker
		}
	}
	return false
}

// fetch sends verdicts, if there are any, and returns the records that it acquires.
func (m *sharer) fetch(ctx context.Context, answers []*history.Hold) []*history.Hold {
	ctx, cancel := context.WithTimeout(ctx, sharePatience)
	defer cancel()
	wanted := kmsg.ShareFetchRequestTopicPartition{Partition: m.session.partition}
	for _, h := range answers {
		wanted.AcknowledgementBatches = append(wanted.AcknowledgementBatches, kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch{
			FirstOffset: h.Offset, LastOffset: h.Offset, AcknowledgeTypes: []int8{acknowledgeTypes[h.Verdict]},
		})
	}
	records, start := 1+m.random.Int32N(16), m.now()
	resp, err := (&kmsg.ShareFetchRequest{
		GroupID: &m.group.Name, MemberID: &m.id, ShareSessionEpoch: m.session.epoch, ShareAcquireMode: int8(m.random.IntN(2)),
		MaxWaitMillis: int32(shareFetchWait.Milliseconds()), MinBytes: 1, MaxBytes: 1 << 20, MaxRecords: records, BatchSize: records,
		Topics: []kmsg.ShareFetchRequestTopic{{TopicID: m.session.topicID, Partitions: []kmsg.ShareFetchRequestTopicPartition{wanted}}},
	}).RequestWith(ctx, m.kafka.Broker(int(m.session.owner)))
	span := m.since(start)
	if err != nil {
		m.session.owner, m.mute = noBroker, len(answers) > 0
		return nil
	}
	if m.session.epoch++; !m.goesOn("a fetch", resp.ErrorCode) || len(resp.Topics) == 0 {
		return nil
	}
	p := &resp.Topics[0].Partitions[0]
	m.hear(m.fateOf(p.AcknowledgeErrorCode), answers)
	m.goesOn("a fetch", p.ErrorCode)
	return m.take(p, span)
}

// take records what a reply has acquired. Its batches may have other records too.
func (m *sharer) take(p *kmsg.ShareFetchResponseTopicPartition, fetch history.Span) (held []*history.Hold) {
	if len(p.AcquiredRecords) == 0 {
		return nil
	}
	decoded, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Topic: jobTopic, Partition: p.Partition},
		&kmsg.FetchResponseTopicPartition{Partition: p.Partition, RecordBatches: p.Records}, kgo.DefaultDecompressor(), nil)
	for _, acquired := range p.AcquiredRecords {
		for offset := acquired.FirstOffset; offset <= acquired.LastOffset; offset++ {
			at := slices.IndexFunc(decoded.Records, func(r *kgo.Record) bool { return r.Offset == offset })
			if at < 0 {
				m.t.Errorf("share group %s acquired offset %d of partition %d without its record (%v)", m.group.Name, offset, p.Partition, decoded.Err)
				continue
			}
			held = append(held, &history.Hold{Member: m.id, Offset: offset, Job: m.jobOf(decoded.Records[at]), Fetch: fetch, Verdict: history.Silence})
		}
	}
	m.locked(func() {
		partition := &m.group.Partitions[p.Partition]
		partition.Holds = append(partition.Holds, held...)
	})
	return held
}

func (m *sharer) acknowledge(ctx context.Context, answers []*history.Hold) {
	if len(answers) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, sharePatience)
	defer cancel()
	p := kmsg.ShareAcknowledgeRequestTopicPartition{Partition: m.session.partition}
	for _, h := range answers {
		p.AcknowledgementBatches = append(p.AcknowledgementBatches, kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch{
			FirstOffset: h.Offset, LastOffset: h.Offset, AcknowledgeTypes: []int8{acknowledgeTypes[h.Verdict]},
		})
	}
	resp, err := (&kmsg.ShareAcknowledgeRequest{
		GroupID: &m.group.Name, MemberID: &m.id, ShareSessionEpoch: m.session.epoch,
		Topics: []kmsg.ShareAcknowledgeRequestTopic{{TopicID: m.session.topicID, Partitions: []kmsg.ShareAcknowledgeRequestTopicPartition{p}}},
	}).RequestWith(ctx, m.kafka.Broker(int(m.session.owner)))
	if m.mute = err != nil; m.mute {
		return
	}
	if m.session.epoch++; m.goesOn("an acknowledgement", resp.ErrorCode) {
		m.hear(m.fateOf(resp.Topics[0].Partitions[0].ErrorCode), answers)
	}
}

// closeSession has the owner release what the member holds.
func (m *sharer) closeSession(ctx context.Context) history.Fate {
	ctx, cancel := context.WithTimeout(ctx, sharePatience)
	defer cancel()
	resp, err := (&kmsg.ShareAcknowledgeRequest{GroupID: &m.group.Name, MemberID: &m.id, ShareSessionEpoch: closeEpoch}).
		RequestWith(ctx, m.kafka.Broker(int(m.session.owner)))
	if err != nil || !m.goesOn("the closing request", resp.ErrorCode) {
		return history.Unconfirmed
	}
	return history.Confirmed
}

// goesOn gives up the session at any error.
func (m *sharer) goesOn(what string, code int16) bool {
	if code != 0 {
		m.checkRefusal(what, kerr.ErrorForCode(code))
		m.session.owner = noBroker
	}
	return code == 0
}

func (m *sharer) fateOf(code int16) history.Fate {
	switch err := kerr.ErrorForCode(code); {
	case err == nil:
		return history.Confirmed
	// Under shared a new owner knows no locks, and so may never have heard of the offset.
	case errors.Is(err, kerr.InvalidRecordState), errors.Is(err, kerr.InvalidRequest) && !m.group.Keyed:
		return history.Refused
	default:
		m.checkRefusal("an acknowledgement", err)
		return history.Unconfirmed
	}
}
