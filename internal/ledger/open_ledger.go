package ledger

import (
	"context"
	"slices"
	"time"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/placement"
	"github.com/quiremq/quire/internal/ledger/internal/replication"
	"github.com/quiremq/quire/internal/metapb"
)

const (
	checkpointPartBytes = 1 << 20
	// A checkpoint is due when replaying from the last would cost both
	// minReplayCost and replayCostRatio times that checkpoint's size. So a
	// takeover reads a bounded amount, and checkpoints stay a small share of the log.
	minReplayCost   = 128 << 10
	replayCostRatio = 8
	// entryReplayCost is what reading an entry costs beside its bytes.
	entryReplayCost = 1 << 10

	// cacheAfterRead is how long after a read a chain's new entries are cached.
	cacheAfterRead = 30 * time.Second
)

// openLedger drives the writer of a chain's last ledger, under the chain's lock.
type openLedger struct {
	chain   *Chain
	record  *metapb.Ledger
	writer  *replication.Writer
	members []*member

	openedAt, writtenAt time.Time
	// untilCheckpoint starts at 0, which puts a checkpoint at the head of every ledger.
	untilCheckpoint int
	// closing is set once the ledger's close has been proposed. It takes no entry after that.
	closing bool
	// missed are the bookies that lack entries of it. The slice is replaced, never changed.
	missed []entry.BookieID
	// unanswered counts the adds under way, confirmed or not.
	unanswered int
}

// member routes one bookie's replies to the writer.
type member struct {
	ledger *openLedger
	id     entry.BookieID
}

func newOpenLedger(c *Chain, record *metapb.Ledger) *openLedger {
	now := time.Now()
	l := &openLedger{chain: c, record: record, openedAt: now, writtenAt: now}
	l.writer = replication.NewWriter(record, l)
	return l
}

func (l *openLedger) backlogged() bool {
	entries, bytes := l.writer.Pending()
	return entries >= maxPendingEntries || bytes >= maxPendingBytes
}

func (l *openLedger) checkpointIfDue() {
	if l.untilCheckpoint > 0 {
		return
	}
	checkpoint := l.chain.state.Checkpoint(l.record.FirstPosition())
	l.untilCheckpoint = max(minReplayCost, replayCostRatio*len(checkpoint))
	l.writer.AppendCheckpoint(checkpoint, checkpointPartBytes)
}

func (l *openLedger) append(r Record) {
	l.untilCheckpoint -= len(r.Payload) + entryReplayCost
	l.writtenAt = time.Now()
	l.writer.Append(r)
}

// step feeds one input to the writer, unless the chain has moved on from this ledger.
func (l *openLedger) step(input func()) {
	c := l.chain
	c.mu.Lock()
	defer c.mu.Unlock()
	l.stepLocked(input)
}

func (l *openLedger) stepLocked(input func()) {
	c := l.chain
	if c.open != l || l.closing {
		return
	}
	input()
	c.settleLocked()
	c.stageQueuedLocked()
}

func (m *member) Added(id int64, err error) {
	l := m.ledger
	l.chain.mu.Lock()
	defer l.chain.mu.Unlock()
	if l.unanswered--; err != nil {
		l.noteMissed(m.id)
	}
	l.stepLocked(func() { l.writer.Added(m.id, id, err) })
}

// noteMissed tells repair of a member that lacks entries: through the ledger's
// close, or directly if it is too late for that.
func (l *openLedger) noteMissed(id entry.BookieID) {
	if slices.Contains(l.missed, id) {
		return
	}
	l.missed = append(slices.Clip(l.missed), id)
	if repairs := l.chain.client.repairs; l.closing {
		repairs.suspect(l.record.Id, true)
	} else {
		repairs.poke()
	}
}

func (l *openLedger) member(id entry.BookieID) *member {
	for _, m := range l.members {
		if m.id == id {
			return m
		}
	}
	m := &member{ledger: l, id: id}
	l.members = append(l.members, m)
	return m
}

func (l *openLedger) Send(to entry.BookieID, e *entry.Entry) error {
	bookie, target, err := l.chain.client.reach(to, l.record)
	if err == nil {
		reserved := l.chain.forStateLog || e.Kind != entry.Data
		err = bookie.Add(entry.Add{Target: target, Entry: *e, Reserved: reserved}, l.member(to))
	}
	if err != nil {
		l.noteMissed(to)
	} else {
		l.unanswered++
	}
	return err
}

// Spare offers none while the writer can go on and Raft has not just answered,
// as nothing is confirmed until the change is committed. The next failed add asks again.
func (l *openLedger) Spare(exclude []entry.BookieID) (entry.BookieID, bool) {
	client, stuck, worst := l.chain.client, l.writer.Stuck(), placement.Fit
	if stuck {
		worst = l.chain.worstUsable()
	}
	members, _ := l.writer.Members()
	working := slices.DeleteFunc(slices.Clone(members), func(id entry.BookieID) bool { return slices.Contains(l.missed, id) })
	spare, ok := client.spare(working, exclude, worst)
	return spare, ok && (stuck || !client.raft.doubted() && client.raft.start() == nil)
}

func (c *Chain) worstUsable() placement.Fitness {
	if c.forStateLog {
		return placement.Full
	}
	return placement.Shunned
}

func (l *openLedger) CommitFragment(fragment *metapb.Fragment) {
	c := l.chain
	add := &metapb.AddFragment{
		Claim: c.id.Claim(c.epoch), Ledger: l.record.Id, Fragment: fragment, ChangedAt: l.record.ChangedAt,
	}
	// If the client is closed, so is the chain, and nothing waits for the outcome.
	c.client.spawn(func(ctx context.Context) {
		result, err := c.client.propose(ctx, &metapb.Command{Kind: &metapb.Command_AddFragment{AddFragment: add}})
		l.step(func() {
			switch {
			case err != nil:
				l.writer.Abort(err)
			case result.Ledger.GetState() != metapb.Ledger_OPEN:
				l.writer.Abort(entry.ErrFenced)
			default:
				l.record = result.Ledger
				l.writer.FragmentCommitted()
			}
		})
	})
}

func (l *openLedger) Confirmed(e *entry.Entry) {
	if e.Kind != entry.Data {
		return
	}
	c := l.chain
	if len(c.watchers) > 0 || l.writtenAt.Sub(c.lastRead) < cacheAfterRead {
		c.client.cache.Add(&c.tail, *e)
	}
	c.end = e.End
	c.confirmed += int64(len(e.Payload))
	for _, w := range c.watchers {
		w.advance(int64(len(e.Payload)), c.end)
	}
	c.wakeSleepersLocked()
}
