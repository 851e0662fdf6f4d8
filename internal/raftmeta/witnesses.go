package raftmeta

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"connectrpc.com/connect"
	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"

	"github.com/quiremq/quire/internal/raftmeta/internal/peerpb"
	"github.com/quiremq/quire/internal/rpc"
)

const (
	testimonyTimeout = 5 * time.Second
	concurrentAsks   = 64
)

// witness is a replica that a restore could begin from, or a disk that it must not fall behind.
type witness struct {
	*peerpb.Testimony
	// place is its address, or its directory.
	place string
	// stopped marks the restoring node's own, and unused a successor of that, which has never run.
	stopped, unused bool
	export          func(context.Context) (*state, error)
}

func (w witness) lineage() Lineage { return lineageOf(w.Greeting.Membership) }

func (w witness) served() Lineage { return Lineage{Cluster: w.ServedCluster, Origin: w.ServedOrigin} }

// compareLogs is Raft's order of logs, after that of generations. A restore that never ran comes last.
func compareLogs(a, b witness) int {
	switch {
	case a.unused && !b.unused:
		return -1
	case b.unused && !a.unused:
		return 1
	}
	return cmp.Or(cmp.Compare(a.lineage().Generation(), b.lineage().Generation()), cmp.Compare(a.LastTerm, b.LastTerm), cmp.Compare(a.LastIndex, b.LastIndex))
}

// witnessIn reads the directory of a server that is not running.
func witnessIn(dir string) (witness, error) {
	stored, err := openExistingStorage(dir, hclog.NewNullLogger())
	if err != nil {
		return witness{}, err
	}
	term, index, err := lastEntry(stored.log, stored.snapshots)
	s, replayErr := replayAll(stored.log, stored.snapshots)
	testimony := &peerpb.Testimony{Greeting: &peerpb.Greeting{Sender: string(stored.id), Membership: stored.membership}, LastTerm: term, LastIndex: index}
	if replayErr == nil {
		testimony.Level = s.Level()
	}
	return witness{
		Testimony: testimony,
		place:     dir,
		export:    func(context.Context) (*state, error) { return s, replayErr },
	}, errors.Join(err, stored.log.Close())
}

func witnessAt(ctx context.Context, dialer *rpc.Dialer, address string) (witness, error) {
	ctx, cancel := context.WithTimeout(ctx, testimonyTimeout)
	defer cancel()
	peer := peerAt(dialer, address)
	reply, err := peer.Testify(ctx, connect.NewRequest(&peerpb.TestifyRequest{}))
	if err != nil {
		return witness{}, err
	}
	return witness{Testimony: reply.Msg, place: address, export: func(ctx context.Context) (*state, error) {
		stream, err := peer.Export(ctx, connect.NewRequest(&peerpb.ExportRequest{}))
		if err != nil {
			return nil, err
		}
		defer func() { _ = stream.Close() }() // All has been read, or an error says more.
		return readSnapshot(&chunkReceiver{stream: stream})
	}}, nil
}

// inquiry finds the witnesses, and asks each address once.
type inquiry struct {
	dialer    *rpc.Dialer
	asked     map[string]bool
	witnesses []witness
}

// ask goes on to every address that a witness knows. It fails only where a node may be there, and cannot be heard.
func (q *inquiry) ask(ctx context.Context, addresses []string) error {
	for {
		for _, w := range q.witnesses {
			for _, known := range w.Greeting.Membership.GetServers() {
				addresses = append(addresses, known.Address)
			}
		}
		addresses = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(addresses))), func(a string) bool { return a == "" || q.asked[a] })
		if len(addresses) == 0 {
			return ctx.Err()
		}
		found := make([]witness, len(addresses))
		var asking errgroup.Group
		asking.SetLimit(concurrentAsks)
		for i, address := range addresses {
			q.asked[address] = true
			asking.Go(func() (err error) {
				if found[i], err = witnessAt(ctx, q.dialer, address); isMisfit(err) {
					return fmt.Errorf("%s cannot be asked what it has (%w): give this command the options that the node serves with", address, err)
				}
				return nil
			})
		}
		if err := asking.Wait(); err != nil {
			return err
		}
		q.witnesses = append(q.witnesses, slices.DeleteFunc(found, func(w witness) bool { return w.GetGreeting() == nil })...)
	}
}

// askNodesOf asks the nodes that a state names.
func (q *inquiry) askNodesOf(ctx context.Context, s *state) error {
	var addresses []string
	for node := range s.Nodes() {
		addresses = append(addresses, node.Address)
	}
	return q.ask(ctx, addresses)
}

// newest returns the replica of a cluster that has the most.
func (q *inquiry) newest(cluster string) (witness, bool) {
	replicas := slices.DeleteFunc(slices.Clone(q.witnesses), func(w witness) bool { return w.lineage().Cluster != cluster || w.LastIndex == 0 })
	if len(replicas) == 0 {
		return witness{}, false
	}
	return slices.MaxFunc(replicas, compareLogs), true
}

// heard reports whether a Raft server is among the witnesses.
func (q *inquiry) heard(server string, evenIfStopped bool) bool {
	return slices.ContainsFunc(q.witnesses, func(w witness) bool { return w.Greeting.Sender == server && (evenIfStopped || !w.stopped) })
}

// withQuorum returns a witness of a cluster that has a leader, or enough voters to elect one at any moment.
func (q *inquiry) withQuorum(cluster string, countStopped bool) (witness, bool) {
	for _, w := range q.witnesses {
		heard := slices.DeleteFunc(slices.Clone(w.Voters), func(voter string) bool { return !q.heard(voter, countStopped) })
		if w.lineage().Cluster == cluster && (w.Greeting.Leader != "" || len(heard) > len(w.Voters)/2) {
			return w, true
		}
	}
	return witness{}, false
}

// generation returns the highest that any witness has served in a cluster.
func (q *inquiry) generation(cluster string) (highest uint64) {
	for _, w := range q.witnesses {
		for _, l := range [...]Lineage{w.lineage(), w.served()} {
			if l.Cluster == cluster {
				highest = max(highest, l.Generation())
			}
		}
	}
	return highest
}

// level returns the highest that any witness has seen a cluster at.
func (q *inquiry) level(cluster string) (highest uint32) {
	for _, w := range q.witnesses {
		if cmp.Or(w.lineage().Cluster, w.ServedCluster) == cluster {
			highest = max(highest, w.Level)
		}
	}
	return highest
}

// clusters returns those that the witnesses have replicas of.
func (q *inquiry) clusters() []string {
	var all []string
	for _, w := range q.witnesses {
		if cluster := w.lineage().Cluster; cluster != "" && !slices.Contains(all, cluster) {
			all = append(all, cluster)
		}
	}
	return all
}
