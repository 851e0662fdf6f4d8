package node

import (
	"context"
	"path/filepath"

	"github.com/quiremq/quire/internal/admin"
	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/kafkacompat"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/usage"
)

// noLogDir stands for the directory of a broker without a bookie, as Kafka's tools need a path.
const noLogDir = "/quire/no-bookie"

func (n *Node) openBytes(p *parts) usage.OpenBytes {
	return func(ctx context.Context, owner *metapb.Node) (map[uint64]int64, error) {
		if owner.Id == p.session.Node && p.ledgers != nil {
			return p.ledgers.OpenBytes(), nil
		}
		return admin.OpenBytes(ctx, n.cluster.dialer, owner)
	}
}

// logDir shows the node's bookie to Kafka's tools.
func (n *Node) logDir(p *parts) kafkacompat.LogDir {
	dir := kafkacompat.LogDir{Path: noLogDir, OpenBytes: n.openBytes(p)}
	if p.bookie == nil {
		return dir
	}
	dir.Path = p.dir.bookiePath()
	if absolute, err := filepath.Abs(dir.Path); err == nil {
		dir.Path = absolute
	}
	dir.Space = func() (total, usable int64, failed bool) {
		free := p.bookie.FreeBytes()
		return p.bookie.CapacityBytes(), free, free == entry.DiskFailed
	}
	return dir
}
