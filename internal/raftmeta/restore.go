package raftmeta

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta/internal/peerpb"
	"github.com/quiremq/quire/internal/rpc"
)

// RestoreConfig describes a meta node that is not running.
type RestoreConfig struct {
	// These four are as the node would open its store with.
	Dir         string
	Join        []string
	Served      Lineage
	ServedLevel uint32
	// Dialer has been told no cluster.
	Dialer *rpc.Dialer
	// From is a backup, or a directory such as Dir. Empty stands for the newest replica that can be found.
	From string
	// Generation, unless 0, has the plan fail with ErrRestored once that one has been begun, here or on a node in reach.
	Generation uint64
}

// ErrRestored says that the generation that was asked for, or a later one, is there already.
var ErrRestored = errors.New("the metadata has been restored already")

func (cfg RestoreConfig) doneIn(generation uint64) bool {
	return cfg.Generation != 0 && generation >= cfg.Generation
}

// RestorePlan is a restore that has yet to change anything.
type RestorePlan struct {
	// View is what would be restored, and Source where that is from.
	View   *View
	Source string
	// TakenAt is set for a backup.
	TakenAt time.Time
	// Newer, if set, is where a replica with more than the source was found.
	Newer string
	// Silent are the nodes whose replicas were not found.
	Silent []*metapb.Node
	// Incomplete says that records may have been acknowledged under commands that the source lacks.
	Incomplete bool
	// Unreadable says why the node's own replica was left out, if it was.
	Unreadable error
	// Generation is the one that would begin.
	Generation uint64

	dir   string
	state *state
}

// PlanRestore asks every node that it can find what it has, and works out a
// generation of which this node is at first the only voter.
func PlanRestore(ctx context.Context, cfg RestoreConfig) (*RestorePlan, error) {
	if cfg.doneIn(cfg.Served.Generation()) {
		return nil, ErrRestored
	}
	plan, q := &RestorePlan{dir: cfg.Dir}, &inquiry{dialer: cfg.Dialer, asked: map[string]bool{}}
	for _, dir := range [...]string{cfg.Dir, successorOf(cfg.Dir)} {
		if exists, err := hasLog(dir); err != nil {
			return nil, err
		} else if !exists {
			continue
		}
		if own, err := witnessIn(dir); err != nil {
			plan.Unreadable = err
		} else {
			own.stopped, own.unused = true, dir != cfg.Dir
			q.witnesses = append(q.witnesses, own)
		}
	}
	if err := q.ask(ctx, cfg.Join); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(q.clusters(), func(cluster string) bool {
		return cmp.Or(cfg.Served.Cluster, cluster) == cluster && cfg.doneIn(q.generation(cluster))
	}) {
		return nil, ErrRestored
	}
	var err error
	if cfg.From == "" {
		err = plan.takeNewest(ctx, q, cfg.Served.Cluster)
	} else {
		err = plan.takeGiven(ctx, q, cfg.From)
	}
	if err != nil {
		return nil, err
	}
	// A backup may date from before a finalize, but what has been stored since is still there.
	plan.state.raiseLevel(max(cfg.ServedLevel, q.level(plan.state.ClusterID())))
	if err := checkLevel(plan.state.cluster); err != nil {
		return nil, fmt.Errorf("on another node, %w", err)
	}
	plan.View = plan.state.freeze()
	plan.Generation = 1 + max(q.generation(plan.View.ClusterID()), cfg.Served.Generation(), plan.View.Lineage().Generation())
	plan.countHeads(q)
	return plan, plan.check(q, cfg)
}

func (p *RestorePlan) check(q *inquiry, cfg RestoreConfig) error {
	cluster := p.View.ClusterID()
	w, hasQuorum := q.withQuorum(cluster, cfg.From == "")
	switch {
	case cluster == "":
		return fmt.Errorf("%s holds no metadata", p.Source)
	case cfg.Served.Cluster != "" && cfg.Served.Cluster != cluster:
		return fmt.Errorf("%s is of cluster %s, and this data directory of cluster %s: restore on one of that cluster's nodes, or into an empty directory",
			p.Source, cluster, cfg.Served.Cluster)
	case hasQuorum:
		return fmt.Errorf("most voters are there, as %s shows, so the metadata needs no restore: start this node, without its raft directory if that is damaged. "+
			"To go back to a backup all the same, stop the other meta nodes first", w.place)
	case cfg.From == "" && !slices.ContainsFunc(p.Silent, (*metapb.Node).GetMeta):
		// Nothing would show that the replica is a copy from earlier days.
		return fmt.Errorf("no meta node is missing, so the metadata needs no restore: if %s is an old copy, give it with --from", p.Source)
	case p.Generation > maxGeneration:
		return fmt.Errorf("the cluster has been restored %d times, which is the limit", maxGeneration)
	}
	return nil
}

