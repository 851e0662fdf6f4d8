package simulation

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/repair"
	"github.com/quiremq/quire/internal/ledger/internal/replication"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

const (
	maxPendingEntries   = 8
	checkpointPartBytes = 4
)

// openLedger drives a real Writer.
type openLedger struct {
	*owner
	record *metapb.Ledger
	writer *replication.Writer
	// full asks for a rollover, and closing says that it has been proposed.
	full, closing bool
	// unacknowledged counts the adds that have failed or are under way.
	unacknowledged int
	// afterStorm is the first entry appended since the faults ended.
	afterStorm int64
	// acks serves the sabotage that keeps them.
	acks map[entry.BookieID][]int64
}

func newOpenLedger(o *owner, record *metapb.Ledger) *openLedger {
	l := &openLedger{owner: o, record: record, acks: map[entry.BookieID][]int64{}}
	l.writer = replication.NewWriter(record, l)
	return l
}

// step feeds one input to the writer, unless the owner has moved on from this ledger.
func (l *openLedger) step(input func()) {
	if l.open != l || l.closing {
		return
	}
	if input(); l.writer.Err() != nil {
		if errors.Is(l.writer.Err(), entry.ErrFenced) {
			l.w.tally[writerFenced]++
		}
		l.unload(l.writer.Err())
	}
}

func (l *openLedger) shouldClose() bool {
	return repair.Open{Ledger: l.record, Outdated: int(l.record.WriteQuorum) != l.quorums().Write}.ShouldClose(l.cluster())
}

// append adds a few entries, each with a payload that no other has.
func (l *openLedger) append() {
	w := l.w
	payload := func() []byte { return binary.BigEndian.AppendUint64(nil, w.random.Uint64()) }
	for range oneOf(w, 1, 1, 2, 3) {
		if pending, _ := l.writer.Pending(); pending >= maxPendingEntries {
			return
		}
		l.step(func() {
			if l.writer.Last().ID == entry.None || w.chance(0.05) {
				l.writer.AppendCheckpoint(payload()[:oneOf(w, 1, 8)], checkpointPartBytes)
			}
			l.writer.Append(replication.Record{Payload: payload(), Positions: 1 + w.random.Int64N(3), MaxTime: entry.NoTime})
			if w.storming {
				l.afterStorm = l.writer.Last().ID + 1
			}
		})
	}
}

func (l *openLedger) Send(to entry.BookieID, e *entry.Entry) error {
	l.w.appended(e)
	id := e.ID
	l.unacknowledged++
	return l.add(to, l.record, entry.Add{Entry: *e}, func(err error) {
		if err == nil {
			l.unacknowledged--
		}
		if err == nil && l.w.sabotage == replacedAcksKept {
			l.acks[to] = append(l.acks[to], id)
		}
		l.step(func() { l.writer.Added(to, id, err) })
	})
}

func (l *openLedger) CommitFragment(fragment *metapb.Fragment) {
	add := &metapb.AddFragment{Claim: l.claim(), Ledger: l.record.Id, Fragment: fragment, ChangedAt: l.record.ChangedAt}
	l.w.meta.propose(l.process, &metapb.Command{Kind: &metapb.Command_AddFragment{AddFragment: add}}, func(result raftmeta.Result, err error) {
		l.step(func() {
			switch {
			case err != nil:
				l.writer.Abort(err)
			case result.Ledger.GetState() != metapb.Ledger_OPEN:
				l.writer.Abort(entry.ErrFenced)
			default:
				l.w.tally[memberReplaced]++
				before := l.record.LastFragment().Ensemble
				l.record = result.Ledger
				l.writer.FragmentCommitted()
				l.passAcksOn(before, fragment.Ensemble)
			}
		})
	})
}

// passAcksOn credits each new member with what the one that it replaces had acknowledged.
func (l *openLedger) passAcksOn(before, after []entry.BookieID) {
	for i, old := range before {
		if !slices.Contains(after, old) {
			for _, id := range l.acks[old] {
				l.writer.Added(after[i], id, nil)
			}
		}
	}
}

func (l *openLedger) Confirmed(e *entry.Entry) {
	l.w.logf(l.process, "confirms L%d:%d", e.Ledger, e.ID)
	l.w.confirmed(l.record, e)
	l.end = e.End
	if !l.w.storming && e.Kind == entry.Data && e.ID >= l.afterStorm {
		l.proof = max(l.proof, mustRead)
	}
}

// checkUnfenced asks the members whether the owner may still answer for its chain.
func (l *openLedger) checkUnfenced() {
	members, settled := l.writer.Members()
	if !settled {
		return
	}
	w, record := l.w, l.record
	stale := w.history(record.Id).end != nil
	var unfenced replication.Slots
	for i, id := range members {
		ask(l.broker, id, record, request{checking, record.Id, entry.None},
			func(to *bookie, target entry.Target, reply func(struct{}, error)) {
				reply(struct{}{}, to.gate.CheckUnfenced(target, record.Id, to.view))
			},
			func(_ struct{}, err error) {
				if err == nil {
					unfenced |= replication.Slot(i)
				}
				if stale && l.writer.RulesOutRecovery(unfenced) {
					w.fail(staleOwner, "%s is told that L%d is unfenced, though it was closed before it asked", l.name, record.Id)
				}
			})
	}
}
