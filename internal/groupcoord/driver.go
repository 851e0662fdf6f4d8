package groupcoord

import (
	"context"
	"errors"
	"net/netip"
	"sync"
	"time"

	"github.com/google/uuid"
	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/groupcoord/internal/machine"
	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/settings"
	"github.com/quiremq/quire/internal/shard"
)

// driver runs the machine of one tenure of a shard.
type driver struct {
	*shard.Tenure
	c *Coordinator

	mu         sync.Mutex
	machine    *machine.Machine
	serving    bool
	lastTicket machine.Ticket
	waiters    map[machine.Ticket]chan<- machine.Reply
	timer      *time.Timer
	timerAt    time.Time // zero while the timer is not running
}

func (c *Coordinator) newDriver(t *shard.Tenure) *driver {
	return &driver{Tenure: t, c: c, machine: machine.New(uuid.NewString).Within(c.room), waiters: make(map[machine.Ticket]chan<- machine.Reply)}
}

func (s *driver) Apply(record []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.machine.Apply(record)
}

func (s *driver) Snapshot(emit func(record []byte)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.machine.Snapshot(emit)
}

func (s *driver) Start() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.serving = true
	s.stepLocked(0, machine.Start{})
	s.stepLocked(0, machine.DropTopics{})
}

func (s *driver) Retire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.timer != nil {
		s.timer.Stop()
	}
	s.machine.Vacate()
	s.machine = nil
}

// ask steps a request and waits for its reply. If ctx ends first the request
// stands, as it would if the client had vanished without a word.
func (s *driver) ask(ctx context.Context, in machine.Input) (machine.Reply, error) {
	replied := make(chan machine.Reply, 1)
	s.mu.Lock()
	s.lastTicket++
	ticket := s.lastTicket
	s.waiters[ticket] = replied
	s.stepLocked(ticket, in)
	s.mu.Unlock()

	var err error
	select {
	case reply := <-replied:
		return reply, reply.Err
	case <-s.Life().Done():
		err = ErrNotCoordinator
	case <-ctx.Done():
		err = ctx.Err()
	}
	s.mu.Lock()
	delete(s.waiters, ticket)
	s.mu.Unlock()
	return machine.Reply{}, err
}

// read runs look on the machine.
func (s *driver) read(look func(*machine.Machine)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Life().Err() != nil {
		return ErrNotCoordinator
	}
	look(s.machine)
	return nil
}

// notify steps an event. A shard that is not serving has no use for it.
func (s *driver) notify(in machine.Input) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stepLocked(0, in)
}

// stepLocked runs one step and does what it says. Appending under the lock
// keeps the log in the order of the steps.
func (s *driver) stepLocked(ticket machine.Ticket, in machine.Input) {
	if !s.serving || s.Life().Err() != nil {
		return
	}
	env := s.c.env()
	writes := s.deliverLocked(s.machine.Step(env, ticket, in))
	for i := 0; i < len(writes); i++ {
		written := machine.Written{Write: writes[i]}
		err := s.Append(written.Write.Record, func() { s.notify(written) })
		switch {
		case err == nil:
			continue
		case errors.Is(err, ErrNotCoordinator):
			return
		case errors.Is(err, ledger.ErrTooLarge):
			err = ErrTooLarge
		}
		refused := machine.Written{Write: writes[i], Refusal: err}
		writes = append(writes, s.deliverLocked(s.machine.Step(env, 0, refused))...)
	}
	s.setTimerLocked(env.Now)
}

func (c *Coordinator) env() machine.Env {
	env := machine.Env{Now: time.Now(), Settings: c.settings.Values(), Topics: c.meta.View(), GroupSettings: c.groupSettings, HoldsData: c.holdsData}
	if c.guard != nil {
		env.Describable = c.describable
	}
	return env
}

func (c *Coordinator) describable(namespace string, who Subscriber) func(topic string) bool {
	address, _ := netip.ParseAddr(who.Address) // Without one, only the ACLs for every host count.
	caller := auth.NewCaller(auth.Principal{Namespace: namespace, Name: who.User}, address, "")
	return func(topic string) bool { return c.guard.Permits(caller, auth.Describe, auth.Topic(topic)) }
}

func (c *Coordinator) holdsData(topic *metapb.Topic) bool {
	return c.settings.Topic(topic).RetainUntilConsumed
}

func (c *Coordinator) groupSettings(id GroupID) *settings.Group {
	return c.settings.Group(c.meta.View().GroupSettings(id.Namespace, id.Name))
}

// deliverLocked hands out a step's replies and notes, and returns its writes.
func (s *driver) deliverLocked(out machine.Output) []*machine.Write {
	for _, reply := range out.Replies {
		if replied, ok := s.waiters[reply.Ticket]; ok {
			delete(s.waiters, reply.Ticket)
			replied <- reply
		}
	}
	for _, note := range out.Notes {
		s.c.log.Info(note.Event, zap.Stringer("group", note.Group), zap.Int32("generation", note.Generation), zap.String("detail", note.Reason))
	}
	return out.Writes
}

func (s *driver) setTimerLocked(now time.Time) {
	at := s.machine.NextAlarm()
	switch {
	case at.Equal(s.timerAt):
	case at.IsZero():
		s.timer.Stop()
	case s.timer == nil:
		s.timer = time.AfterFunc(at.Sub(now), s.tick)
	default:
		s.timer.Reset(at.Sub(now))
	}
	s.timerAt = at
}

func (s *driver) tick() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.timerAt = time.Time{}
	s.stepLocked(0, machine.Tick{})
}
