package groupcoord

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/quiremq/quire/groupcoord/internal/machine"
	"github.com/quiremq/quire/ledger"
)

// ask steps a request and waits for its reply. If ctx ends first the request
// stands, as it would if the client had vanished without a word.
func (s *shard) ask(ctx context.Context, in machine.Input) (machine.Reply, error) {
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
	case <-s.life.Done():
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
func (s *shard) read(look func(*machine.Machine)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() != nil {
		return ErrNotCoordinator
	}
	look(s.machine)
	return nil
}

// confirm makes sure that no other owner has accepted a commit. A read that
// follows it sees every commit that was acknowledged before it began.
func (s *shard) confirm(ctx context.Context) error {
	err := s.stateLog.Confirm(ctx)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case !errors.Is(err, ledger.ErrNotOwner):
		return ErrUnavailable // It may pass, and a reload would end the rebalances under way.
	}
	s.fail("a group shard cannot confirm that it is the owner; reloading it", err)
	return ErrNotCoordinator
}

// notify steps an event. A shard that is not serving has no use for it.
func (s *shard) notify(in machine.Input) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stepLocked(0, in)
}

// stepLocked runs one step and does what it says. Appending under the lock
// keeps the log in the order of the steps.
func (s *shard) stepLocked(ticket machine.Ticket, in machine.Input) {
	if !s.serving || s.life.Err() != nil {
		return
	}
	env := machine.Env{Now: time.Now(), Settings: s.c.settings.Values(), Topics: s.c.meta.View()}
	writes := s.deliverLocked(s.machine.Step(env, ticket, in))
	for i := 0; i < len(writes); i++ {
		err := s.appendLocked(writes[i])
		switch {
		case err == nil:
			continue
		case errors.Is(err, ledger.ErrBusy):
			err = ErrUnavailable
		case errors.Is(err, ledger.ErrTooLarge):
			err = ErrTooLarge
		default:
			s.fail("a group shard's log has failed; reloading it", err)
			return
		}
		refused := machine.Written{Write: writes[i], Refusal: err}
		writes = append(writes, s.deliverLocked(s.machine.Step(env, 0, refused))...)
	}
	s.setTimerLocked(env.Now)
}

func (s *shard) appendLocked(w *machine.Write) error {
	return s.stateLog.Append([][]byte{w.Record}, func(err error) {
		if err != nil {
			s.fail("a group shard's log has failed; reloading it", err)
			return
		}
		s.notify(machine.Written{Write: w})
	})
}

// deliverLocked hands out a step's replies and notes, and returns its writes.
func (s *shard) deliverLocked(out machine.Output) []*machine.Write {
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

func (s *shard) setTimerLocked(now time.Time) {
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

func (s *shard) tick() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.timerAt = time.Time{}
	s.stepLocked(0, machine.Tick{})
}
