package groupcoord

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/google/uuid"
	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/gate"
	"github.com/quiremq/quire/internal/groupcoord/internal/machine"
	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/shard"
)

// driver runs the machine of one tenure of a shard. A request that changes something takes the
// lock three times: ask steps it and appends its record; the log has that acknowledged and calls
// Apply; and then the Written that stepLocked left with the log is stepped, which yields the reply.
type driver struct {
	*shard.Tenure
	c *Coordinator
	// matching lets one heartbeat of a tenant match patterns at a time.
	matching *gate.Gate

	mu         sync.Mutex
	machine    *machine.Machine
	serving    bool
	lastTicket machine.Ticket
	waiters    map[machine.Ticket]chan<- machine.Reply
	timer      *time.Timer
	timerAt    time.Time // zero while the timer is not running
}

func (c *Coordinator) newDriver(t *shard.Tenure) *driver {
	return &driver{
		Tenure: t, c: c, matching: gate.New(0, 1),
		machine: machine.New(uuid.NewString).Within(c.room), waiters: make(map[machine.Ticket]chan<- machine.Reply),
	}
}

func (d *driver) Apply(record []byte) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.serving {
		return d.machine.ApplyOwn(record)
	}
	return d.machine.Apply(record)
}

func (d *driver) Snapshot(emit func(record []byte)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.machine.Snapshot(emit)
}

func (d *driver) Start() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.serving = true
	patience, cancel := context.WithTimeout(d.Life(), loadMatchPatience)
	defer cancel()
	d.stepLocked(0, machine.Start{Patience: patience})
	d.stepLocked(0, machine.DropTopics{})
}

func (d *driver) Retire() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.timer != nil {
		d.timer.Stop()
	}
	d.machine.Vacate()
	d.machine = nil
}

// ask steps a request and waits for its reply. If ctx ends first the request
// stands, as it would if the client had vanished without a word.
func (d *driver) ask(ctx context.Context, in machine.Input) (machine.Reply, error) {
	replied := make(chan machine.Reply, 1)
	d.mu.Lock()
	d.lastTicket++
	ticket := d.lastTicket
	d.waiters[ticket] = replied
	d.stepLocked(ticket, in)
	d.mu.Unlock()

	var err error
	select {
	case reply := <-replied:
		return reply, reply.Err
	case <-d.Life().Done():
		err = ErrNotCoordinator
	case <-ctx.Done():
		err = ctx.Err()
	}
	d.mu.Lock()
	delete(d.waiters, ticket)
	d.mu.Unlock()
	return machine.Reply{}, err
}

// assurance is how sure a read must be that this node still owns the shard.
type assurance uint8

const (
	// unconfirmed is for what only informs. A deposed owner may answer.
	unconfirmed assurance = iota
	// confirmed is for what is acted on. No other owner had written when the read began.
	confirmed
)

// read returns look's refusal, or why the shard cannot be read.
func (d *driver) read(ctx context.Context, need assurance, look func(*machine.Machine) error) error {
	if need == confirmed {
		if err := d.CheckOwnership(ctx); err != nil {
			return err
		}
	}
	var refusal error
	err := d.withMachine(func(m *machine.Machine) { refusal = look(m) })
	return cmp.Or(err, refusal)
}

// withMachine runs use under the lock, unless the tenure has ended.
func (d *driver) withMachine(use func(*machine.Machine)) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.Life().Err() != nil {
		return ErrNotCoordinator
	}
	use(d.machine)
	return nil
}

// notify steps an event. A shard that is not serving has no use for it.
func (d *driver) notify(in machine.Input) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stepLocked(0, in)
}

// stepLocked runs one step and does what it says. Appending under the lock
// keeps the log in the order of the steps.
func (d *driver) stepLocked(ticket machine.Ticket, in machine.Input) {
	if !d.serving || d.Life().Err() != nil {
		return
	}
	env := d.c.env()
	writes := d.deliverLocked(d.machine.Step(env, ticket, in))
	for i := 0; i < len(writes); i++ {
		written := machine.Written{Write: writes[i]}
		err := d.Append(written.Write.Record, func() { d.notify(written) })
		switch {
		case err == nil:
			continue
		case errors.Is(err, ErrNotCoordinator):
			return
		case errors.Is(err, ledger.ErrTooLarge):
			err = ErrTooLarge
		}
		refused := machine.Written{Write: writes[i], Refusal: err}
		writes = append(writes, d.deliverLocked(d.machine.Step(env, 0, refused))...)
	}
	d.setTimerLocked(env.Now)
}

// deliverLocked hands out a step's replies and notes, and returns its writes.
func (d *driver) deliverLocked(out machine.Output) []*machine.Write {
	for _, reply := range out.Replies {
		if replied, ok := d.waiters[reply.Ticket]; ok {
			delete(d.waiters, reply.Ticket)
			replied <- reply
		}
	}
	for _, note := range out.Notes {
		d.c.log.Info(note.Event, zap.Stringer("group", note.Group), zap.Int32("generation", note.Generation), zap.String("detail", note.Reason))
	}
	return out.Writes
}

func (d *driver) setTimerLocked(now time.Time) {
	at := d.machine.NextAlarm()
	switch {
	case at.Equal(d.timerAt):
	case at.IsZero():
		d.timer.Stop()
	case d.timer == nil:
		d.timer = time.AfterFunc(at.Sub(now), d.tick)
	default:
		d.timer.Reset(at.Sub(now))
	}
	d.timerAt = at
}

func (d *driver) tick() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.timerAt = time.Time{}
	d.stepLocked(0, machine.Tick{})
}
