package repair

import (
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/placement"
	"github.com/quiremq/quire/internal/ledger/internal/replication"
	"github.com/quiremq/quire/internal/metapb"
)

const lastEntry = 29

func one(id int64) Spans { return Spans{{First: id, Last: id}} }

// world is a closed ledger, and what its bookies really hold.
type world struct {
	*testing.T
	random  *rand.Rand
	ledger  *metapb.Ledger
	cluster placement.Cluster
	held    Survey
}

func newWorld(t *testing.T, random *rand.Rand) *world {
	w := &world{T: t, random: random, held: Survey{}}
	for id := range entry.BookieID(6) {
		w.cluster = append(w.cluster, placement.Bookie{ID: id + 1, Rack: strconv.Itoa(random.IntN(3))})
	}
	quorum := 1 + random.IntN(3)
	size := quorum + random.IntN(3)
	w.ledger = &metapb.Ledger{WriteQuorum: int32(quorum), Short: true, End: &metapb.LedgerEnd{LastEntry: lastEntry}}
	for first := int64(0); first <= lastEntry+1; first += 5 + random.Int64N(30) {
		w.ledger.Fragments = append(w.ledger.Fragments, &metapb.Fragment{FirstEntry: first, Ensemble: w.cluster.Ensemble(size, quorum, random.Float64)})
	}
	for id := range int64(lastEntry + 1) {
		for i, member := range replication.WriteSetOf(w.ledger, id) {
			if i == 0 || random.IntN(8) > 0 {
				w.held[member] = w.held[member].With(one(id))
			}
		}
	}
	return w
}

func (w *world) survey() Survey {
	s := Survey{}
	for _, id := range Named(w.ledger) {
		if w.cluster.Find(id).Fitness != placement.Unwritable {
			s[id] = w.held[id]
		}
	}
	return s
}

func (w *world) copiesOf(l *metapb.Ledger, id int64) (n int) {
	for _, member := range replication.WriteSetOf(l, id) {
		n += flag(w.held[member].Has(id))
	}
	return n
}

// commit checks a change, and has the bookies that it releases drop the ledger.
func (w *world) commit(c Change, changed bool) {
	if !changed {
		return
	}
	next := proto.CloneOf(w.ledger)
	next.Targets, next.Short = c.Targets, c.Short
	if c.Layout != nil {
		next.WriteQuorum, next.Fragments = c.Layout.WriteQuorum, c.Layout.Fragments
		if slices.ContainsFunc(Named(next), func(id entry.BookieID) bool { return !w.ledger.Names(id) }) {
			w.Fatalf("%v has a member that was no target of %v", next, w.ledger)
		}
	}
	for id := range int64(lastEntry + 1) {
		before, after := w.copiesOf(w.ledger, id), w.copiesOf(next, id)
		if after < min(before, int(next.WriteQuorum)) || !next.Short && after < int(next.WriteQuorum) {
			w.Fatalf("entry %d goes from %d copies in %v to %d in %v", id, before, w.ledger, after, next)
		}
	}
	for id := range w.held {
		if !next.Names(id) {
			delete(w.held, id)
		}
	}
	w.ledger = next
}

// attempt repairs as the driver does. With mishaps, copies fail and the owner dies.
func (w *world) attempt(writeQuorum int, mishaps bool) {
	mishap := func() bool { return mishaps && w.random.IntN(6) == 0 }
	plan := NewPlan(w.ledger, writeQuorum, w.cluster, w.survey(), w.random.Float64)
	if w.commit(plan.Begin(w.survey(), false)); mishap() {
		return
	}
	copies := plan.Copies(w.survey())
	for _, b := range w.cluster {
		if len(copies[b.ID]) > 0 && !w.ledger.Names(b.ID) {
			w.Fatalf("bookie %d is copied to, and may drop %v", b.ID, w.ledger)
		}
		for _, span := range copies[b.ID] {
			if !mishap() {
				w.held[b.ID] = w.held[b.ID].With(Spans{span})
			}
		}
	}
	if !mishap() {
		w.commit(plan.Finish(w.ledger, w.survey()))
	}
}

