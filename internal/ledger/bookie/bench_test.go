package bookie

import (
	"fmt"
	"testing"

	"github.com/quiremq/quire/internal/disk"
	"github.com/quiremq/quire/internal/entry"
)

// pump keeps a window of adds in flight, spread over some ledgers.
type pump struct {
	*rig
	add      entry.Add
	ledgers  int
	sent     int
	inFlight int
	done     outcome
}

func newPump(tb testing.TB, size, ledgers, window int) *pump {
	r := newRig(tb, disk.OS(), tb.TempDir())
	r.open()
	return &pump{rig: r, add: r.request(1, 0, size), ledgers: ledgers, done: make(outcome, window)}
}

func (p *pump) send(count int) {
	for range count {
		if p.inFlight == cap(p.done) {
			p.await()
		}
		e, id := &p.add.Entry, int64(p.sent/p.ledgers)
		e.Ledger, e.ID, e.First, e.End = uint64(1+p.sent%p.ledgers), id, id, id+1
		if err := p.Add(p.add, p.done); err != nil {
			p.t.Fatal(err)
		}
		p.sent++
		p.inFlight++
	}
	for p.inFlight > 0 {
		p.await()
	}
}

func (p *pump) await() {
	if err := <-p.done; err != nil {
		p.t.Fatal(err)
	}
	p.inFlight--
}

func TestAddsInBulkAllocateLessThanOnceEach(t *testing.T) {
	const count = 5000
	p := newPump(t, 100, 100, count)
	if each := testing.AllocsPerRun(3, func() { p.send(count) }) / count; each > 0.5 {
		t.Fatalf("%.2f allocations an add", each)
	}
}

func BenchmarkAdd(b *testing.B) {
	for _, c := range []struct{ size, ledgers, window int }{
		{100, 1, 1}, {100, 100_000, 20_000}, {16 * kib, 16, 1024}, {mib, 16, 16},
	} {
		b.Run(fmt.Sprintf("bytes=%d/ledgers=%d/window=%d", c.size, c.ledgers, c.window), func(b *testing.B) {
			p := newPump(b, c.size, c.ledgers, c.window)
			b.SetBytes(int64(c.size))
			b.ReportAllocs()
			b.ResetTimer()
			p.send(b.N)
			b.StopTimer()
		})
	}
}

// BenchmarkDisk is the ceiling for BenchmarkAdd: bare synced writes into allocated space.
func BenchmarkDisk(b *testing.B) {
	const size = 4 * mib
	file, err := disk.OS().Open(b.TempDir()+"/file", disk.Create|disk.Direct)
	if err != nil {
		b.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	_ = file.Allocate(int64(b.N) * size) // Optional, as in the log.
	block, memory := disk.AlignedBuffer(size)
	defer memory.Release()
	copy(block, payloadOf(1, 1, size))
	b.SetBytes(size)
	b.ResetTimer()
	for i := range int64(b.N) {
		if _, err = file.WriteAt(block, i*size); err == nil {
			err = file.Sync()
		}
		if err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkOpenEmpty(b *testing.B) {
	for range b.N {
		r := newRig(b, disk.OS(), b.TempDir())
		r.open()
		b.StopTimer()
		r.must(r.Close())
		b.StartTimer()
	}
}

func BenchmarkRead(b *testing.B) {
	for _, c := range []struct{ size, ledgers int }{{100, 1}, {16 * kib, 16}, {mib, 4}} {
		b.Run(fmt.Sprintf("bytes=%d/ledgers=%d", c.size, c.ledgers), func(b *testing.B) {
			perLedger := 4 * mib / c.size
			p := newPump(b, c.size, c.ledgers, 64)
			p.send(perLedger * c.ledgers)
			b.SetBytes(mib)
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				entries, err := p.Read(b.Context(), entry.Read{
					Target: p.target(), Ledger: uint64(1 + i%c.ledgers), Seek: entry.ByPosition, Key: int64(i % (perLedger / 2)), Last: maxID, MaxBytes: mib,
				})
				if err != nil || len(entries) != mib/c.size {
					b.Fatal(len(entries), err)
				}
				entry.Release(entries)
			}
		})
	}
}
