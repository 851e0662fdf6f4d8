package clients

import (
	"cmp"
	"slices"
	"time"
)

func produce(s *scene) {
	topic, d, began := s.newTopic(), s.start(), time.Now().UnixMilli()
	sent := pairs("sent", 600)
	must(s, d.openProducer(""))
	for chunk := range slices.Chunk(sent, 200) {
		must(s, d.send(topic, chunk))
	}

	// A default of acks=0 or 1 lets send return before the records can be read.
	var stored []record
	s.eventually("the records to be stored", func() bool {
		stored = s.allRecords(topic)
		return len(stored) >= len(sent)
	})
	s.wantPairs("stored", stored, sent)
	for i, r := range stored {
		if i > 0 && stored[i-1].partition == r.partition && stored[i-1].value > r.value {
			s.Fatalf("%v is stored after %v", r, stored[i-1])
		}
		if r.echo != r.value || r.timestamp < began || r.timestamp > time.Now().UnixMilli() {
			s.Fatalf("%v has a wrong header or timestamp", r)
		}
	}
}

// wantPairs demands each pair once, wherever the library's partitioner has put it.
func (s *scene) wantPairs(what string, got []record, wanted ...[]pair) {
	s.Helper()
	sorted := func(pairs []pair) []pair {
		return slices.SortedFunc(slices.Values(pairs), func(a, b pair) int { return cmp.Compare(a.value, b.value) })
	}
	want(s, what, sorted(mapped(got, func(r record) pair { return r.pair })), sorted(slices.Concat(wanted...)))
}