func TestNoStepLosesACopyAndRepairEndsWithAWriteQuorumOfEach(t *testing.T) {
	seed, err := strconv.ParseUint(os.Getenv("QUIRE_SEED"), 10, 64)
	if err != nil {
		seed = rand.Uint64()
	}
	t.Logf("QUIRE_SEED=%d", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	for range 500 {
		w := newWorld(t, random)
		for range 6 {
			for i := range w.cluster {
				w.cluster[i].Fitness, w.cluster[i].Leaving = placement.Fit, false
				if random.IntN(4) == 0 {
					w.cluster[i].Fitness, w.cluster[i].Leaving = placement.Fitness(1+random.IntN(3)), random.IntN(2) == 0
				}
			}
			w.attempt(1+random.IntN(4), true)
		}
		for i := range w.cluster {
			w.cluster[i].Fitness, w.cluster[i].Leaving = placement.Fit, false
		}
		w.cluster[0].Fitness, w.cluster[0].Leaving = placement.Shunned, true
		quorum := 1 + random.IntN(4)
		w.attempt(quorum, false)
		if l := w.ledger; Due(l, quorum, w.cluster) || int(l.WriteQuorum) != quorum || l.Names(w.cluster[0].ID) {
			t.Fatalf("a quorum of %d without bookie 1 has come to %v", quorum, l)
		}
	}
}

func TestAnOpenLedgerIsClosedOnlyIfThatHelps(t *testing.T) {
	ledger := &metapb.Ledger{WriteQuorum: 2, Fragments: []*metapb.Fragment{{Ensemble: []entry.BookieID{1, 2}}}}
	away, expired := placement.Bookie{Fitness: placement.Unwritable}, placement.Bookie{Fitness: placement.Unwritable, Leaving: true}
	for name, tc := range map[string]struct {
		member              placement.Bookie
		missed, spare, want bool
	}{
		"well":                 {spare: true},
		"back with holes":      {missed: true, want: true},
		"away within grace":    {member: away, missed: true, spare: true},
		"lost with no spare":   {member: expired, missed: true},
		"lost, idle":           {member: expired, spare: true, want: true},
		"full with no spare":   {member: placement.Bookie{Fitness: placement.Full}, missed: true},
		"full with a spare":    {member: placement.Bookie{Fitness: placement.Full}, missed: true, spare: true, want: true},
		"full, missing no add": {member: placement.Bookie{Fitness: placement.Full}, spare: true},
	} {
		tc.member.ID = 1
		c, open := placement.Cluster{tc.member, {ID: 2}}, Open{Ledger: ledger}
		if tc.spare {
			c = append(c, placement.Bookie{ID: 3})
		}
		if tc.missed {
			open.Missed = []entry.BookieID{1}
		}
		if got := open.ShouldClose(c); got != tc.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestATargetComesFromTheRackThatWasLost(t *testing.T) {
	l := &metapb.Ledger{WriteQuorum: 2, Fragments: []*metapb.Fragment{{Ensemble: []entry.BookieID{1, 2}}}, End: &metapb.LedgerEnd{}}
	c := placement.Cluster{{ID: 2, Rack: "a"}, {ID: 3, Rack: "a", FreeBytes: 1 << 40}, {ID: 4, Rack: "b", FreeBytes: 1}}
	s := Survey{2: one(0)}
	if begin, _ := NewPlan(l, 2, c, s, rand.Float64).Begin(s, false); !slices.Equal(begin.Targets, []entry.BookieID{4}) {
		t.Errorf("got %v", begin.Targets)
	}
}

func TestAnOpenStripedLedgerIsClosedForALeavingMemberEvenWithNoSpare(t *testing.T) {
	c := placement.Cluster{{ID: 1, Fitness: placement.Shunned, Leaving: true}, {ID: 2}, {ID: 3}}
	open := Open{Ledger: &metapb.Ledger{WriteQuorum: 2, Fragments: []*metapb.Fragment{{Ensemble: []entry.BookieID{1, 2, 3}}}}}
	if !open.ShouldClose(c) {
		t.Error("it stays open, although two bookies can hold its two copies")
	}
	if c[1].Leaving = true; open.ShouldClose(c) {
		t.Error("it is closed, although one bookie cannot hold its two copies")
	}
}

// moving returns a ledger on bookie 1 that is being copied to bookie 2.
func moving() *metapb.Ledger {
	return &metapb.Ledger{
		WriteQuorum: 1, Fragments: []*metapb.Fragment{{Ensemble: []entry.BookieID{1}}},
		Targets: []entry.BookieID{2}, End: &metapb.LedgerEnd{LastEntry: 1},
	}
}

func TestASilentTargetIsKeptWhileItMayHaveTheLastCopy(t *testing.T) {
	expired := placement.Bookie{ID: 2, Fitness: placement.Unwritable, Leaving: true}
	for name, tc := range map[string]struct {
		cluster placement.Cluster
		held    Spans
		kept    bool
	}{
		"the member lacks an entry": {placement.Cluster{{ID: 1}, expired}, one(0), true},
		"the member has all":        {placement.Cluster{{ID: 1}, expired}, one(0).With(one(1)), false},
		"the target is gone":        {placement.Cluster{{ID: 1}}, one(0), false},
	} {
		s := Survey{1: tc.held}
		if begin, _ := NewPlan(moving(), 1, tc.cluster, s, rand.Float64).Begin(s, false); slices.Contains(begin.Targets, 2) != tc.kept {
			t.Errorf("%s: the targets are %v", name, begin.Targets)
		}
	}
}

func TestATargetThatFillsUpKeepsItsCopiesUntilTheMoveIsOver(t *testing.T) {
	c := placement.Cluster{{ID: 1, Fitness: placement.Shunned, Leaving: true}, {ID: 2, Fitness: placement.Full}}
	s := Survey{1: one(0).With(one(1)), 2: one(0)}
	if finish, changed := NewPlan(moving(), 1, c, s, rand.Float64).Finish(moving(), s); changed {
		t.Errorf("the target would get room by dropping them, and be filled again: %+v", finish)
	}
	c[0] = placement.Bookie{ID: 1}
	if finish, _ := NewPlan(moving(), 1, c, s, rand.Float64).Finish(moving(), s); len(finish.Targets) != 0 {
		t.Errorf("the move is called off, and the targets are %v", finish.Targets)
	}
}
