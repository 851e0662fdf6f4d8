// Package quiretest starts a real Quire node inside a Go test.
//
//	broker := quiretest.Start(t)
//	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr()))
//
// The node is the one that "quire serve" runs, syncs included. It has free
// loopback ports and a temporary directory, and stops when the test ends. It
// sets no signal handler, memory limit or global logger, and reads no QUIRE_*
// variable, so parallel tests can each have their own.
package quiretest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"

	"github.com/quiremq/quire/internal/config"
	"github.com/quiremq/quire/internal/node"
)

// Option changes how a node starts.
type Option struct{ apply func(*config.Config) }

// Set gives a broker setting by its Kafka name, as "quire serve --set" does.
func Set(key, value string) Option {
	return Option{func(cfg *config.Config) { cfg.Set = append(cfg.Set, config.Setting{Key: key, Value: value}) }}
}

// MaxDiskBytes caps the space for records, as "quire serve --max-disk-bytes"
// does, so that a test can meet a full disk. The least is 32 MiB.
func MaxDiskBytes(bytes int64) Option {
	return Option{func(cfg *config.Config) { cfg.MaxDiskBytes = config.Size(bytes) }}
}

// Node is a running node.
type Node struct {
	tb             testing.TB
	cfg            config.Config
	addr, httpAddr string
	running        *node.Node
}

// Start returns a node that is ready for clients, or fails the test. The
// node's warnings and errors go to the test's log.
func Start(tb testing.TB, options ...Option) *Node {
	tb.Helper()
	return start(tb, nil, options)
}

// StartCluster returns that many nodes, which have formed one cluster. With
// three or more, topics have three copies unless they ask otherwise.
func StartCluster(tb testing.TB, size int, options ...Option) []*Node {
	tb.Helper()
	var nodes []*Node
	var join []config.Address
	for range size {
		n := start(tb, join, options)
		nodes, join = append(nodes, n), append(slices.Clip(join), n.cfg.ClusterListen)
	}
	// One by one, the last nodes would wait in vain for a quorum to hand over to.
	tb.Cleanup(func() {
		var stopping sync.WaitGroup
		for _, n := range nodes {
			stopping.Go(n.stop)
		}
		stopping.Wait()
	})
	return nodes
}

func start(tb testing.TB, join []config.Address, options []Option) *Node {
	tb.Helper()
	freePort := config.Address{Host: "127.0.0.1"}
	n := &Node{tb: tb, cfg: config.Config{
		DataDir:       tb.TempDir(),
		KafkaListen:   []config.Listener{{Address: freePort}},
		HTTPListen:    freePort,
		ClusterListen: freePort,
		NodeID:        new(config.NodeID(len(join) + 1)),
		Join:          join,
	}}
	for _, option := range options {
		option.apply(&n.cfg)
	}
	n.start()
	tb.Cleanup(n.stop)

	n.addr, n.httpAddr = n.running.KafkaAddr(), n.running.HTTPAddr()
	n.check(n.cfg.KafkaListen[0].UnmarshalText([]byte(n.addr)))
	n.check(n.cfg.HTTPListen.UnmarshalText([]byte(n.httpAddr)))
	n.check(n.cfg.ClusterListen.UnmarshalText([]byte(n.running.ClusterAddr())))
	return n
}

// Addr returns the HOST:PORT that Kafka clients connect to.
func (n *Node) Addr() string { return n.addr }

// HTTPAddr returns the HOST:PORT of the schema registry, the admin API, the metrics and the console.
func (n *Node) HTTPAddr() string { return n.httpAddr }

// Restart stops the node cleanly, and starts it again with the same data and
// ports. Call it on the test's goroutine.
func (n *Node) Restart() {
	n.tb.Helper()
	n.stop()
	n.start()
}

func (n *Node) start() {
	n.tb.Helper()
	level := zap.NewAtomicLevelAt(zap.WarnLevel)
	log := zaptest.NewLogger(n.tb, zaptest.Level(level)).Named("quire")
	running, err := node.Start(context.Background(), n.cfg, node.Options{Log: log, LogLevel: level})
	n.check(err)
	n.running = running
}

func (n *Node) stop() {
	n.tb.Helper()
	if n.running == nil {
		return // It has stopped already, or a restart failed.
	}
	stopErr := n.running.Stop()
	if err := errors.Join(n.running.Err(), stopErr); err != nil {
		n.tb.Errorf("quiretest: %v", err)
	}
	n.running = nil
}

func (n *Node) check(err error) {
	n.tb.Helper()
	if err != nil {
		n.tb.Fatalf("quiretest: %v", err)
	}
}