// takeNewest repeats, as the nodes that a replica names may have newer ones.
func (p *RestorePlan) takeNewest(ctx context.Context, q *inquiry, cluster string) error {
	if found := q.clusters(); cluster == "" && len(found) > 1 {
		return fmt.Errorf("--join leads to the clusters %q: correct it", found)
	} else if cluster == "" && len(found) == 1 {
		cluster = found[0]
	}
	for {
		newest, ok := q.newest(cluster)
		if !ok {
			return cmp.Or(p.Unreadable, errors.New("no replica of the metadata was found: start the nodes that are left and name them in --join, or give a backup with --from"))
		}
		if newest.place == p.Source {
			break
		}
		s, err := newest.export(ctx)
		if err != nil {
			return fmt.Errorf("the newest replica, at %s, cannot be read (%w): stop that node or move its raft directory away, or give a backup with --from", newest.place, err)
		}
		p.state, p.Source = s, newest.place
		if err := q.askNodesOf(ctx, s); err != nil {
			return err
		}
	}
	for _, w := range q.witnesses {
		if l, taken := w.lineage(), p.state.Lineage(); !w.unused && l.Cluster == cluster && l.Generation() == taken.Generation() && l != taken {
			return fmt.Errorf("%s and %s come from two different restores: choose one, and give a backup of it with --from", w.place, p.Source)
		}
	}
	return nil
}

func (p *RestorePlan) takeGiven(ctx context.Context, q *inquiry, from string) error {
	p.Source, p.Incomplete = from, true
	if err := p.read(ctx, from); err != nil {
		return err
	}
	if err := q.askNodesOf(ctx, p.state); err != nil {
		return err
	}
	if newest, ok := q.newest(p.state.ClusterID()); ok {
		// A log also has entries that are no commands, so only the states can be compared.
		if s, err := newest.export(ctx); err == nil && s.index > p.state.index {
			p.Newer = newest.place
		}
	}
	return nil
}

func (p *RestorePlan) read(ctx context.Context, from string) error {
	if isReplica, _ := hasLog(from); isReplica {
		given, err := witnessIn(from)
		if err == nil {
			p.state, err = given.export(ctx)
		}
		return err
	}
	file, err := os.Open(from)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // It was only read.
	var takenAtMs int64
	if p.state, takenAtMs, err = readDatedSnapshot(file, from); takenAtMs != 0 {
		p.TakenAt = time.UnixMilli(takenAtMs)
	}
	return err
}

// countHeads finds whether the state has every command that a record depends on. A broker acts on
// a command only once its own replica has it, so it does if all brokers' replicas were compared.
func (p *RestorePlan) countHeads(q *inquiry) {
	if earlier := p.View.Restore(); earlier.GetKeeping() && earlier.Incomplete {
		p.Incomplete = true
	}
	for node := range p.View.Nodes() {
		heard := q.heard(node.RaftId, true)
		// One that had no disk, and was known to be gone, would have come back under another id.
		if gone := node.Down && node.Bookie == 0 && !node.Meta; !heard && !gone {
			p.Silent = append(p.Silent, node)
			p.Incomplete = p.Incomplete || node.Broker || node.Bookie != 0
		}
	}
}

// Commit has the node's next Open begin the generation. The other nodes join that when they hear of it.
func (p *RestorePlan) Commit() error {
	restore := &metapb.Restore{Origin: newOrigin(p.Generation), AtMs: time.Now().UnixMilli(), Incomplete: p.Incomplete}
	p.state.beginGeneration(restore)
	return writeSuccessor(p.dir, &peerpb.Membership{Cluster: p.View.ClusterID(), Origin: restore.Origin}, p.state.freeze())
}
