package simulation

import (
	"container/heap"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"github.com/quiremq/quire/internal/raftmeta"
)

const (
	stormLength = 100 * time.Millisecond
	// healingLimit is how long after the storm the cluster has to be whole again.
	healingLimit = 2 * time.Second
)

// world is one run.
type world struct {
	plan
	sabotage sabotage
	random   *rand.Rand
	trace    io.Writer // nil unless the run is traced

	now       time.Duration
	events    agenda
	scheduled uint64
	storming  bool
	failure   *violation

	processes []*process
	meta      *metadata
	brokers   []*broker
	bookies   []*bookie
	// incarnations finds the node of every bookie id so far. Ids count from 1.
	incarnations []*bookie
	oracle       oracle
	tally        tally
}

// process is something that can crash, pause and be cut off.
type process struct {
	name string
	up   bool
	// life counts crashes. What a process has scheduled dies with it.
	life        int
	pausedUntil time.Duration
	// links holds the faults on the way from this process, by receiver.
	links []link
	index int

	view        *raftmeta.View
	viewChanged func()
}

type event struct {
	at    time.Duration
	order uint64
	owner *process
	life  int
	run   func()
}

// agenda is a heap of events, the earliest first.
type agenda []*event

func (a agenda) Len() int      { return len(a) }
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a agenda) Less(i, j int) bool {
	return a[i].at < a[j].at || a[i].at == a[j].at && a[i].order < a[j].order
}
func (a *agenda) Push(e any) { *a = append(*a, e.(*event)) }
func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}

// simulate runs one seed to its first violation, or until the cluster is whole after the storm.
func simulate(seed uint64, s sabotage, trace io.Writer) *world {
	w := &world{random: rand.New(rand.NewPCG(seed, 0)), sabotage: s, trace: trace}
	w.plan = drawPlan(w)
	w.logf(nil, "seed %d: %+v", seed, w.plan)
	w.build()
	w.storm()
	w.runUntil(stormLength, func() bool { return false })
	w.heal()
	if !w.runUntil(stormLength+healingLimit, func() bool { return w.unhealed() == "" }) {
		w.fail(noProgress, "%v after the last fault, %s", healingLimit, w.unhealed())
	}
	return w
}

func (w *world) build() {
	w.meta = newMetadata(w)
	for i := range w.plan.bookies {
		w.bookies = append(w.bookies, newBookie(w, int32(100+i)))
	}
	for i := range w.plan.brokers {
		w.brokers = append(w.brokers, newBroker(w, int32(1+i)))
	}
	for _, p := range w.processes {
		p.links = make([]link, len(w.processes))
	}
	w.meta.createTopic()
}

func (w *world) newProcess(name string) *process {
	p := &process{name: name, index: len(w.processes), viewChanged: func() {}}
	w.processes = append(w.processes, p)
	return p
}

// after schedules run in the present life of a process, or with nil in the world itself.
func (w *world) after(owner *process, delay time.Duration, run func()) {
	e := &event{at: w.now + delay, owner: owner, run: run}
	if owner != nil {
		e.life = owner.life
	}
	w.schedule(e)
}

func (w *world) schedule(e *event) {
	w.scheduled++
	e.order = w.scheduled
	heap.Push(&w.events, e)
}

// runUntil reports whether done, which it asks once a millisecond, held before the deadline.
func (w *world) runUntil(deadline time.Duration, done func() bool) bool {
	for askAt := w.now; w.failure == nil && len(w.events) > 0 && w.events[0].at < deadline; {
		e := heap.Pop(&w.events).(*event)
		w.now = e.at
		switch p := e.owner; {
		case p != nil && p.life != e.life:
		case p != nil && p.pausedUntil > w.now:
			e.at = p.pausedUntil
			w.schedule(e)
		default:
			e.run()
		}
		if w.now >= askAt {
			if askAt = w.now + time.Millisecond; done() {
				return true
			}
		}
	}
	return false
}

func (w *world) logf(p *process, format string, args ...any) {
	if w.trace == nil {
		return
	}
	name := "--"
	if p != nil {
		name = p.name
	}
	fmt.Fprintf(w.trace, "%9.3fms %-9s %s\n", w.now.Seconds()*1000, name, fmt.Sprintf(format, args...))
}

// fail ends the run. Only the first violation counts.
func (w *world) fail(broken invariant, format string, args ...any) {
	if w.failure == nil {
		w.failure = &violation{broken, fmt.Sprintf(format, args...)}
		w.logf(nil, "VIOLATION: %v", w.failure)
	}
}

// must fails the run on an error that no fault explains.
func (w *world) must(err error) {
	if err != nil {
		w.fail(unexpectedError, "%v", err)
	}
}

func (w *world) chance(odds float64) bool { return w.random.Float64() < odds }

// mishap is a chance that exists only during the storm.
func (w *world) mishap(odds float64) bool { return w.storming && odds > 0 && w.chance(odds) }

func (w *world) upTo(most time.Duration) time.Duration {
	return time.Duration(1 + w.random.Int64N(int64(most)))
}

func oneOf[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }
