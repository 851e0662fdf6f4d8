// Package node wires the parts into one running Quire node.
//
// Invariants:
//   - Start either returns a serving node, or leaves nothing open.
//   - Parts stop in the reverse of the order in which they started, so each can
//     finish its work through those below it.
//   - Nothing is deleted or overwritten in a data directory that looks wrong.
//   - Only Run touches process-wide state, so tests may start any number of nodes.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/config"
	"github.com/quiremq/quire/internal/diagnose"
	"github.com/quiremq/quire/internal/disk"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/traffic"
)

const (
	// stopStepTimeout is how long each part may take to finish its work.
	stopStepTimeout = 8 * time.Second
	// After a failure there is little that could still finish.
	failedStepTimeout = time.Second
)

// Options are what a node takes from its host rather than from its user.
type Options struct {
	// Log may be nil.
	Log *zap.Logger
	// LogLevel, if set, is what Log goes by, and lets operators change that.
	LogLevel zap.AtomicLevel
	// Audit takes the audit log, unless that has a file. Nil means Log.
	Audit *zap.Logger
	// BookieFS holds the bookie's directory. Nil means the real disk.
	BookieFS disk.FS

	// rejoin is why this process's last node stopped, if a restore was the reason.
	rejoin *raftmeta.SupersededError
	// formerID is the id that it had, or nil.
	formerID *int32
}

// Node is a running replica of the metadata, with a broker and a bookie as its roles say.
type Node struct {
	id        int32
	log       *zap.Logger
	logLevel  zap.AtomicLevel
	started   time.Time
	recentLog diagnose.RecentLog
	traffic   traffic.Meter
	listeners []kafkaListener
	health    *healthServer
	cluster   clusterLink
	security  security

	// healthy ends, with the cause, when a part fails for good.
	healthy context.Context
	fail    context.CancelCauseFunc

	// steps undo what has been started, and are run last to first.
	steps []func(context.Context) error
	stop  func() error
}

func newNode(log *zap.Logger) *Node {
	n := &Node{started: time.Now()}
	n.log = n.recentLog.Tap(cmp.Or(log, zap.NewNop()))
	n.healthy, n.fail = context.WithCancelCause(context.Background())
	n.stop = sync.OnceValue(n.runStopSteps)
	return n
}

// Start starts a node, and returns once it serves. The context bounds only
// that. An error is one line that names the cause and the cure.
func Start(ctx context.Context, cfg config.Config, options Options) (*Node, error) {
	if err := cfg.Check(); err != nil {
		return nil, err
	}
	n := newNode(options.Log)
	n.logLevel = cmp.Or(options.LogLevel, zap.NewAtomicLevel())
	if options.BookieFS == nil {
		options.BookieFS = disk.OS()
	}
	options.Audit = cmp.Or(options.Audit, n.log.Named("audit"))
	p, err := n.start(ctx, &cfg, &options)
	if err != nil {
		n.fail(err)
		_ = n.stop() // The first cause says more.
		return nil, err
	}
	n.id = p.session.Node
	n.warnOfExposure(p)
	n.health.enter(serving)

	var bound, advertised []string
	for _, l := range n.listeners {
		bound = append(bound, l.name+"://"+l.sockets[0].Addr().String())
		advertised = append(advertised, l.name+"://"+l.advertised.String())
	}
	fields := []zap.Field{zap.Strings("kafka", bound)}
	if !slices.Equal(bound, advertised) {
		fields = append(fields, zap.Strings("advertised", advertised))
	}
	if p.dir != nil {
		fields = append(fields, zap.String("data", cfg.DataDir))
	}
	n.log.Info("ready", append(fields, zap.String("http", n.HTTPAddr()), zap.String("peers", n.ClusterAddr()), zap.Int32("node", n.id),
		zap.String("cluster", p.meta.View().ClusterID()),
		zap.Duration("took", time.Since(n.started).Round(time.Millisecond)))...)
	return n, nil
}

// KafkaAddr returns the address that the first Kafka listener is bound to.
func (n *Node) KafkaAddr() string { return n.listeners[0].sockets[0].Addr().String() }

// ClusterAddr returns the address that the cluster port is bound to.
func (n *Node) ClusterAddr() string { return n.cluster.port.Addr().String() }

// HTTPAddr returns the address that the health routes are bound to.
func (n *Node) HTTPAddr() string { return n.health.addr }

// Done returns a channel that is closed when a part has failed for good. The
// node must then be stopped: only a new start can tell what reached the disk.
func (n *Node) Done() <-chan struct{} { return n.healthy.Done() }

// Err returns the failure that closed Done, or nil.
func (n *Node) Err() error { return context.Cause(n.healthy) }

// Stop answers the requests under way, closes the open ledgers and releases
// the ports and the data directory. It may be called more than once.
func (n *Node) Stop() error { return n.stop() }

func (n *Node) onStop(what string, step func(context.Context) error) {
	n.steps = append(n.steps, func(ctx context.Context) error {
		if err := step(ctx); err != nil {
			return fmt.Errorf("stopping %s: %w", what, err)
		}
		return nil
	})
}

// runUntilStop runs task on a goroutine that a stop ends and waits for.
func (n *Node) runUntilStop(what string, task func(context.Context)) {
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { task(ctx) })
	n.onStop(what, func(context.Context) error {
		stop()
		running.Wait()
		return nil
	})
}

func (n *Node) runStopSteps() error {
	if n.health != nil {
		n.health.enter(stopping)
	}
	var errs []error
	for _, step := range slices.Backward(n.steps) {
		timeout := stopStepTimeout
		if n.Err() != nil {
			timeout = failedStepTimeout
		}
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		errs = append(errs, step(ctx))
		cancel()
	}
	return errors.Join(errs...)
}
