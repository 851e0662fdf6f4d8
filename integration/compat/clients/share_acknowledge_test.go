package clients

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/compat/internal/target"
)

// acknowledgeImplicitly repeats keys within batches of every codec, as key_shared must then rewrite them.
func acknowledgeImplicitly(s *shareScene) {
	s.openGroup("share.isolation.level=read_committed")
	var written []record
	for i, codec := range []kgo.CompressionCodec{
		kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
	} {
		batch := slices.Repeat(pairs(fmt.Sprint("codec", i), 10), 3)
		written = append(written, s.batchWriter(kgo.ProducerBatchCompression(codec)).writeTogether(batch)...)
	}
	w := s.batchWriter(kgo.TransactionalID(target.Name("compat")))
	for _, outcome := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort, kgo.TryCommit} {
		must(s, w.BeginTransaction())
		if records := w.writeTogether(pairs("transaction", 5)); outcome == kgo.TryCommit {
			written = append(written, records...)
		}
		w.end(outcome)
	}
	written = append(written, s.batchWriter().writeTogether([]pair{{"tombstone", null}})...)

	m := s.join()
	var got []delivery
	for len(got) < len(written) {
		got = append(got, m.take()...)
	}
	want(s, "the commit's error code", m.commit(), 0)
	order := func(a, b delivery) int { return cmp.Compare(a.offset, b.offset) }
	if s.kind == keyShared {
		order = func(a, b delivery) int { return cmp.Compare(a.key, b.key) }
	}
	want(s, "deliveries", slices.SortedStableFunc(slices.Values(got), order), slices.SortedStableFunc(slices.Values(delivered(1, written...)), order))
	want(s, "start offset", s.startOffset(), written[len(written)-1].offset+1)
}

func acknowledgeExplicitly(s *shareScene) {
	s.openGroup("share.delivery.count.limit=3")
	w := s.batchWriter()
	written, m := w.writeTogether(pairs("judged", 4)), s.join(explicit)
	want(s, "first deliveries", m.take(), delivered(1, written...))
	m.settle(map[int64]verdict{0: accept, 1: release, 2: reject, 3: accept})
	for count := 2; count <= 3; count++ {
		want(s, "start offset", s.startOffset(), 1)
		want(s, "after a release", m.take(), delivered(count, written[1]))
		m.settle(map[int64]verdict{1: release})
	}
	want(s, "start offset at the delivery limit", s.startOffset(), 4)
	// Neither the rejected record nor the one given up holds its key back.
	written = w.writeTogether([]pair{written[1].pair, written[2].pair})
	want(s, "later records", m.take(), delivered(1, written...))
}

func leaveWithRecords(s *shareScene) {
	s.openGroup(s.lockFor(time.Minute))
	written, leaver := s.batchWriter().writeTogether(pairs("left", 3)), s.join(explicit)
	want(s, "first deliveries", leaver.take(), delivered(1, written...))
	began := time.Now()
	must(s, leaver.driver.do("acknowledge", "1=accept"))
	leaver.leave()
	want(s, "what was not accepted", s.join(explicit).take(), delivered(2, written[0], written[2]))
	want(s, "it came long before the locks' end", time.Since(began) < s.lock/2, true)
}

func outstayLock(s *shareScene) {
	s.openGroup(s.lockFor(2 * time.Second))
	written, slow := s.batchWriter().writeTogether(pairs("slow", 1)), s.join(explicit)
	want(s, "first delivery", slow.take(), delivered(1, written...))
	want(s, "after the lock's end", s.join(explicit).take(), delivered(2, written...))
	want(s, "the error code for a late verdict", slow.judge(map[int64]verdict{0: accept}), kerr.InvalidRecordState.Code)
	want(s, "start offset", s.startOffset(), 0)
}

func renewLock(s *shareScene) {
	s.openGroup(s.lockFor(3 * time.Second))
	written, holder := s.batchWriter().writeTogether(pairs("renewed", 1)), s.join(explicit)
	want(s, "first delivery", holder.take(), delivered(1, written...))
	firstLockEnd, rival := time.Now().Add(s.lock), s.join(explicit)
	for time.Now().Before(firstLockEnd) {
		holder.settle(map[int64]verdict{0: renew})
		want(s, "after a renewal", holder.take(), delivered(1, written...))
		want(s, "records for another member", len(rival.poll()), 0)
	}
	holder.settle(map[int64]verdict{0: accept})
	want(s, "start offset", s.startOffset(), 1)
}
