package stored_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
)

const accept, release, reject int8 = 1, 2, 3

// shareMember reads partition 0 request by request, so that it acquires no record that it does not report.
type shareMember struct {
	*site
	progress *shareProgress
	id       string
	topicID  [16]byte
	owner    *harness.Conn
	epoch    int32
}

func (s *site) joinShare(p *shareProgress) *shareMember {
	s.t.Helper()
	m := &shareMember{site: s, progress: p, id: rand.Text(), topicID: s.topic(p.As, p.Topic).TopicID}
	s.do(p.As, &kmsg.ShareGroupHeartbeatRequest{Version: 1, GroupID: p.Group, MemberID: m.id, SubscribedTopicNames: []string{p.Topic}})
	s.offset(s.log(p.As, p.Topic), latest) // Only the owner answers.
	m.owner = s.conn(p.As, s.next)
	return m
}

// fetch waits for records, and returns how often each has now been delivered.
func (m *shareMember) fetch(most int32) map[int64]int16 {
	m.t.Helper()
	acquired := map[int64]int16{}
	m.await("records for the share group "+m.progress.Group+" of "+m.progress.As, func() error {
		resp := harness.Do[*kmsg.ShareFetchResponse](m.owner, &kmsg.ShareFetchRequest{
			Version: 2, GroupID: &m.progress.Group, MemberID: &m.id, ShareSessionEpoch: m.epoch, ShareAcquireMode: 1,
			MaxWaitMillis: 200, MinBytes: 1, MaxBytes: 1 << 20, MaxRecords: most, BatchSize: most,
			Topics: []kmsg.ShareFetchRequestTopic{{TopicID: m.topicID, Partitions: []kmsg.ShareFetchRequestTopicPartition{{}}}},
		})
		must(m.t, kerr.ErrorForCode(resp.ErrorCode))
		m.epoch++
		for _, topic := range resp.Topics {
			for _, a := range topic.Partitions[0].AcquiredRecords {
				for offset := a.FirstOffset; offset <= a.LastOffset; offset++ {
					acquired[offset] = a.DeliveryCount
				}
			}
		}
		if len(acquired) == 0 {
			return fmt.Errorf("nothing is delivered (%w)", errorIn(reflect.ValueOf(resp)))
		}
		return nil
	})
	return acquired
}

// say gives a verdict, and notes it in the facts if it is confirmed.
func (m *shareMember) say(verdict int8, offsets ...int64) error {
	m.t.Helper()
	var p kmsg.ShareAcknowledgeRequestTopicPartition
	for _, offset := range offsets {
		p.AcknowledgementBatches = append(p.AcknowledgementBatches,
			kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch{FirstOffset: offset, LastOffset: offset, AcknowledgeTypes: []int8{verdict}})
	}
	resp := harness.Do[*kmsg.ShareAcknowledgeResponse](m.owner, &kmsg.ShareAcknowledgeRequest{
		Version: 2, GroupID: &m.progress.Group, MemberID: &m.id, ShareSessionEpoch: m.epoch,
		Topics: []kmsg.ShareAcknowledgeRequestTopic{{TopicID: m.topicID, Partitions: []kmsg.ShareAcknowledgeRequestTopicPartition{p}}},
	})
	m.epoch++
	err := errorIn(reflect.ValueOf(resp))
	if err == nil && verdict != release {
		m.progress.Done = append(m.progress.Done, offsets...)
	}
	return err
}

// drain accepts all that a group has left. Nothing that is done with may come, and every count goes on from the stored one.
func (s *site) drain(p *shareProgress) {
	s.t.Helper()
	m, records, seen := s.joinShare(p), s.log(p.As, p.Topic).Records, map[int64]bool{}
	harness.Eventually(s.t, p.Group+" to be done with all records", func() bool {
		acquired := m.fetch(100)
		for offset, count := range acquired {
			i := slices.IndexFunc(records, func(r record) bool { return r.Offset == offset })
			switch {
			case i < 0: // A range may reach into the offsets that a restore has skipped.
			case slices.Contains(p.Done, offset):
				s.t.Fatalf("%s of %s is given offset %d, and is done with %v", p.Group, p.As, offset, p.Done)
			case !seen[offset] && count != p.Deliveries[offset]+1:
				s.t.Fatalf("%s of %s is given offset %d as delivery %d, after %d", p.Group, p.As, offset, count, p.Deliveries[offset])
			case p.Keyed && slices.ContainsFunc(records[:i], func(r record) bool { return *r.Key == *records[i].Key && !slices.Contains(p.Done, r.Offset) }):
				s.t.Fatalf("%s of %s is given offset %d before an earlier record of its key is done with", p.Group, p.As, offset)
			}
			seen[offset] = true
		}
		// On a busy machine the locks may have ended, and the records then come again.
		if err := m.say(accept, slices.Sorted(maps.Keys(acquired))...); !errors.Is(err, kerr.InvalidRecordState) {
			must(s.t, err)
		}
		return !slices.ContainsFunc(records, func(r record) bool { return !slices.Contains(p.Done, r.Offset) })
	})
}
