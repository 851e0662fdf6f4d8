package clients

import (
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

// readCompacted has a library read what compaction leaves: a first offset above
// 0, thinned batches in every codec, batches that are gone, tombstones, markers
// whose records are gone, and a marker at the very end.
func readCompacted(s *scene) {
	codecs := []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression()}
	if s.library.has(allCodecs) {
		codecs = append(codecs, kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression())
	}
	topic := s.cluster.CreateTopic(s, 1, "cleanup.policy", "compact", "segment.ms", "200", "min.cleanable.dirty.ratio", "0")
	var survivors []record
	for i, codec := range codecs {
		w := s.transactionalWriter(topic, kgo.ProducerBatchCompression(codec))
		survivors = append(survivors, writeHistory(w, fmt.Sprint("codec", i))...)
	}
	stored := s.awaitCompaction(topic, survivors)

	d := s.start()
	s.subscribe(d, topic, plain)
	if s.library.has(transactions) {
		s.consume(d, withoutMarkers(stored))
	} else {
		s.consume(d, mapped(stored, fromKgo)) // Such a library takes markers for records.
	}
	s.consume(d, s.writer(topic).writeBatch(pair{"past", "the-last-marker"}))
}

// writeHistory returns the records that compaction must keep.
func writeHistory(w writer, prefix string) []record {
	w.s.Helper()
	transact := func(outcome kgo.TransactionEndTry, value string, keys ...string) []record {
		must(w.s, w.BeginTransaction())
		defer w.end(outcome)
		return w.writeBatch(mapped(keys, func(key string) pair { return pair{prefix + key, value} })...)
	}
	// franz-go compresses a batch only if that makes it smaller.
	padding := strings.Repeat("x", 100)
	transact(kgo.TryCommit, "replaced"+padding, "a", "b", "c")
	thinned := transact(kgo.TryCommit, "thinned"+padding, "a", "b", "c", "d", "e")
	transact(kgo.TryAbort, "aborted"+padding, "b", "f")
	latest := transact(kgo.TryCommit, "latest"+padding, "a", "e")
	tombstone := transact(kgo.TryCommit, null, "c")
	return slices.Concat([]record{thinned[1], thinned[3]}, latest, tombstone)
}

// writeBatch writes to partition 0.
func (w writer) writeBatch(pairs ...pair) []record {
	w.s.Helper()
	records := mapped(pairs, func(p pair) *kgo.Record { return toKgo(w.topic, 0, p) })
	must(w.s, w.ProduceSync(w.s.Context(), records...).FirstErr())
	return mapped(records, fromKgo)
}

// awaitCompaction keeps writing, as the newest part of a log is never compacted,
// until nothing but the survivors is left. It returns the log, with its markers.
func (s *scene) awaitCompaction(topic string, survivors []record) (stored []*kgo.Record) {
	s.Helper()
	w := s.transactionalWriter(topic)
	defer func() { want(s, "the compacted log", withoutMarkers(stored), survivors) }()
	s.eventually("compaction", func() bool {
		must(s, w.BeginTransaction())
		survivors = append(survivors, w.writeBatch(pair{fmt.Sprint("filler", len(survivors)), "filler"})...)
		w.end(kgo.TryCommit)
		s.cluster.Read(s, topic, true) // Waits for the marker.
		stored = s.cluster.Read(s, topic, false)
		return len(withoutMarkers(stored)) <= len(survivors)
	})
	return stored
}
