package records

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
)

const fetchByIDVersion = 13

// session is a consumer's side of a fetch session on one topic, on a connection of its own.
type session struct {
	tp        *topic
	conn      *harness.Conn
	version   int16
	id, epoch int32
}

// positions maps partitions to the offsets to fetch.
type positions map[int32]int64

func (tp *topic) openSession(version int16, offsets ...int64) *session {
	tp.t.Helper()
	s, req := &session{tp: tp, conn: tp.dial(), version: version}, tp.fetchRequest(version, offsets...)
	req.SessionEpoch = 0
	resp := harness.Do[*kmsg.FetchResponse](s.conn, req)
	if s.id = resp.SessionID; s.id == 0 || len(resp.Topics[0].Partitions) != len(offsets) {
		tp.t.Fatalf("opening a session: %+v", resp)
	}
	return s
}

func (s *session) next(moved positions, forgotten ...int32) *kmsg.FetchRequest {
	s.epoch++
	req := s.tp.fetchRequest(s.version)
	req.SessionID, req.SessionEpoch, req.Topics = s.id, s.epoch, nil
	for index, offset := range moved {
		asked := s.tp.fetchRequest(s.version, offset).Topics[0]
		asked.Partitions[0].Partition = index
		req.Topics = append(req.Topics, asked)
	}
	if len(forgotten) > 0 {
		req.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: s.tp.name, TopicID: s.tp.id, Partitions: forgotten}}
	}
	return req
}

// expect takes a line for each partition of the reply, as summary writes them.
func (s *session) expect(req *kmsg.FetchRequest, expected ...string) {
	s.tp.t.Helper()
	s.conn.Send(req)
	s.expectReply(req, expected...)
}

func (s *session) expectReply(req *kmsg.FetchRequest, expected ...string) {
	t := s.tp.t
	t.Helper()
	resp, what := s.conn.Receive(req).(*kmsg.FetchResponse), fmt.Sprintf("version %d, epoch %d", req.Version, req.SessionEpoch)
	wantCode(t, what, resp.ErrorCode, nil)
	want(t, what+": the session", resp.SessionID, s.id)
	var got []string
	for _, topic := range resp.Topics {
		for _, p := range topic.Partitions {
			got = append(got, summary(t, p))
		}
	}
	want(t, what, got, expected)
}

func summary(t *testing.T, p kmsg.FetchResponseTopicPartition) string {
	if p.ErrorCode != 0 {
		return fmt.Sprintf("%d: %s", p.Partition, kerr.TypedErrorForCode(p.ErrorCode).Message)
	}
	return fmt.Sprintf("%d: %d-%d %v", p.Partition, p.LogStartOffset, p.HighWatermark, baseOffsets(t, p))
}

func (s *session) expectRefusal(req *kmsg.FetchRequest, code *kerr.Error) {
	s.tp.t.Helper()
	resp := harness.Do[*kmsg.FetchResponse](s.conn, req)
	wantCode(s.tp.t, "the refusal", resp.ErrorCode, code)
	want(s.tp.t, "its session and topics", []int{int(resp.SessionID), len(resp.Topics)}, []int{0, 0})
}

func (tp *topic) appendTo(index int32, batch []byte) {
	tp.t.Helper()
	req := tp.produceRequest(produceVersion, batch)
	req.Topics[0].Partitions[0].Partition = index
	wantCode(tp.t, "producing", tp.produceWith(req)[0].ErrorCode, nil)
}

func TestSessionRepliesHoldOnlyWhatHasChanged(t *testing.T) {
	b := start(t)
	for _, version := range b.advertised(kmsg.Fetch) {
		if version < 7 {
			continue
		}
		tp := b.createTopic(4)
		s := tp.openSession(version, 0, 0, 0)
		s.expect(s.next(nil))
		tp.appendTo(1, counted(2))
		s.expect(s.next(nil), "1: 0-2 [0]")
		s.expect(s.next(nil), "1: 0-2 [0]")
		s.expect(s.next(positions{1: 2}))
		tp.appendTo(1, counted(1))
		s.expect(s.next(nil), "1: 0-3 [2]")
		s.expect(s.next(positions{1: 3}))
		tp.deleteRecordsWith(tp.deleteRecordsRequest(2, 0, 1))
		s.expect(s.next(nil), "1: 1-3 []")

		s.expect(s.next(positions{3: 0}, 0), "3: 0-0 []")
		tp.appendTo(0, counted(1))
		s.expect(s.next(positions{2: 9}), "2: OFFSET_OUT_OF_RANGE")
		s.expect(s.next(nil), "2: OFFSET_OUT_OF_RANGE")
		s.expect(s.next(positions{2: 0}), "2: 0-0 []")
		s.expect(s.next(positions{1: 2}), "1: 1-3 [2]")
	}
}

func TestPartitionsOfASessionTakeTurnsAtAFullReply(t *testing.T) {
	tp := start(t).createTopic(3)
	s := tp.openSession(fetchVersion, 0, 0, 0)
	tp.produceWith(tp.produceRequest(produceVersion, sized(100), sized(100), sized(100)))
	for _, expected := range [][]string{{"0: 0-1 [0]", "1: 0-1 []", "2: 0-1 []"}, {"1: 0-1 [0]"}, {"2: 0-1 [0]"}, {"0: 0-1 [0]"}} {
		req := s.next(nil)
		req.MaxBytes = 0
		s.expect(req, expected...)
	}
}

