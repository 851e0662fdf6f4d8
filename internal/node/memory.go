package node

import (
	"cmp"
	"context"
	"math"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/quiremq/quire/internal/buffer"
	"github.com/quiremq/quire/internal/config"
	"github.com/quiremq/quire/internal/pace"
)

const (
	// More than these buys no throughput from one disk, so a large machine
	// alone does not raise the budgets. An explicit --memory does.
	maxDetectedMemory = 512 << 20
	maxExplicitMemory = 16 << 30
	// maxWholeMemory stands in where the machine's cannot be read.
	maxWholeMemory = 1 << 40

	// budgetShare is the part of memory that each budget takes. Together they
	// take about a third.
	budgetShare = 16

	// heapPercent leaves room for the binary, mapped files and socket buffers.
	heapPercent = 80

	trimInterval = 10 * time.Second
	// A process is idle if it allocates less than idleBytes in that interval.
	idleBytes = 1 << 20
)

// budgets are the most bytes that each kind of traffic may hold. They are
// separate, so that none can starve another that it waits for.
type budgets struct {
	requests, fetches, tailCache, bookie int64
	// recoded is for produced batches in their topics' compression.
	recoded int64
	// entries is for what other brokers send to our bookie.
	entries int64
	// bookieQueue is how far another bookie may fall behind before it is skipped.
	bookieQueue int64
	// compaction is for the map of keys, which exists only during a pass.
	compaction int64
	// objects is for what is read from the object store, and again for what is on its way there.
	objects int64

	// whole is all the memory. What clients may make the node keep is sized by it, and has no cap as the
	// budgets have: it buys no speed, but a large installation needs the room.
	whole int64
}

func (b budgets) connections() int    { return int(b.whole / (128 << 10)) }
func (b budgets) listing() int        { return int(b.whole / 128) }
func (b budgets) groups() int64       { return b.whole / 8 }
func (b budgets) members() int64      { return b.whole / 16 }
func (b budgets) transactions() int64 { return b.whole / 32 }
func (b budgets) schemas() int64      { return b.whole / 32 }
func (b budgets) records() int64      { return b.whole / 16 }
func (b budgets) producers() int64    { return b.whole / 16 }
func (b budgets) dispatchers() int64  { return b.whole / (128 << 10) }

func budgetsFor(explicit config.Size, machine int64) budgets {
	memory := min(machine, maxDetectedMemory)
	if explicit != 0 {
		memory = min(machine, int64(explicit), maxExplicitMemory)
	}
	share := max(memory, int64(config.MinMemory)) / budgetShare
	whole := max(min(cmp.Or(int64(explicit), machine), machine, maxWholeMemory), int64(config.MinMemory))
	return budgets{
		requests: share, fetches: min(2*share, whole/budgetShare), tailCache: share, bookie: share, entries: share, recoded: share / 2, bookieQueue: 4 * share, compaction: 4 * share,
		objects: min(4*share, whole/8), whole: whole,
	}
}

// heapLimit is where the collector starts to work harder. It has no cap of its
// own: a node with very many partitions needs the room, and would otherwise
// spend its time collecting. Large buffers lie outside the heap.
func heapLimit(explicit config.Size, machine, arena int64) int64 {
	if explicit != 0 {
		machine = min(machine, int64(explicit))
	}
	return max(machine/100*heapPercent-max(min(buffer.ArenaBytes, machine/4), arena), machine/4)
}

// limitHeap has the heap give way while the arena is larger than usual, as when clients leave their replies unread.
func limitHeap(ctx context.Context, explicit config.Size, machine int64) {
	for set := int64(0); ; {
		arena, changed := buffer.ArenaTaken()
		if limit := heapLimit(explicit, machine, arena); limit != set {
			debug.SetMemoryLimit(limit)
			set = limit
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// trimBuffers gives back the memory of large buffers once a load has passed.
func trimBuffers(ctx context.Context) {
	for tick := time.Tick(trimInterval); ; {
		select {
		case <-tick:
			buffer.Trim()
		case <-ctx.Done():
			return
		}
	}
}

// returnGarbage gives back the heap that a load has left behind. Go's collector would take minutes to.
func returnGarbage(ctx context.Context) {
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	for before, returned := uint64(0), uint64(0); pace.Sleep(ctx, trimInterval); before = allocated[0].Value.Uint64() {
		metrics.Read(allocated)
		if now := allocated[0].Value.Uint64(); now-before < idleBytes && now-returned > 8*idleBytes {
			runtime.GC() // Pools take two collections to empty.
			debug.FreeOSMemory()
			returned = now
		}
	}
}

// machineMemory returns the lower of the cgroup's limit and the machine's
// memory, or no limit if neither can be read.
func machineMemory() int64 {
	least := uint64(math.MaxInt64)
	for _, read := range []memlimit.Provider{memlimit.FromCgroup, memlimit.FromSystem} {
		if bytes, err := read(); err == nil && bytes > 0 {
			least = min(least, bytes)
		}
	}
	return int64(least)
}
