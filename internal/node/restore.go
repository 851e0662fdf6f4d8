package node

import (
	"context"
	"errors"
	"slices"

	"github.com/quiremq/quire/internal/config"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// Restore has a meta node that is not running begin a new generation of the metadata at its
// next start, if agree returns nil. From is a backup, or empty for the newest replica that is left.
// For generation, see raftmeta.RestoreConfig.
func Restore(ctx context.Context, cfg config.Config, from string, generation uint64, agree func(*raftmeta.RestorePlan) error) (err error) {
	if !cfg.Has(config.Meta) {
		return errors.New("the metadata is restored on a node with the meta role: run this on one, or add meta to --roles")
	}
	dir, err := lockDataDir(&cfg)
	if err != nil {
		return err
	}
	n := newNode(nil)
	n.onStop("the data directory", func(context.Context) error { return dir.close() })
	defer func() { err = errors.Join(err, n.stop()) }()
	if err := dir.readIdentity(); err != nil {
		return err
	}
	if err := n.listenToCluster(&cfg); err != nil {
		return err
	}
	plan, err := raftmeta.PlanRestore(ctx, raftmeta.RestoreConfig{
		Dir: dir.raftPath(), Join: n.peering(&cfg).Join, Served: dir.identity.lineage(), ServedLevel: dir.identity.Level,
		Dialer: n.cluster.dialer, From: from, Generation: generation,
	})
	if err != nil {
		return err
	}
	plan.Silent = slices.DeleteFunc(plan.Silent, func(node *metapb.Node) bool { return dir.identity.Version != 0 && node.Id == dir.identity.Node })
	if err := agree(plan); err != nil {
		return err
	}
	return plan.Commit()
}
