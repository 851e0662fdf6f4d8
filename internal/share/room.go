package share

import (
	"fmt"

	"github.com/quiremq/quire/internal/fair"
	"github.com/quiremq/quire/internal/ledger"
)

// partitionsForEachDispatcher sizes the sessions: many members may name a partition that one dispatcher serves.
const partitionsForEachDispatcher = 64

var errNoDispatcher = fmt.Errorf("%w: share groups read as many partitions here as --memory allows", ledger.ErrBusy)

// room is what share groups may take of this broker, by namespace.
type room struct {
	sessions, sessionPartitions, dispatchers *fair.Pool
}

func newRoom(cfg *Config) room {
	partitions := int64(maxSessionPartitions)
	if cfg.Dispatchers > 0 {
		partitions = min(partitions, partitionsForEachDispatcher*cfg.Dispatchers)
	}
	return room{
		sessions:          fair.NewPool(int64(cfg.Settings.Values().ShareSessions)),
		sessionPartitions: fair.NewPool(partitions),
		dispatchers:       fair.NewPool(cfg.Dispatchers),
	}
}
