package protocol

import (
	"bytes"
	"testing"
	"time"
)

func (c *client) produceWithin(id int32, timeout time.Duration, records []byte) {
	req := produce(records)
	req.Acks, req.TimeoutMillis = acksWithDeadline, int32(timeout.Milliseconds())
	c.send(id, req)
}

func TestEachRequestIsAnsweredAtItsOwnDeadline(t *testing.T) {
	run(t, Config{}, func(t *testing.T, f *fixture) {
		c := f.dial()
		// Each request that is done in time leaves the timer set for another deadline than the next one's.
		for _, pair := range [][2]time.Duration{{time.Minute, time.Second}, {time.Second, time.Minute}, {time.Second, 0}} {
			c.produceWithin(1, pair[0], nil)
			finishAll(f.takeStarted(1))
			c.receive(1)

			began := time.Now()
			c.produceWithin(2, pair[1], nil)
			stuck := f.takeStarted(1)
			if c.receive(2); time.Since(began) != pair[1] {
				t.Errorf("with time-outs of %v, the second was answered after %v", pair, time.Since(began))
			}
			finishAll(stuck)
			if c.expectSilence(); stuck[0].taken.Load() != 1 {
				t.Errorf("the reply was taken %d times", stuck[0].taken.Load())
			}
		}
	})
}

func TestOverdueWorkKeepsItsFrameAndBudgetButDelaysNoOrdinaryRequest(t *testing.T) {
	for name, size := range frameSizes {
		t.Run(name, func(t *testing.T) {
			run(t, tinyBudget, func(t *testing.T, f *fixture) {
				c, other, records := f.dial(), f.dial(), bytes.Repeat([]byte{7}, size)
				c.produceWithin(1, time.Second, records)
				overdue := f.takeStarted(1)
				c.receive(1)
				c.expectServed()

				other.send(1, produce(make([]byte, size)))
				f.takeStarted(0)
				if !bytes.Equal(overdue[0].records(), records) {
					t.Error("the frame was reused")
				}
				finishAll(overdue)
				finishAll(f.takeStarted(1))
				other.receive(1)
			})
		})
	}
}

func TestOverdueWorkCountsAsInFlight(t *testing.T) {
	run(t, Config{}, func(t *testing.T, f *fixture) {
		c := f.dial()
		for id := range int32(maxInFlight + 1) {
			c.produceWithin(id, time.Second, nil)
		}
		overdue := f.takeStarted(maxInFlight)
		for id := range int32(maxInFlight) {
			c.receive(id)
		}
		f.takeStarted(0)
		finishAll(overdue)
		finishAll(f.takeStarted(1))
		c.receive(maxInFlight)
	})
}
