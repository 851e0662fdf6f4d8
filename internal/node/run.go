package node

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/config"
	"github.com/quiremq/quire/internal/control"
	"github.com/quiremq/quire/internal/raftmeta"
)

// leastProcs is how many goroutines may run at once on a small machine. One that
// waits for the disk keeps its place for a while, and the network must not wait for that.
const leastProcs = 8

// Run runs a node as the whole process until SIGTERM or SIGINT, or until it
// fails. It logs to standard output, which leaves standard error to the one
// line that says why the process ended.
func Run(cfg config.Config) error {
	ctx, restoreSignals := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer restoreSignals()
	context.AfterFunc(ctx, restoreSignals) // A second signal kills, which is safe at any moment.

	if os.Getenv("GOMEMLIMIT") == "" {
		go limitHeap(ctx, cfg.Memory, machineMemory())
	}
	if procs := runtime.GOMAXPROCS(0); os.Getenv("GOMAXPROCS") == "" && procs < leastProcs {
		runtime.GOMAXPROCS(min(4*procs, leastProcs))
	}
	go returnGarbage(ctx)
	log, level := cfg.Logger(os.Stdout)
	options := Options{Log: log, LogLevel: level, Audit: cfg.AuditLogger(os.Stdout)}
	for { // Each round is in a later generation than the last.
		err := runOnce(ctx, cfg, &options)
		if !errors.As(err, &options.rejoin) {
			return err
		}
		log.Warn("starting again, to join the restored metadata", zap.Error(err))
	}
}

func runOnce(ctx context.Context, cfg config.Config, options *Options) error {
	log := options.Log
	n, err := Start(ctx, cfg, *options)
	if err != nil {
		if ctx.Err() != nil && errors.Is(err, context.Canceled) {
			return nil
		}
		return err
	}
	options.formerID = new(n.id)

	select {
	case <-ctx.Done():
		log.Info("stopping")
	case <-n.Done():
		if errors.Is(n.Err(), control.ErrRemoved) {
			log.Info("stopping, because this node has been decommissioned")
			_ = n.Stop() // Nothing here is needed any more.
			return nil
		}
		if _, restored := errors.AsType[*raftmeta.SupersededError](n.Err()); !restored {
			log.Error("stopping after a failure", zap.Error(n.Err()))
		}
	}
	stopErr := n.Stop()
	if err := cmp.Or(n.Err(), stopErr); err != nil {
		return err
	}
	log.Info("stopped")
	return nil
}
