package kafkacompat

import (
	"sync"

	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/raftmeta"
)

// trial adds up the partitions that a request which only validates would create,
// so that it meets the namespace's limit where the real one would.
type trial struct {
	view      *raftmeta.View
	namespace string

	mu    sync.Mutex
	added int
}

func (b *Broker) newTrial(call *protocol.Call) *trial {
	return &trial{view: b.meta.View(), namespace: b.namespace(call)}
}

func (t *trial) add(partitions int32) *rejection {
	t.mu.Lock()
	defer t.mu.Unlock()
	err := t.view.CheckRoom(t.namespace, t.added+int(partitions))
	if err == nil {
		t.added += int(partitions)
	}
	return proposalRejection(err)
}
