// Package shard runs a coordinator's shards. Each is a chain of a system topic
// with a state log on it, and is owned, fenced and moved like a partition.
//
// Invariants:
//   - A tenure lasts for one owner epoch and one open log. When either ends, so
//     does its state, and the outcome of the requests under way is unknown.
//   - A tenure loads only once the one before it has closed its log.
//
// Start with Host.For in host.go, by which a request finds its tenure. Tenure.load in
// tenure.go is a takeover, and Tenure.Append the way to the log.
//
// One goroutine follows the metadata. A loaded shard has none of this package's.
package shard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/pace"
	"github.com/quiremq/quire/internal/raftmeta"
)

const (
	// backgroundLoads is how many shards load at once with nobody waiting for them.
	backgroundLoads = 4
	// reviewPause spaces out the looks at the metadata while it keeps changing.
	// Requests check ownership for themselves, and do not wait for one.
	reviewPause = 100 * time.Millisecond
)

// Errors that pass: find the coordinator again, and retry.
var (
	// ErrNotCoordinator leaves the outcome of a request unknown.
	ErrNotCoordinator = errors.New("this node is not the coordinator")
	ErrLoading        = errors.New("the coordinator is still loading")
	ErrUnavailable    = errors.New("the coordinator cannot take the request now")
)

// State is what one tenure of a shard keeps.
type State interface {
	ledger.StateMachine
	// Start follows the replay, and precedes every request.
	Start()
	// Retire is the last call. It may come without a Start.
	Retire()
}

// Config is what a Host needs.
type Config[S State] struct {
	Meta    *raftmeta.Store
	Session raftmeta.Session
	// Topic is the name of the system topic, which need not exist yet.
	Topic string
	Open  Opener
	// New returns an empty state.
	New func(*Tenure) S
	// Review, if set, visits every owned shard, loaded or not, after changes of the metadata.
	Review func(S)
	Log    *zap.Logger
}

// Host holds the shards that this node owns. It is safe for concurrent use.
type Host[S State] struct {
	commons
	cfg Config[S]

	mu     sync.RWMutex
	shards map[int32]held[S] // the newest of each index, ended or not
}

// commons is what all tenures of a Host share.
type commons struct {
	open    Opener
	running context.Context // ends when Close is called
	stop    context.CancelFunc
	patient context.Context // ends when Close gives up waiting for the logs to drain
	giveUp  context.CancelFunc
	tasks   sync.WaitGroup // the loops, and every tenure until its log is closed

	loadSlots chan struct{}
	failed    chan struct{}
}

type held[S State] struct {
	*Tenure
	state S
}

// NewHost returns at once, and loads its shards in the background.
func NewHost[S State](cfg Config[S]) *Host[S] {
	h := &Host[S]{cfg: cfg, shards: make(map[int32]held[S])}
	h.open, h.loadSlots, h.failed = cfg.Open, make(chan struct{}, backgroundLoads), make(chan struct{}, 1)
	h.running, h.stop = context.WithCancel(context.Background())
	h.patient, h.giveUp = context.WithCancel(context.Background())
	h.tasks.Go(h.watch)
	return h
}

// Close ends every tenure, and closes the logs. If ctx ends first it abandons the
// records in flight, and returns ctx's error.
func (h *Host[S]) Close(ctx context.Context) error {
	h.mu.Lock()
	h.stop() // under the lock, so that no tenure starts after it
	h.mu.Unlock()

	defer h.giveUp()
	inTime := context.AfterFunc(ctx, h.giveUp)
	h.tasks.Wait()
	if !inTime() {
		return fmt.Errorf("close the shards of %s: %w", h.cfg.Topic, ctx.Err())
	}
	return nil
}

// Every visits each owned shard, loaded or not, at intervals until the host is closed.
func (h *Host[S]) Every(interval func() time.Duration, visit func(S)) {
	h.tasks.Go(func() {
		for pace.Sleep(h.running, interval()) {
			for _, s := range h.owned() {
				visit(s.state)
			}
		}
	})
}

// For returns a name's shard once it is loaded. It waits only briefly before it gives ErrLoading.
//
// Its view is no older than the one in which the caller looked up topics. So a
// topic that the caller found was created before any later owner's epoch began,
// and that owner may take its absence to mean that it was deleted.
func (h *Host[S]) For(ctx context.Context, namespace, name string) (S, error) {
	view := h.cfg.Meta.View()
	return h.At(ctx, view, chainOf(view, h.cfg.Topic, namespace, name))
}

// At is For with the shard's chain in a view.
func (h *Host[S]) At(ctx context.Context, view *raftmeta.View, chain *metapb.Chain) (none S, _ error) {
	if chain == nil || !view.Owns(h.cfg.Session, chain) {
		return none, ErrNotCoordinator
	}
	s, ok := h.hold(chain)
	if !ok {
		return none, ErrNotCoordinator
	}
	return s.state, s.await(ctx)
}

// Each visits every shard of this node once it is loaded. It fails rather than leave one out.
func (h *Host[S]) Each(ctx context.Context, visit func(S) error) error {
	shards := h.owned()
	if h.running.Err() != nil {
		return ErrUnavailable
	}
	for _, s := range shards {
		s.hurry()
	}
	for _, s := range shards {
		if s.await(ctx) != nil || visit(s.state) != nil {
			// There is no other coordinator to send the caller to.
			return cmp.Or(ctx.Err(), ErrLoading)
		}
	}
	return nil
}

// hold returns the tenure for a chain that this node owns, and starts to load it
// if need be. It reports false once the host is closed.
func (h *Host[S]) hold(chain *metapb.Chain) (held[S], bool) {
	h.mu.RLock()
	s := h.shards[chain.Index]
	h.mu.RUnlock()
	if s.serves(chain) {
		return s, true
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	previous := h.shards[chain.Index]
	switch {
	case h.running.Err() != nil:
		return previous, false
	case previous.serves(chain):
		return previous, true
	case previous.Tenure != nil:
		previous.end(errDeposed)
	}
	s.Tenure = newTenure(&h.commons, chain, previous.Tenure, h.cfg.Log)
	s.state = h.cfg.New(s.Tenure)
	h.shards[chain.Index] = s
	h.tasks.Add(1)
	go s.load(previous.Tenure, s.state)
	return s, true
}

// owned brings the tenures into line with the metadata, and returns those of this node.
func (h *Host[S]) owned() (owned []held[S]) {
	view := h.cfg.Meta.View()
	topic := view.TopicByName(raftmeta.SystemNamespace, h.cfg.Topic)
	if topic == nil {
		return nil
	}
	for chain := range view.ChainsOf(topic.ID()) {
		if view.Owns(h.cfg.Session, chain) {
			if s, ok := h.hold(chain); ok {
				owned = append(owned, s)
			}
			continue
		}
		h.mu.RLock()
		s := h.shards[chain.Index]
		h.mu.RUnlock()
		// A request with a newer view may have started a later epoch.
		if s.Tenure != nil && s.epoch <= chain.Epoch {
			s.end(errDeposed)
		}
	}
	return owned
}

// watch loads and gives up shards as the metadata changes, and reloads those that fail.
func (h *Host[S]) watch() {
	for {
		changed := h.cfg.Meta.Changed()
		for _, s := range h.owned() {
			if h.cfg.Review != nil {
				h.cfg.Review(s.state)
			}
		}
		if !pace.Sleep(h.running, reviewPause) {
			return
		}
		select {
		case <-changed:
		case <-h.failed:
		case <-h.running.Done():
			return
		}
	}
}
