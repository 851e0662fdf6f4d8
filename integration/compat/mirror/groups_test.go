package mirror

import (
	"context"
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/compat/internal/apps"
	"github.com/quiremq/quire/integration/compat/internal/target"
)

// A reading checks a sequence of records in which some may come again.
type reading struct {
	compacted string
	// next is the first number of each partition that has not been read.
	next    map[partition]int
	latest  table
	repeats int
}

func newReading(compacted string) reading {
	return reading{compacted: compacted, next: map[partition]int{}, latest: table{}}
}

func (r *reading) add(record *kgo.Record) error {
	p := partitionOf(record)
	number, err := numberOf(record)
	switch {
	case err != nil:
		return err
	case number == aborted:
		return fmt.Errorf("%v has an aborted record at offset %d", p, record.Offset)
	case number > r.next[p] && p.topic != r.compacted:
		return fmt.Errorf("%v skips from record %d to record %d, at offset %d", p, r.next[p], number, record.Offset)
	case number < r.next[p]:
		r.repeats++
	}
	r.next[p] = max(r.next[p], number+1)
	if p.topic == r.compacted {
		r.latest.apply(record)
	}
	return nil
}

func TestReadingFindsSkippedAndAbortedRecords(t *testing.T) {
	r, p := newReading("profiles"), partition{"orders", 0}
	for _, number := range []int{0, 1, 0, 1, 2} {
		apps.Check(t, r.add(numbered(p, number)))
	}
	if r.repeats != 2 {
		t.Errorf("got %d repeats, want 2", r.repeats)
	}
	for number, want := range map[int]string{4: "skips", aborted: "aborted"} {
		if err := r.add(numbered(p, number)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("record %d: got %v, want %q", number, err, want)
		}
	}
}

// A pace says how many records a group may take now, given how many it has
// taken since it started and how many it has yet to see.
type pace func(taken, lag int) int

func keepUp(_, _ int) int          { return math.MaxInt32 }
func stayBehind(_, lag int) int    { return lag - 300 }
func readALittle(taken, _ int) int { return 100 - taken }

// A group is one consumer that remembers what it has read, across clusters.
type group struct {
	name      string
	producers *producers

	mu sync.Mutex
	reading
	// rewound is how far before its place the group has resumed, summed over partitions and moves.
	rewound int
}

func (g *group) lag() (lag int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for p, count := range g.producers.written() {
		lag += count - g.next[p]
	}
	return lag
}

// start consumes as a Java client does by default: without a usable offset, it skips to the end.
func (g *group) start(t *testing.T, cluster target.Cluster, allowed pace) (stop func()) {
	end := kgo.NewOffset().AtEnd()
	client := cluster.Client(t, kgo.ConsumerGroup(g.name), kgo.ConsumeTopics(g.producers.topics()...), kgo.DisableAutoCommit(),
		kgo.ConsumeStartOffset(end), kgo.ConsumeResetOffset(end), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	taken, resumed := 0, map[partition]bool{}
	stopPolling := apps.Repeat(t, 100*time.Millisecond, func() error {
		limit := allowed(taken, g.lag())
		if limit <= 0 {
			return nil
		}
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		records := client.PollRecords(ctx, limit).Records()
		taken += len(records)
		if err := g.take(records, resumed); err != nil {
			return fmt.Errorf("group %s: %w", g.name, err)
		}
		_ = client.CommitUncommittedOffsets(t.Context()) // A later commit makes up for one that fails.
		return nil
	})
	return func() {
		stopPolling()
		apps.Check(t, client.CommitUncommittedOffsets(t.Context()))
		client.Close()
	}
}

func (g *group) take(records []*kgo.Record, resumed map[partition]bool) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, record := range records {
		if p := partitionOf(record); !resumed[p] {
			resumed[p] = true
			number, _ := numberOf(record) // add reports the error.
			g.rewound += max(0, g.next[p]-number)
		}
		if err := g.add(record); err != nil {
			return err
		}
	}
	return nil
}
