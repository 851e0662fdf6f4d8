package node

import (
	"math"
	"syscall"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/settings"
)

// ownFiles are for the bookie's log, index and reads, Raft, the listeners and other nodes.
const ownFiles = 1024

// connectionLimits follows the settings, and lowers max.connections to fit.
func connectionLimits(current *settings.Broker, fit int) func() protocol.ConnectionLimits {
	return func() protocol.ConnectionLimits {
		v := current.Values()
		return protocol.ConnectionLimits{
			Total: min(v.MaxConnections, fit), PerSecond: v.MaxConnectionsPerSecond,
			PerAddress: v.MaxConnectionsPerIP, ByAddress: v.MaxConnectionsByIP,
		}
	}
}

// connectionsThatFit returns what the limit on open files allows. With more, clients
// could take the last descriptor, and a bookie that cannot open a file stops the node.
func (n *Node) connectionsThatFit() int {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		n.log.Warn("cannot read the limit on open files; only max.connections limits clients", zap.Error(err))
		return math.MaxInt
	}
	files := int(min(limit.Cur, math.MaxInt32))
	return max(files-min(files*3/4, ownFiles), 1)
}
