package differential

import (
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var fetchScripts = []script{
	sweep("fetch", fetchScript, kmsg.Fetch),
	sweep("fetch-sessions", fetchSessionsScript, kmsg.Fetch),
	sweep("fetch-sessions-topics-change", sessionTopicsScript, kmsg.Fetch),
	sweep("list-offsets", listOffsetsScript, kmsg.ListOffsets),
	sweep("epoch-ends", epochEndsScript, kmsg.OffsetForLeaderEpoch),
	sweep("delete-records", deleteRecordsScript, kmsg.DeleteRecords),
}

func fetchScript(s *scenario) {
	t := s.create("t", 4)
	a, b, empty, zstd := t.part(0), t.part(1), t.part(2), t.part(3)
	for range 3 {
		s.do(produce(a.with(counted(3)), b.with(counted(3)), zstd.with(counted(1, compressed(kgo.CodecZstd)))))
	}
	size := int32(len(counted(3)))
	for _, offset := range []int64{0, 4, 8, 9, 10, -1} {
		s.do(fetch(a.at(offset)))
		s.do(fetchCommitted(a.at(offset)))
	}
	s.do(fetch(zstd.at(0), empty.at(0), t.part(9).at(0), t.part(-1).at(0), s.missing().part(0).at(0), b.at(3)))
	s.do(fetchCommitted(empty.at(1), t.part(9).at(0), s.missing().part(0).at(0), b.at(3)))
	s.do(fetch(a.at(0), a.at(6)))
	s.do(fetch())
	for _, epoch := range []int32{0, 1, -2} {
		s.do(fetch(a.at(0).inEpoch(epoch)))
	}
	for _, limit := range []int32{0, 1, size, size + 20, 2 * size} {
		s.do(fetch(empty.at(0).upTo(limit), a.at(0).upTo(limit), b.at(0).upTo(limit)))
		s.do(with(fetch(empty.at(0), a.at(6), b.at(0)), func(r *kmsg.FetchRequest) { r.MaxBytes = limit }))
	}
	for _, last := range []struct {
		epoch  int32
		offset int64
	}{{0, 3}, {0, 9}, {0, 12}, {1, 3}} {
		s.do(with(fetch(a.at(last.offset)), func(r *kmsg.FetchRequest) { r.Topics[0].Partitions[0].LastFetchedEpoch = last.epoch }))
	}
	s.do(with(fetch(a.at(0)), func(r *kmsg.FetchRequest) { r.Rack = "elsewhere" }))
	s.about("negative-limit", func() { s.do(fetch(a.at(0).upTo(-1))) })
	if s.version(kmsg.Fetch) >= 15 {
		s.about("follower", func() { s.do(with(fetch(a.at(0)), func(r *kmsg.FetchRequest) { r.ReplicaState.ID = 7 })) })
	}

	waiting := func(millis, minBytes int32, positions ...position) *kmsg.FetchRequest {
		return with(fetch(positions...), func(r *kmsg.FetchRequest) { r.MaxWaitMillis, r.MinBytes = millis, minBytes })
	}
	// A broker that wrongly waited for these would outlast the test's patience.
	const hour = 3_600_000
	s.do(waiting(10, 1<<20, a.at(0), empty.at(0)))
	s.do(waiting(hour, 1, empty.at(0), t.part(9).at(0), a.at(99)))
	s.do(waiting(hour, 0, empty.at(0)))
	s.do(waiting(hour, 1))
	parked := s.start(waiting(hour, 1, a.at(9), empty.at(0)))
	s.do(produce(empty.with(counted(1))))
	parked.finish()
}

func fetchSessionsScript(s *scenario) {
	if s.version(kmsg.Fetch) < 7 {
		return
	}
	t, gone := s.create("t", 3), s.create("gone", 1)
	a, b, c := t.part(0), t.part(1), t.part(2)
	s.do(produce(a.with(counted(2))))
	open := func(old int32, positions ...position) int32 {
		s.Helper()
		return s.do(inSession(fetch(positions...), old, 0)).(*kmsg.FetchResponse).SessionID
	}
	id, epoch := open(0, a.at(0), b.at(0), gone.part(0).at(0)), int32(0)
	next := func(req *kmsg.FetchRequest, forgotten ...part) {
		s.Helper()
		epoch++
		s.do(inSession(req, id, epoch, forgotten...))
	}
	next(fetch())
	next(fetch(a.at(2)))
	s.do(produce(a.with(counted(1)), b.with(counted(1)), c.with(counted(1))))
	for range 3 { // Partitions take turns at a reply that has room for one.
		next(with(fetch(), func(r *kmsg.FetchRequest) { r.MaxBytes = 1 }))
	}
	next(fetch(c.at(1), a.at(3)), b)
	s.do(inSession(fetch(), id, epoch))
	s.do(inSession(fetch(), id, epoch+2))
	s.do(inSession(fetch(), 77, 1))
	s.do(inSession(fetch(), 0, 1))
	s.do(inSession(fetch(), id, -2))
	next(fetch(c.at(9), t.part(9).at(0), s.missing().part(0).at(0)))
	next(fetch())
	next(fetch(c.at(1)), t.part(9), s.missing().part(0))
	s.do(deleteTopics(gone.name))
	next(fetch())
	next(fetch(), a, c, gone.part(0))
	next(fetch(a.at(0)))

	first := open(0, a.at(3))
	second := open(first, b.at(0))
	s.do(inSession(fetch(), first, 1))
	otherStyle := int16(12)
	if s.version(kmsg.Fetch) <= 12 {
		otherStyle = 13
	}
	s.doAt(otherStyle, inSession(fetch(), second, 1))
	s.do(inSession(fetch(a.at(0)), second, -1))
	s.do(inSession(fetch(), second, 1))
	open(0)
}

// sessionTopicsScript has partitions of a session come into being, and go.
func sessionTopicsScript(s *scenario) {
	if s.version(kmsg.Fetch) < 7 {
		return
	}
	t := s.create("t", 1)
	first := fetch(t.part(1).at(0), t.part(0).at(0), s.missing().part(0).at(0))
	id := s.do(inSession(first, 0, 0)).(*kmsg.FetchResponse).SessionID
	s.do(grow(t.name, 2))
	s.do(produce(t.part(0).with(counted(1))))
	s.do(inSession(fetch(), id, 1))
	s.do(deleteTopics(t.name))
	s.do(inSession(fetch(), id, 2))
	s.create("t", 1)
	s.do(inSession(fetch(), id, 3))
}

func listOffsetsScript(s *scenario) {
	t := s.create("t", 2)
	p, empty := t.part(0), t.part(1)
	s.do(produce(p.with(timed([]int64{10, 30, 20}))))
	s.do(produce(p.with(timed([]int64{15, 50, 50}, compressed(kgo.CodecGzip)))))
	s.do(produce(p.with(timed([]int64{50, 40}))))
	times := []int64{latest, earliest, largestTimestamp, -4, -5, -6, -7, 0, past + 10, past + 11, past + 31, past + 50, past + 51}
	for _, at := range times {
		s.do(listOffsets(readUncommitted, p.at(at), empty.at(at)))
		s.do(listOffsets(readCommitted, p.at(at), empty.at(at)))
	}
	s.do(listOffsets(readUncommitted, t.part(9).at(latest), t.part(-1).at(latest), s.missing().part(0).at(latest), s.missing().part(1).at(-7)))
	s.do(listOffsets(readUncommitted, p.at(latest), p.at(earliest), empty.at(latest)))
	s.do(listOffsets(readUncommitted))
	s.about("unknown-isolation", func() { s.do(listOffsets(2, p.at(latest))) })
	for _, epoch := range []int32{0, 1, -2} {
		s.do(listOffsets(readUncommitted, p.at(latest).inEpoch(epoch)))
	}
	for _, replica := range []int32{-2, 7} {
		s.do(with(listOffsets(readUncommitted, p.at(latest)), func(r *kmsg.ListOffsetsRequest) { r.ReplicaID = replica }))
	}
}

func epochEndsScript(s *scenario) {
	t := s.create("t", 2)
	p, empty := t.part(0), t.part(1)
	s.do(produce(p.with(counted(3))))
	for _, epoch := range []int64{0, 1, -1, -2} {
		s.do(epochEnds(p.at(epoch), empty.at(epoch)))
		s.do(epochEnds(p.at(0).inEpoch(int32(epoch))))
	}
	s.do(epochEnds(t.part(9).at(0), p.at(0), p.at(1), s.missing().part(0).at(0)))
	s.do(epochEnds())
}

func deleteRecordsScript(s *scenario) {
	t := s.create("t", 2)
	p, empty := t.part(0), t.part(1)
	idempotent := s.producer(nil)
	for i := range int64(3) {
		s.do(produce(p.with(timed([]int64{90 - 30*i, 10, 20}, from(idempotent.id, 0, int32(3*i))))))
	}
	for _, offset := range []int64{0, 1, 4, 2, 10, -2, 6, -1} {
		s.do(deleteRecords(p.at(offset), empty.at(offset)))
		s.do(fetch(p.at(0)))
		s.do(fetch(p.at(4)))
		for _, at := range []int64{earliest, latest, 0, past + 50} {
			s.do(listOffsets(readUncommitted, p.at(at)))
		}
		s.about("largest-timestamp-deleted", func() { s.do(listOffsets(readUncommitted, p.at(largestTimestamp))) })
		s.do(epochEnds(p.at(0)))
	}
	s.do(produce(p.with(counted(1, from(idempotent.id, 0, 20)))))
	s.do(produce(p.with(counted(1, from(idempotent.id, 0, 9)))))
	s.do(fetch(p.at(9)))
	s.do(deleteRecords(t.part(9).at(0), s.missing().part(0).at(0), p.at(99), p.at(9)))
	s.do(deleteRecords())
	for _, policy := range []string{"compact", "compact,delete", ""} {
		other := s.create(policy[max(0, len(policy)-2):]+"x", 1, "cleanup.policy="+policy).part(0)
		s.do(produce(other.with(counted(2))))
		s.do(deleteRecords(other.at(1)))
	}
}
