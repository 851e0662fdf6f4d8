package bookie

import (
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quiremq/quire/internal/disk/simdisk"
	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/index"
)

// promises is what a bookie has told its clients about one ledger.
type promises struct {
	sent   int64
	acked  map[int64]bool
	fenced bool
}

// crashTest loads a bookie, and crashes its disk before a randomly chosen operation.
type crashTest struct {
	*rig
	random     *rand.Rand
	ledgers    map[uint64]*promises
	nextLedger uint64

	crashMu  sync.Mutex
	survivor *simdisk.Disk
}

// The seed fixes the load and the faults, but not how goroutines interleave.
// QUIRE_CRASH_RUNS asks for more runs.
func TestNoAcknowledgedEntryOrFenceIsLostInACrash(t *testing.T) {
	seed := seedFor(t)
	runs, err := strconv.ParseUint(os.Getenv("QUIRE_CRASH_RUNS"), 10, 64)
	if err != nil {
		runs = 3
	}
	for run := range runs {
		synctest.Test(t, func(t *testing.T) {
			c := crashTest{
				rig: newRig(t, simdisk.New(seed+run), testDir), random: rand.New(rand.NewPCG(seed+run, 1)),
				ledgers: map[uint64]*promises{},
			}
			defer func() {
				if t.Failed() {
					t.Logf("the run that failed is the first of QUIRE_SEED=%d", seed+run)
				}
			}()
			c.config.MaxDiskBytes = 40 * mib
			for range 20 {
				c.life()
			}
			c.open()
			c.verify()
			c.rebuild()
			c.verify()
			// If any count of what a file holds has drifted, that file stays.
			c.release(slices.Collect(maps.Keys(c.ledgers))...)
			pass(10 * time.Second)
			if files := c.files("log", ".log"); len(files) != 1 {
				t.Fatalf("with all ledgers gone the log is %v", files)
			}
		})
	}
}

func (c *crashTest) arm() {
	old, countdown, kill := c.disk, c.random.IntN(1<<(5+c.random.IntN(6))), c.random.IntN(4) == 0
	// Half the crashes are counted in rare operations, to land in cleaning and checkpoints.
	rareOnly := c.random.IntN(2) == 0
	if rareOnly {
		countdown /= 4
	}
	old.Intercept(func(op simdisk.Op) error {
		c.crashMu.Lock()
		defer c.crashMu.Unlock()
		if op.Kind == simdisk.Read || rareOnly && (isLog(op, simdisk.Write) || isLog(op, simdisk.Sync)) {
			return nil
		}
		if countdown--; countdown == -1 && kill {
			c.survivor = old.Kill()
		} else if countdown == -1 {
			c.survivor = old.Crash()
		}
		return nil
	})
}

func (c *crashTest) crashed() bool {
	c.crashMu.Lock()
	defer c.crashMu.Unlock()
	return c.survivor != nil
}

// life runs the bookie from one start to its crash.
func (c *crashTest) life() {
	if c.random.IntN(15) == 0 && c.nextLedger > 0 {
		c.must(index.Erase(c.disk, testDir+"/index"))
	}
	c.arm()
	if err := c.tryOpen(); err == nil {
		c.verify()
		for step := 0; step < 150 && !c.crashed(); step++ {
			c.step()
		}
		err = c.Close()
		c.tolerate(err)
	} else {
		c.tolerate(err)
	}
	if !c.crashed() {
		c.survivor = c.disk.Crash()
	}
	c.disk, c.survivor = c.survivor, nil
}

// tolerate fails the test unless the crash or a full disk explains an error.
func (c *crashTest) tolerate(err error) {
	c.t.Helper()
	if !errors.Is(err, simdisk.ErrCrashed) && !errors.Is(err, entry.ErrFull) {
		c.must(err)
	}
}

func (c *crashTest) step() {
	for len(c.ledgers) < 6 {
		c.nextLedger++
		c.ledgers[c.nextLedger] = &promises{acked: map[int64]bool{}}
	}
	ids := slices.Sorted(maps.Keys(c.ledgers))
	id := ids[c.random.IntN(len(ids))]
	switch roll := c.random.IntN(100); {
	case roll < 3:
		_, err := c.Fence(c.t.Context(), c.target(), id)
		c.tolerate(err)
		c.ledgers[id].fenced = c.ledgers[id].fenced || err == nil
	case roll < 10:
		delete(c.ledgers, id)
		c.release(id)
	case roll < 25:
		time.Sleep(time.Duration(c.random.IntN(1<<c.random.IntN(12))) * time.Millisecond)
	default:
		c.burst(ids)
	}
}

func (c *crashTest) burst(ids []uint64) {
	adds := make([]entry.Add, 1+c.random.IntN(8))
	outcomes := make([]outcome, len(adds))
	for i := range adds {
		ledger := ids[c.random.IntN(len(ids))]
		p := c.ledgers[ledger]
		id := p.sent
		if c.random.IntN(8) == 0 {
			id = c.random.Int64N(p.sent + 1)
		}
		p.sent = max(p.sent, id+1)
		adds[i] = c.request(ledger, id, 1<<((ledger*7+uint64(id)*5)%17))
		adds[i].Recovery = c.random.IntN(4) == 0
		outcomes[i] = c.start(adds[i])
	}
	for i, add := range adds {
		p, err := c.ledgers[add.Entry.Ledger], <-outcomes[i]
		switch {
		case err == nil && p.fenced && !add.Recovery:
			c.t.Fatalf("ledger %d took an add after its fence", add.Entry.Ledger)
		case err == nil:
			p.acked[add.Entry.ID] = true
		case add.Recovery || !errors.Is(err, entry.ErrFenced):
			c.tolerate(err)
		}
	}
}

func (c *crashTest) verify() {
	for ledger, p := range c.ledgers {
		for id := range p.sent + 1 {
			// A crash alone must never look like damage.
			if err := c.read(ledger, id); err != nil && (p.acked[id] || !errors.Is(err, entry.ErrNoSuchEntry)) {
				c.t.Fatalf("entry %d of ledger %d, acknowledged: %v: %v", id, ledger, p.acked[id], err)
			}
		}
		if p.fenced && c.CheckUnfenced(c.t.Context(), c.target(), ledger) == nil {
			c.t.Fatalf("ledger %d lost its fence", ledger)
		}
	}
}