func TestRequestThatNamesNothingStillLongPolls(t *testing.T) {
	tp := start(t).createTopic(3)
	s := tp.openSession(fetchVersion, 0, 0, 0)
	for offset, minBytes := range []int32{1, 1, 100} {
		s.expect(s.next(positions{1: int64(offset)}))
		req := s.next(nil)
		req.MaxWaitMillis, req.MinBytes = forever, minBytes
		s.conn.Send(req)
		tp.wantEnd(0)
		tp.appendTo(1, sized(100))
		s.expectReply(req, fmt.Sprintf("1: 0-%d [%d]", offset+1, offset))
	}
}

func TestSessionErrors(t *testing.T) {
	tp := start(t).createTopic(2)
	s := tp.openSession(fetchVersion, 0, 0)
	first := s.next(nil)
	s.expect(first)
	s.expectRefusal(first, kerr.InvalidFetchSessionEpoch)
	second := s.next(nil)
	second.Version = fetchByIDVersion
	s.expectRefusal(second, kerr.FetchSessionTopicIDError)
	second.Version = fetchVersion
	s.expect(second)

	for how, end := range map[string]func(*session) *kmsg.FetchRequest{
		"closed":  func(s *session) *kmsg.FetchRequest { s.epoch = -2; return s.next(nil) },
		"emptied": func(s *session) *kmsg.FetchRequest { return s.next(nil, 0, 1) },
		"renewed": func(s *session) *kmsg.FetchRequest { s.epoch = -1; return s.next(positions{0: 0}) },
	} {
		s := tp.openSession(fetchVersion, 0, 0)
		resp := harness.Do[*kmsg.FetchResponse](s.conn, end(s))
		wantCode(t, how, resp.ErrorCode, nil)
		want(t, how+": has a session", resp.SessionID != 0, how == "renewed")
		s.epoch = 0
		s.expectRefusal(s.next(nil), kerr.FetchSessionIDNotFound)
	}
}

func TestSessionNeverTakesARecreatedTopicForTheOld(t *testing.T) {
	b := start(t)
	old := b.createTopic(1)
	byID, byName := old.openSession(fetchByIDVersion, 0), old.openSession(fetchVersion, 0)
	byID.expect(byID.next(nil))
	byName.expect(byName.next(nil))
	harness.Do[kmsg.Response](b.conn, &kmsg.DeleteTopicsRequest{Version: 5, TopicNames: []string{old.name}, TimeoutMillis: 30_000})
	harness.Eventually(t, "the topic is gone", func() bool { return old.metadata().ErrorCode != 0 })
	byID.expect(byID.next(nil), "0: UNKNOWN_TOPIC_OR_PARTITION")
	byName.expect(byName.next(nil), "0: UNKNOWN_TOPIC_OR_PARTITION")

	recreated := b.createNamedTopic(old.name, 1)
	recreated.appendAt(0, counted(1))
	byID.expect(byID.next(nil), "0: INCONSISTENT_TOPIC_ID")
	byName.expect(byName.next(nil), "0: 0-1 [0]")

	req := byID.next(nil, 0)
	req.Topics = recreated.fetchRequest(fetchByIDVersion, 0).Topics
	byID.expect(req, "0: 0-1 [0]")
	byID.expect(byID.next(positions{0: 0}, 1), "0: 0-1 [0]", "0: UNKNOWN_TOPIC_ID")
}

func TestSessionMissesAPartitionThatARecreatedTopicLacks(t *testing.T) {
	b := start(t)
	old := b.createTopic(2)
	s := old.openSession(fetchByIDVersion, 0, 0)
	old.appendTo(0, counted(1))
	s.expect(s.next(nil), "0: 0-1 [0]") // Now partition 1 is read first.
	harness.Do[kmsg.Response](b.conn, &kmsg.DeleteTopicsRequest{Version: 5, TopicNames: []string{old.name}, TimeoutMillis: 30_000})
	harness.Eventually(t, "the topic is gone", func() bool { return old.metadata().ErrorCode != 0 })
	b.createNamedTopic(old.name, 1)
	s.expect(s.next(nil), "0: INCONSISTENT_TOPIC_ID", "1: UNKNOWN_TOPIC_OR_PARTITION")
}

func TestSessionStartsInTheOrderOfItsFirstReply(t *testing.T) {
	b := start(t)
	tp := b.createTopic(1)
	req := tp.fetchRequest(fetchVersion, 0, 0)
	req.SessionEpoch = 0
	slices.Reverse(req.Topics[0].Partitions)
	s := &session{tp: tp, conn: tp.dial(), version: fetchVersion}
	s.id = harness.Do[*kmsg.FetchResponse](s.conn, req).SessionID

	grown := harness.Do[*kmsg.CreatePartitionsResponse](b.conn, &kmsg.CreatePartitionsRequest{
		Version: 3, TimeoutMillis: 30_000, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: tp.name, Count: 2}},
	})
	wantCode(t, "adding a partition", grown.Topics[0].ErrorCode, nil)
	tp.appendTo(0, counted(1))
	s.expect(s.next(nil), "0: 0-1 [0]", "1: 0-0 []")
}

func TestFranzGoInASessionHearsOfEachPartitionThatWakes(t *testing.T) {
	const partitions = 30
	tp := start(t).createTopic(partitions)
	client := must(kgo.NewClient(kgo.SeedBrokers(tp.addr), kgo.ConsumeTopics(tp.name), kgo.FetchMaxWait(forever*time.Millisecond)))
	defer client.Close()
	for i := range int32(3 * partitions) {
		index := i * 7 % partitions
		tp.appendTo(index, counted(1))
		got := client.PollFetches(tp.patiently()).Records()
		if len(got) != 1 || got[0].Partition != index || got[0].Offset != int64(i/partitions) {
			t.Fatalf("after write %d, to partition %d, got %+v", i, index, got)
		}
	}
}
