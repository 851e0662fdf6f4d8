package fetchsession

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/ledger"
)

type fakeLog struct {
	end      int64
	sleepers map[ledger.Sleeper]bool
}

func (l *fakeLog) Sleep(s ledger.Sleeper, end int64) bool {
	if end == l.end {
		l.sleepers[s] = true
	}
	return end == l.end
}

func (l *fakeLog) CancelSleep(s ledger.Sleeper) { delete(l.sleepers, s) }

func (l *fakeLog) grow() {
	l.end++
	for s := range l.sleepers {
		s.Wake()
	}
	clear(l.sleepers)
}

// world is a broker with one topic, whose clock and metadata the test moves.
type world struct {
	*Cache
	t       *testing.T
	logs    [100]fakeLog
	now     time.Time
	version uint64
}

func newWorld(t *testing.T, sessions, partitions int) *world {
	w := &world{Cache: NewCache(sessions, partitions), t: t, now: time.Unix(1e9, 0)}
	for i := range w.logs {
		w.logs[i].sleepers = make(map[ledger.Sleeper]bool)
	}
	return w
}

func (w *world) Log(key Key) Log           { return &w.logs[key.Index] }
func (w *world) Name([16]byte) string      { return "" }
func (w *world) Exists(string, int32) bool { return true }

func (w *world) read(poll *Poll) (resp *kmsg.FetchResponse, read []int32) {
	resp = new(kmsg.FetchResponse)
	for _, t := range poll.Due(w.version, false, w.now).Topics {
		out := kmsg.FetchResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			read = append(read, p.Partition)
			found := kmsg.NewFetchResponseTopicPartition()
			found.Partition, found.HighWatermark = p.Partition, w.logs[p.Partition].end
			out.Partitions = append(out.Partitions, found)
		}
		resp.Topics = append(resp.Topics, out)
	}
	return resp, read
}

type client struct {
	*world
	id, epoch int32
	owner     auth.Principal
}

// request names the first n partitions.
func (c *client) request(n int32) *kmsg.FetchRequest {
	asked := kmsg.FetchRequestTopic{Topic: "t"}
	for i := range n {
		asked.Partitions = append(asked.Partitions, kmsg.FetchRequestTopicPartition{Partition: i, FetchOffset: c.logs[i].end})
	}
	c.epoch++
	return &kmsg.FetchRequest{Version: 12, MinBytes: 1, SessionID: c.id, SessionEpoch: c.epoch - 1, Topics: []kmsg.FetchRequestTopic{asked}}
}

func (c *client) fetch(n int32) (read []int32, refusal *kerr.Error) {
	poll, refusal := c.Begin(c.request(n), cmp.Or(c.owner, auth.Anonymous), c.now)
	if refusal != nil {
		return nil, refusal
	}
	resp, read := c.read(&poll)
	refusal = poll.Finish(resp, c.world, c.now)
	c.id = resp.SessionID
	return read, refusal
}

func (w *world) open(partitions int32) *client {
	c := &client{world: w}
	_, _ = c.fetch(partitions)
	return c
}

func (c *client) expectRead(n int32, want int) {
	c.t.Helper()
	if read, refusal := c.fetch(n); len(read) != want || refusal != nil {
		c.t.Fatalf("read %v (%v), want %d partitions", read, refusal, want)
	}
}

// expectCached uses each of the clients' sessions, and demands that there is no other.
func (w *world) expectCached(clients ...*client) {
	w.t.Helper()
	partitions := 0
	for i, c := range clients {
		if _, refusal := c.fetch(0); refusal != nil {
			w.t.Fatalf("client %d: %v", i, refusal)
		}
		partitions += len(w.sessions[c.id].partitions)
	}
	if len(w.sessions) != len(clients) || w.total.partitions != partitions || w.byUse.Len() != len(clients) {
		w.t.Fatalf("%d sessions of %d partitions, want %d of %d", len(w.sessions), w.total.partitions, len(clients), partitions)
	}
}

