package load

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/internal/history"
	"github.com/quiremq/quire/internal/pace"
)

// sharer is one member of a share group. It makes its own requests, as
// franz-go's share consumer does not tell when it sends them.
type sharer struct {
	*shares
	group  *history.ShareGroup
	id     string
	random *rand.Rand
	kafka  *kgo.Client
	// assigned comes from the goroutine that sends heartbeats.
	assigned atomic.Pointer[[]int32]

	session shareSession
	// ignored are the holds that it has gone on without answering.
	ignored []*history.Hold
	// mute is set once a verdict has got no reply. That may yet end a later hold under the same id, so the id is used no more.
	mute bool
}

// live runs a member from its join until it leaves or dies.
func (s *shares) live(ctx context.Context, group *history.ShareGroup, id string, random *rand.Rand) {
	m := &sharer{shares: s, group: group, id: id, random: random, kafka: s.client(kgo.RequestRetries(0)), session: shareSession{owner: noBroker}}
	defer m.kafka.Close()
	m.assigned.Store(new([]int32))
	beating, stopBeating := context.WithCancel(ctx)
	var heart sync.WaitGroup
	heart.Go(func() { m.keepBeating(beating) })
	leaves := m.work(ctx)
	stopBeating()
	heart.Wait()
	if leaves {
		m.leave(ctx)
	}
}

// work returns with records in hand. It reports whether the member then leaves, or just drops its connections.
func (m *sharer) work(ctx context.Context) (leaves bool) {
	var held []*history.Hold
	for !m.mute && pace.Sleep(ctx, m.retryPause()) {
		if len(held) == 0 {
			if m.choosePartition(ctx) {
				held = m.fetch(ctx, nil)
			}
			continue
		}
		switch {
		case m.strays(150):
			return false
		case m.strays(100):
			m.ignored = append(m.ignored, held...)
			return true
		case m.strays(50):
			// A third of these outlast the lock.
			pace.Sleep(ctx, time.Duration(m.random.Int64N(int64(lockDuration*3/2))))
		}
		if answers := m.judge(held); m.random.IntN(2) == 0 && slices.Contains(*m.assigned.Load(), m.session.partition) {
			held = m.fetch(ctx, answers)
		} else {
			m.acknowledge(ctx, answers)
			held = nil
		}
	}
	return false
}

// strays is true once in so many times, until the writes end and the groups must finish.
func (m *sharer) strays(oneIn int) bool { return m.random.IntN(oneIn) == 0 && !m.stopProducing.Load() }

// judge gives verdicts, and returns the holds that have one.
func (m *sharer) judge(held []*history.Hold) (answers []*history.Hold) {
	for _, h := range held {
		switch {
		case m.strays(300):
			m.ignored = append(m.ignored, h)
			continue
		case m.strays(10):
			m.say(history.Released, h)
		default:
			m.say(history.Accepted, h)
		}
		answers = append(answers, h)
	}
	return answers
}

// say records a verdict before it is sent.
func (m *sharer) say(verdict history.Verdict, holds ...*history.Hold) {
	m.locked(func() {
		for _, h := range holds {
			h.Verdict, h.Answer.Start = verdict, m.now()
		}
	})
}

// hear records what became of verdicts.
func (m *sharer) hear(fate history.Fate, holds []*history.Hold) {
	m.locked(func() {
		for _, h := range holds {
			if h.Fate, h.Answer.End = fate, m.now(); h.Settles() {
				w := writer{m.group.Name, m.session.partition}
				m.newest[w] = max(m.newest[w], h.Fetch.Start)
			}
		}
	})
}

func (m *sharer) leave(ctx context.Context) {
	m.say(history.HandedBack, m.ignored...)
	m.hear(m.closeSession(ctx), m.ignored)
	if coordinator := m.findCoordinator(ctx); coordinator != noBroker {
		_, _ = m.beat(ctx, coordinator, leaveEpoch) // If this fails, the member times out.
	}
}
