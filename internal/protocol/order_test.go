package protocol

import (
	"bytes"
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestPipelinedRequestsStartInOrderAndAreAnsweredInOrderTogether(t *testing.T) {
	run(t, Config{}, func(t *testing.T, f *fixture) {
		c := f.dial()
		for id := range int32(50) {
			c.send(id, produce([]byte{byte(id)}))
		}
		started := f.takeStarted(50)
		for i, w := range slices.Backward(started) {
			c.expectSilence()
			if w.records()[0] != byte(i) {
				t.Fatalf("request %d started in place %d", w.records()[0], i)
			}
			w.finish()
		}
		for id := range int32(50) {
			c.receive(id)
		}
		if n := f.writes.Load(); n != 1 {
			t.Errorf("replies that were ready together took %d writes", n)
		}
	})
}

func TestReadyReplyDoesNotWaitForLaterOnes(t *testing.T) {
	run(t, Config{}, func(t *testing.T, f *fixture) {
		c := f.dial()
		c.send(0, produce(nil))
		c.send(1, produce(nil))
		for id, w := range f.takeStarted(2) {
			w.finish()
			c.receive(int32(id))
		}
	})
}

func TestOrdinaryRequestRunsAloneOnItsConnection(t *testing.T) {
	run(t, Config{}, func(t *testing.T, f *fixture) {
		c := f.dial()
		c.outbox <- slices.Concat(encode(1, produce(nil)), encode(2, fetch(time.Minute)), encode(3, produce(make([]byte, 40<<10))))
		first := f.takeStarted(1)
		if len(f.calls) > 0 {
			t.Fatal("the fetch started before the produce was answered")
		}
		finishAll(first)
		c.receive(1)
		time.Sleep(time.Minute - time.Second)
		f.takeStarted(0)
		c.receive(2)
		finishAll(f.takeStarted(1))
		c.receive(3)
	})
}

func TestEmptyReplySendsNothingAndHangupFollowsEarlierReplies(t *testing.T) {
	run(t, Config{}, func(t *testing.T, f *fixture) {
		c := f.dial()
		for id := range int32(4) {
			c.send(id, produce(nil))
		}
		started := f.takeStarted(4)
		started[0].reply = func() Reply { return Reply{} }
		started[2].reply = func() Reply { return Reply{Hangup: true} }
		finishAll(started)
		c.receive(1)
		c.expectClosed()
		if n := started[3].taken.Load(); n != 1 {
			t.Errorf("the abandoned reply was taken %d times", n)
		}
	})
}

func TestRequestsInFlightAreBounded(t *testing.T) {
	run(t, Config{}, func(t *testing.T, f *fixture) {
		c := f.dial()
		go c.discardReplies()
		for id := range int32(maxInFlight + 10) {
			c.send(id, produce(nil))
		}
		finishAll(f.takeStarted(maxInFlight))
		finishAll(f.takeStarted(10))
	})
}

func TestClientThatDoesNotReadIsNotReadAndThenDropped(t *testing.T) {
	run(t, Config{}, func(t *testing.T, f *fixture) {
		c := f.dial()
		var released atomic.Int32
		for id := range int32(2) { // one blocks in the write, and one waits behind it
			c.send(id, produce(nil))
			w := f.takeStarted(1)[0]
			w.reply = func() Reply {
				return Reply{Segments: [][]byte{make([]byte, maxUnsentBytes)}, Release: func() { released.Add(1) }}
			}
			w.finish()
			synctest.Wait()
		}
		c.send(2, produce(nil))
		f.takeStarted(0)
		time.Sleep(writeTimeout + time.Second)
		c.expectClosed()
		if f.takeStarted(0); released.Load() != 2 {
			t.Errorf("%d of 2 replies were released", released.Load())
		}
	})
}

func TestSegmentsAreFramedAndReleasedOnceWritten(t *testing.T) {
	run(t, Config{}, func(t *testing.T, f *fixture) {
		c := f.dial()
		var released atomic.Int32
		for id := range int32(3) {
			c.send(id, produce(nil))
		}
		started := f.takeStarted(3)
		started[1].reply = func() Reply {
			return Reply{Segments: [][]byte{[]byte("one "), []byte("two")}, Release: func() { released.Add(1) }}
		}
		slices.Reverse(started)
		finishAll(started)
		first := c.receive(0)
		if synctest.Wait(); released.Load() != 0 {
			t.Error("released before it was written")
		}
		if got := c.receive(1); string(got) != "\x00one two" {
			t.Errorf("got %q", got)
		}
		last := c.receive(2)
		if synctest.Wait(); released.Load() != 1 || !bytes.Equal(first, last) {
			t.Errorf("released %d times, between replies %x and %x", released.Load(), first, last)
		}
	})
}

func TestParkedRequestWakesWhenItsClientGoes(t *testing.T) {
	for name, behind := range map[string][]byte{"alone": nil, "with a request behind it": encode(2, metadata(1, 500))} {
		t.Run(name, func(t *testing.T) {
			run(t, Config{}, func(t *testing.T, f *fixture) {
				c := f.dial()
				c.outbox <- append(encode(1, fetch(time.Hour)), behind...)
				time.Sleep(30 * time.Minute) // a parked connection is not idle
				if f.woken.Load() != 0 {
					t.Fatal("woken for no reason")
				}
				_ = c.conn.Close()
				if synctest.Wait(); f.woken.Load() != 1 {
					t.Fatal("still parked")
				}
			})
		})
	}
}

func TestPipelinedRequestOutlivesItsClient(t *testing.T) {
	run(t, Config{}, func(t *testing.T, f *fixture) {
		c := f.dial()
		c.send(1, produce([]byte("kept")))
		w := f.takeStarted(1)[0]
		_ = c.conn.Close()
		if synctest.Wait(); w.ctx.Err() != nil || string(w.records()) != "kept" {
			t.Errorf("context %v, records %q", w.ctx.Err(), w.records())
		}
		w.finish()
		if synctest.Wait(); w.taken.Load() != 1 {
			t.Errorf("the reply was taken %d times", w.taken.Load())
		}
	})
}

func TestPanicClosesOnlyItsConnection(t *testing.T) {
	log, panics := panicLog()
	run(t, Config{Log: log, BudgetBytes: 8}, func(t *testing.T, f *fixture) {
		Handle(f.mux, 0, 0, func(context.Context, *Call, *kmsg.HeartbeatRequest) *kmsg.HeartbeatResponse { panic("serving") })
		Handle(f.mux, 0, 0, func(context.Context, *Call, *kmsg.ListGroupsRequest) *kmsg.ListGroupsResponse { return nil })
		HandlePipelined(f.mux, 0, 0, func(context.Context, *Call, *kmsg.OffsetCommitRequest) Pending { panic("starting") })
		bystander := f.dial()
		for _, req := range []kmsg.Request{new(kmsg.HeartbeatRequest), new(kmsg.ListGroupsRequest), new(kmsg.OffsetCommitRequest)} {
			c := f.dial()
			c.send(1, req)
			c.expectClosed()
		}
		for _, reply := range []func() Reply{
			func() Reply { panic("replying") },
			func() Reply { return Reply{Release: func() { panic("releasing") }} },
		} {
			c := f.dial()
			c.send(1, produce(nil))
			w := f.takeStarted(1)[0]
			w.reply = reply
			w.finish()
			c.expectClosed()
		}
		bystander.send(1, produce(nil)) // needs the whole budget
		finishAll(f.takeStarted(1))
		bystander.receive(1)
	})
	if panics.Len() != 5 {
		t.Errorf("%d of 5 panics were logged", panics.Len())
	}
}