func TestAPollReadsOnlyWhatMayHaveChanged(t *testing.T) {
	w := newWorld(t, 1, 100)
	c := w.open(100)
	c.expectRead(0, 100)
	c.expectRead(0, 0)
	w.logs[1].grow()
	c.expectRead(0, 1)
	c.expectRead(0, 1) // Its client is still behind.
	c.expectRead(2, 2)
	c.expectRead(0, 0)
	w.version++
	c.expectRead(0, 100)
	c.expectRead(0, 0)
	w.now = w.now.Add(sweepInterval + 1)
	c.expectRead(0, 100)
}

func TestNoChangeIsSleptThrough(t *testing.T) {
	w := newWorld(t, 1, 100)
	c := w.open(3)
	poll, _ := w.Begin(c.request(0), auth.Anonymous, w.now)
	resp, _ := w.read(&poll)
	w.logs[0].grow() // between the read and the reply
	_ = poll.Finish(resp, w, w.now)
	c.expectRead(0, 1)

	poll, _ = w.Begin(c.request(0), auth.Anonymous, w.now)
	w.read(&poll)
	w.logs[2].grow() // while the poll is parked
	if len(poll.Stirred()) == 0 {
		t.Fatal("the poll was not stirred")
	}
	if _, read := w.read(&poll); !slices.Equal(read, []int32{0, 2}) || len(poll.Stirred()) > 0 {
		t.Fatalf("read %v, or is stirred still", read)
	}
}

func TestAPollThatOutlivesItsSessionWatchesEverything(t *testing.T) {
	w := newWorld(t, 1, 100)
	c := w.open(3)
	c.expectRead(0, 3)
	poll, _ := w.Begin(c.request(0), auth.Anonymous, w.now)
	w.drop(w.find(c.id))
	stirred := len(poll.Stirred()) > 0
	resp, read := w.read(&poll)
	if refusal := poll.Finish(resp, w, w.now); !stirred || len(read) != 3 || refusal != nil || len(w.logs[0].sleepers) > 0 {
		t.Fatalf("stirred %v, read %v, got %v, and left %v", stirred, read, refusal, w.logs[0].sleepers)
	}
}

func TestAnOvertakenPollIsRefused(t *testing.T) {
	w := newWorld(t, 1, 100)
	c := w.open(3)
	poll, _ := w.Begin(c.request(0), auth.Anonymous, w.now)
	resp, _ := w.read(&poll)
	forget := c.request(0)
	forget.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: "t", Partitions: []int32{1}}}
	_, _ = w.Begin(forget, auth.Anonymous, w.now)
	if refusal := poll.Finish(resp, w, w.now); !errors.Is(refusal, kerr.InvalidFetchSessionEpoch) {
		t.Fatal(refusal)
	}
}

func TestEpochWrapsToOne(t *testing.T) {
	if got := []int32{nextEpoch(0), nextEpoch(math.MaxInt32 - 1), nextEpoch(math.MaxInt32)}; !slices.Equal(got, []int32{1, math.MaxInt32, 1}) {
		t.Fatal(got)
	}
}

func TestOnlyUnusedOrSmallerEstablishedSessionsAreEvicted(t *testing.T) {
	w := newWorld(t, 2, 100)
	small, large := w.open(2), w.open(5)
	w.open(50)
	w.expectCached(small, large)

	w.now = w.now.Add(evictionAge + 1)
	w.expectCached(small, large)
	w.open(2)
	w.expectCached(small, large)
	medium := w.open(3)
	w.expectCached(large, medium)

	w.now = w.now.Add(evictionAge + 1)
	medium.expectRead(0, 3)
	w.expectCached(medium, w.open(1))
	if left := len(w.logs[4].sleepers); left > 0 {
		t.Fatalf("an evicted session left %d sleepers", left)
	}
}

func TestPartitionsAreBoundedOverAllSessions(t *testing.T) {
	w := newWorld(t, 100, 10)
	a, b, c := w.open(2), w.open(3), w.open(4)
	w.open(2)
	w.open(11)
	w.expectCached(a, b, c)
	w.now = w.now.Add(evictionAge + 1)
	w.expectCached(a, b, c)

	w.open(4) // It would cost five partitions.
	w.expectCached(a, b, c)
	d := w.open(6)
	w.expectCached(c, d)
	if _, refusal := c.fetch(5); !errors.Is(refusal, kerr.FetchSessionIDNotFound) {
		t.Fatalf("growing past the bound: %v", refusal)
	}
	d.expectRead(10, 10)
	w.expectCached(d)
}
