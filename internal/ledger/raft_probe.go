package ledger

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	// probePatience is the longest that writes which could go on wait to learn whether Raft answers.
	probePatience = 500 * time.Millisecond
	// An answer vouches for Raft for probeLife, and a failure speaks against it for doubtLife.
	probeLife = 100 * time.Millisecond
	doubtLife = time.Second
)

var errNoLeader = errors.New("the metadata has no leader")

// raftProbe keeps a ledger from being tied to a command that Raft will not answer.
// Once a close or a change of ensemble is proposed, the ledger confirms nothing
// until its outcome is known. A leader that has just died still passes for one,
// so a Sync goes first. One serves all chains.
type raftProbe struct {
	client *Client

	mu sync.Mutex
	// running is closed when the probe under way ends, and nil if there is none.
	running                  chan struct{}
	answeredAt, doubtedUntil time.Time
}

// doubted reports whether Raft is known not to answer.
func (p *raftProbe) doubted() bool {
	if _, ok := p.client.meta.Leader(); !ok {
		return true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Now().Before(p.doubtedUntil)
}

// start returns nil if Raft has just answered, and otherwise the end of a probe.
func (p *raftProbe) start() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.answeredAt) < probeLife {
		return nil
	}
	if p.running != nil {
		return p.running
	}
	ended := make(chan struct{})
	if p.client.spawn(p.run) {
		p.running = ended
	} else {
		close(ended)
	}
	return ended
}

func (p *raftProbe) run(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	_, err := p.client.meta.Sync(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		p.answeredAt, p.doubtedUntil = time.Now(), time.Time{}
	} else {
		p.doubtedUntil = time.Now().Add(doubtLife)
	}
	close(p.running)
	p.running = nil
}

// answers reports whether Raft answers within patience. If not, it is doubted for a while.
func (p *raftProbe) answers(patience time.Duration) bool {
	began := time.Now()
	ended := p.start()
	if ended == nil {
		return true
	}
	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case <-ended:
	case <-timer.C:
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.answeredAt.Before(began) {
		return true
	}
	if p.doubtedUntil = time.Now().Add(doubtLife); p.running != nil {
		p.doubtedUntil = time.Now().Add(commandTimeout)
	}
	return false
}
