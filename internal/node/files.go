package node

import (
	"math"
	"syscall"

	"go.uber.org/zap"
)

const (
	// ownFiles are for the bookie's log and index, Raft and the listeners.
	ownFiles = 512
	// A connection takes its socket, and a log file while it reads.
	filesPerConnection = 2
)

// connectionLimit lowers max.connections to what the limit on open files
// allows. Otherwise clients could take the last descriptor, and a bookie that
// cannot open a file stops the node.
func (n *Node) connectionLimit(setting int) int {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		n.log.Warn("cannot read the limit on open files; only max.connections limits clients", zap.Error(err))
		return setting
	}
	files := int(min(limit.Cur, math.MaxInt32))
	return min(setting, max((files-min(files/2, ownFiles))/filesPerConnection, 1))
}
