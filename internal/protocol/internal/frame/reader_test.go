package frame

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// link is a connection in a synctest bubble.
type link struct {
	client net.Conn
	reader *Reader
}

func newLink(t *testing.T, budget *Budget) link {
	client, server := net.Pipe()
	reader := NewReader(t.Context(), server, budget, func() {})
	t.Cleanup(func() { _, _ = client.Close(), server.Close() })
	return link{client, reader}
}

// send writes a frame's prefix, and then content in pieces with pauses between.
func (l link) send(claim int, content []byte, piece int, pause time.Duration) {
	_, err := l.client.Write(binary.BigEndian.AppendUint32(nil, uint32(claim)))
	for part := range slices.Chunk(content, piece) {
		if err != nil {
			return
		}
		_, err = l.client.Write(part)
		time.Sleep(pause)
	}
}

func (l link) sendWhole(content []byte) { l.send(len(content), content, len(content), 0) }

func (l link) read() (Frame, error) {
	size, err := l.reader.Next(time.Hour)
	if err != nil {
		return Frame{}, err
	}
	return l.reader.Read(size, true)
}

// discard reads in the background, and yields the outcome.
func (l link) discard() <-chan error {
	outcome := make(chan error, 1)
	go func() {
		f, err := l.read()
		f.Release()
		_ = l.client.Close()
		outcome <- err
	}()
	return outcome
}

func (l link) expect(t *testing.T, content []byte) {
	f, err := l.read()
	if err != nil || !bytes.Equal(f.Buffer.Bytes, content) {
		t.Errorf("a frame of %d bytes did not arrive intact: %v", len(content), err)
	}
	f.Release()
}

func noise(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(b)
	return b
}

func largeHeld(b *Budget) int {
	b.large.mu.Lock()
	defer b.large.mu.Unlock()
	held := b.large.pool.Held("") + b.large.pool.Held(unproven)
	if b.large.debtor != nil {
		held += b.large.debtor.held
	}
	return int(held)
}

func TestFramesOfEverySizeArriveIntactAtAnyPace(t *testing.T) {
	sizes := []int{1, idleSize - 4, idleSize, readAheadSize - 1, readAheadSize, readAheadSize + 1, directSize, 3*directSize + 1}
	for _, pause := range []time.Duration{0, loanTime / 3, 2 * loanTime} {
		synctest.Test(t, func(t *testing.T) {
			budget := NewBudget(64 << 20)
			for _, size := range sizes {
				l, content := newLink(t, budget), noise(size)
				var sender sync.WaitGroup
				sender.Go(func() { l.send(size, content, size/7+1, pause) })
				l.expect(t, content)
				sender.Wait()
				if l.reader.borrowed != nil || largeHeld(budget) != 0 {
					t.Errorf("after %d bytes, a buffer or budget is still held", size)
				}
			}
		})
	}
}

func TestFramesBackToBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stream []byte
		var frames [][]byte
		for size := 1; size < 3*readAheadSize; size += size/8 + 1 {
			frames = append(frames, noise(size), noise(10))
		}
		for _, content := range frames {
			stream = append(binary.BigEndian.AppendUint32(stream, uint32(len(content))), content...)
		}
		l := newLink(t, NewBudget(1))
		go func() { _, _ = l.client.Write(stream) }()
		for _, content := range frames {
			l.expect(t, content)
		}
	})
}

func TestBudgetFollowsTheBytesThatArrive(t *testing.T) {
	for _, tc := range []struct{ claim, sent, maxLoan int }{
		{100 << 20, readAheadSize - 1, 0},
		{100 << 20, 20 << 10, promptGrowth * 20 << 10},
		{100 << 20, 3 << 20, promptGrowth * 3 << 20},
		{1 << 20, 20 << 10, 1 << 20},
	} {
		synctest.Test(t, func(t *testing.T) {
			budget := NewBudget(256 << 20)
			l := newLink(t, budget)
			outcome := l.discard()
			l.send(tc.claim, make([]byte, tc.sent), tc.sent, 0)
			synctest.Wait()
			lent := largeHeld(budget)
			time.Sleep(2 * loanTime)
			if kept := largeHeld(budget); lent > tc.maxLoan || kept > 2*tc.sent {
				t.Errorf("%+v: %d bytes were lent, and %d kept", tc, lent, kept)
			}
			if err := <-outcome; !errors.Is(err, ErrStalled) || largeHeld(budget) != 0 {
				t.Errorf("%+v: ended with %v, holding %d bytes", tc, err, largeHeld(budget))
			}
		})
	}
}

func TestOrdinaryFramesAreReadInPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := NewBudget(256 << 20)
		l := newLink(t, budget)
		for _, size := range []int{directSize, 2 * directSize} { // the first earns the second
			content := noise(size)
			var reader sync.WaitGroup
			reader.Go(func() { l.expect(t, content) })
			l.send(size, content[:readAheadSize], size, 0)
			if synctest.Wait(); largeHeld(budget) != size {
				t.Errorf("a frame of %d bytes starts with room for %d", size, largeHeld(budget))
			}
			_, _ = l.client.Write(content[readAheadSize:])
			reader.Wait()
		}
	})
}

func TestGrowingFramesThatExceedTheBudgetAllComplete(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const budgetSize, size = 2 << 20, 3 << 20
		budget, content := NewBudget(budgetSize), noise(size)
		var all sync.WaitGroup
		for i := range 8 {
			l := newLink(t, budget)
			all.Go(func() { l.send(size, content, 256<<10, time.Duration(i)*10*time.Millisecond) })
			all.Go(func() { l.expect(t, content) })
		}
		all.Go(func() {
			for range 1000 {
				if held := largeHeld(budget); held > budgetSize+size {
					t.Errorf("%d bytes are held", held)
				}
				time.Sleep(5 * time.Millisecond)
			}
		})
		all.Wait()
	})
}

func TestTricklerIsDroppedOnceOthersWaitForItsBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := NewBudget(1 << 20)
		trickler, honest := newLink(t, budget), newLink(t, budget)
		outcome := trickler.discard()
		trickler.send(100<<20, make([]byte, 2<<20), 2<<20, 0)
		var sender sync.WaitGroup
		sender.Go(func() { trickler.send(0, make([]byte, 1000), 1, 100*time.Millisecond) })
		if time.Sleep(5 * time.Second); len(outcome) > 0 {
			t.Fatal("dropped while it was in nobody's way")
		}

		content, start := noise(2<<20), time.Now()
		go honest.sendWhole(content)
		honest.expect(t, content)
		if err := <-outcome; !errors.Is(err, ErrStalled) || time.Since(start) > paceInterval {
			t.Errorf("ended with %v after %v", err, time.Since(start))
		}
		sender.Wait()
	})
}
