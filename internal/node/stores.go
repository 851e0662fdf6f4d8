package node

import (
	"context"
	"fmt"
	"time"

	"github.com/quiremq/quire/internal/config"
	"github.com/quiremq/quire/internal/ledger/bookie"
	"github.com/quiremq/quire/internal/raftmeta"
)

const bookieCheckInterval = 500 * time.Millisecond

// openStores opens the node's replica of the metadata and, if it has the role, its bookie.
func (n *Node) openStores(ctx context.Context, p *parts, options *Options) (err error) {
	metaConfig := raftmeta.Config{InMemory: p.cfg.Diskless(), Peering: n.peering(p.cfg), Log: n.log.Named("meta"), Proposed: p.monitor.Proposed}
	if rejoin := options.rejoin; rejoin != nil && p.cfg.Diskless() {
		metaConfig.Peering.Served, metaConfig.Peering.Join = rejoin.By, append(metaConfig.Peering.Join, rejoin.Addresses...)
	}
	if !p.cfg.Diskless() {
		if p.dir, err = openDataDir(p.cfg, options.BookieFS); err != nil {
			return err
		}
		n.onStop("the data directory", func(context.Context) error { return p.dir.close() })
		metaConfig.Dir, metaConfig.Peering.Served, metaConfig.Peering.ServedLevel = p.dir.raftPath(), p.dir.identity.lineage(), p.dir.identity.Level
	}
	if p.meta, err = raftmeta.Open(ctx, metaConfig); err != nil {
		return fmt.Errorf("opening the metadata: %w", err)
	}
	n.onStop("the metadata store", func(context.Context) error { return p.meta.Close() })
	if p.dir != nil {
		err = p.dir.checkAgainst(p.meta.View())
	}
	if err != nil || !p.cfg.Has(config.Bookie) {
		return err
	}

	p.bookie, err = bookie.Open(bookie.Config{
		FS:           options.BookieFS,
		Dir:          p.dir.bookiePath(),
		Cluster:      p.meta.View().ClusterID(),
		Metadata:     func() bookie.MetadataView { return p.meta.View() },
		MaxDiskBytes: int64(p.cfg.MaxDiskBytes),
		MemoryBytes:  p.budget.bookie,
		Log:          n.log.Named("bookie"),
		Synced:       p.monitor.Synced,

		ScrubBytesPerSecond: func() int64 { return p.settings.Values().ScrubBytesPerSecond },
		ScrubInterval:       p.settings.Values().ScrubInterval,
	})
	if err != nil {
		return fmt.Errorf("opening the bookie: %w", err)
	}
	n.onStop("the bookie", func(context.Context) error { return p.bookie.Close() })
	return p.dir.checkAge(p.meta.View(), p.bookie)
}

// watch fails the node when a store fails, and tells the bookie of metadata changes.
func (n *Node) watch(p *parts) {
	n.runUntilStop("the metadata's watcher", func(ctx context.Context) {
		select {
		case <-p.meta.Done():
			n.fail(p.meta.Err())
		case <-ctx.Done():
		}
	})
	if p.bookie == nil {
		return
	}
	n.runUntilStop("the bookie's watcher", func(ctx context.Context) {
		ticker := time.NewTicker(bookieCheckInterval)
		defer ticker.Stop()
		for changed := p.meta.Changed(); ; {
			select {
			case <-changed:
				changed = p.meta.Changed()
				p.bookie.MetadataChanged()
			case <-ticker.C:
				// Where other bookies can take the writes, this one goes on serving reads, to repair too.
				if err := p.bookie.Err(); err != nil && len(p.meta.View().Bookies()) <= 1 {
					n.fail(fmt.Errorf("the bookie can no longer write (%w): check the disk, then start again", err))
					return
				}
			case <-ctx.Done():
				return
			}
		}
	})
}
