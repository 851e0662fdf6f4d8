package clients

import (
	"maps"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/compat/internal/target"
)

func (s *scene) transactor(transactionalID string) driver {
	s.Helper()
	d := s.start()
	must(s, d.openProducer(transactionalID))
	return d
}

// begin opens a transaction with these records in it.
func (s *scene) begin(d driver, topic string, pairs []pair) {
	s.Helper()
	must(s, d.begin())
	must(s, d.send(topic, pairs))
}

func commitAndAbort(s *scene) {
	topics := []string{s.newTopic(), s.newTopic()}
	d := s.transactor(target.Name("compat"))
	first, aborted, last := pairs("first", 20), pairs("aborted", 20), pairs("last", 20)
	for _, transaction := range []struct {
		pairs []pair
		end   func() error
	}{{first, d.commit}, {aborted, d.abort}, {last, d.commit}} {
		s.begin(d, topics[0], transaction.pairs)
		must(s, d.send(topics[1], transaction.pairs))
		must(s, transaction.end())
	}
	for _, topic := range topics {
		s.wantPairs("committed", s.committedRecords(topic), first, last)
		s.wantPairs("stored", s.allRecords(topic), first, aborted, last)
	}
}

func readCommitted(s *scene) {
	topic, d := s.newTopic(), s.start()
	a, b := s.transactionalWriter(topic), s.transactionalWriter(topic)
	a.begin(pairs("aborted-around", 8))
	inside := b.begin(pairs("committed-inside", 8))
	a.write(pairs("aborted-inside", 8))
	b.end(kgo.TryCommit)
	a.end(kgo.TryAbort)
	after := a.begin(pairs("committed-after", 8))
	a.end(kgo.TryCommit)
	b.begin(pairs("open", 8))
	heldBack := s.writer(topic).write(pairs("held-back", 8))

	s.subscribe(d, topic, transactional)
	s.consume(d, slices.Concat(inside, after))
	b.end(kgo.TryAbort)
	s.consume(d, heldBack)
}

func offsetsInTransaction(s *scene) {
	input, output := s.newTopic(), s.newTopic()
	w, d := s.writer(input), s.transactor(target.Name("compat"))
	s.subscribe(d, input, transactional)
	position, kept := map[int32]int64{}, []pair(nil)
	for _, round := range []struct {
		label  string
		commit bool
	}{{"first", true}, {"aborted", false}, {"last", true}} {
		written, results := w.write(pairs(round.label, 20)), pairs(round.label+"-result", 20)
		s.consume(d, written)
		s.begin(d, output, results)
		must(s, d.sendOffsets())
		want(s, "offsets while the transaction is open", s.groupPosition(input), position)
		if round.commit {
			must(s, d.commit())
			position, kept = positionAfter(written), append(kept, results...)
		} else {
			must(s, d.abort())
		}
		s.wantPairs("committed output", s.committedRecords(output), kept)
		s.eventually("the offsets of the last commit", func() bool { return maps.Equal(s.groupPosition(input), position) })
	}
}

// fenced matches the libraries' words for PRODUCER_FENCED and INVALID_PRODUCER_EPOCH.
var fenced = regexp.MustCompile(`(?i)fence|old epoch`)

func fencing(s *scene) {
	topic, id := s.newTopic(), target.Name("compat")
	zombie := s.transactor(id)
	s.begin(zombie, topic, pairs("zombie", 20))

	successor, kept := s.transactor(id), pairs("successor", 20)
	s.begin(successor, topic, kept)
	if err := zombie.commit(); err == nil || !fenced.MatchString(err.Error()) {
		s.Fatalf("the older producer's commit got %v, want it fenced", err)
	}
	must(s, successor.commit())
	s.wantPairs("committed", s.committedRecords(topic), kept)
}
