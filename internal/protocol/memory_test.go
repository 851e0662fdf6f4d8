package protocol

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// smallNode has 8 MiB for requests at work, and as much for unsent replies.
var smallNode = Config{MemoryBytes: 64 << 20}

// serveBulk answers ListGroups with what bulk returns.
func (f *fixture) serveBulk(bulk func() []byte) {
	HandleReply(f.mux, 0, 0, func(context.Context, *Call, *kmsg.ListGroupsRequest) Reply { return Reply{Segments: [][]byte{bulk()}} })
}

func (f *fixture) askForBulk(party string, clients int) (asking []*client) {
	for range clients {
		c := f.dial().logIn(party)
		c.send(2, &kmsg.ListGroupsRequest{})
		synctest.Wait()
		asking = append(asking, c)
	}
	return asking
}

func (f *fixture) expectNothingHeld() {
	synctest.Wait()
	for _, m := range []*memoryPool{f.server.work, f.server.unsent} {
		m.mu.Lock()
		if !m.shares.Fits("", m.shares.Most()) || len(m.holders)+len(m.shared)+len(m.waiters) > 0 {
			f.t.Errorf("still held: %v", m.holders)
		}
		m.mu.Unlock()
	}
}

func TestUnreadRepliesCloseTheOldestOfTheLargestParty(t *testing.T) {
	runWithLogins(t, smallNode, nil, func(_ *testing.T, f *fixture) {
		f.serveBulk(func() []byte { return make([]byte, 1<<20) })
		slow, deaf := f.askForBulk("neighbour", 1), f.askForBulk("greedy", 12)
		late := f.askForBulk("neighbour", 1)
		for _, c := range deaf[:5] {
			c.expectClosed()
		}
		for _, c := range append(deaf[5:], slow[0], late[0]) {
			c.receive(2)
		}
		f.expectNothingHeld()
	})
}

func TestBatchThatManyAreSentCountsOnce(t *testing.T) {
	runWithLogins(t, smallNode, nil, func(_ *testing.T, f *fixture) {
		batch := make([]byte, 1<<20)
		f.serveBulk(func() []byte { return batch })
		for _, c := range f.askForBulk("a", 50) {
			c.receive(2)
		}
		f.expectNothingHeld()
	})
}

// heavyFetch takes just over 3 MiB while it is parked.
func heavyFetch(wait time.Duration) *kmsg.FetchRequest {
	req := fetch(wait)
	req.Version = 12
	req.ForgottenTopics = slices.Repeat([]kmsg.FetchRequestForgottenTopic{{Topic: strings.Repeat("t", 24<<10)}}, 64)
	return req
}

func (f *fixture) park(party string, wait time.Duration) *client {
	c := f.dial().logIn(party)
	c.send(2, heavyFetch(wait))
	synctest.Wait()
	return c
}

func TestRequestsWaitForTheMemoryOfThoseThatEndSoon(t *testing.T) {
	runWithLogins(t, smallNode, nil, func(t *testing.T, f *fixture) {
		var clients []*client
		for range 6 {
			clients = append(clients, f.park("a", workGrace/2))
		}
		if len(f.calls) != 2 {
			t.Errorf("%d are served at once", len(f.calls))
		}
		for _, c := range clients {
			c.receive(2)
		}
		f.expectNothingHeld()
	})
}

func TestParkedRequestsMakeWayWithinTheLargestParty(t *testing.T) {
	runWithLogins(t, smallNode, nil, func(t *testing.T, f *fixture) {
		neighbour, oldest := f.park("neighbour", time.Minute), f.park("greedy", time.Hour)
		began, next := time.Now(), f.park("greedy", 0)
		if next.receive(2); time.Since(began) != workGrace {
			t.Errorf("it waited for %v", time.Since(began))
		}
		oldest.expectClosed()
		neighbour.receive(2)
		f.expectNothingHeld()
	})
}

func TestRequestThatGetsNoMemoryIsRefusedInTime(t *testing.T) {
	config := smallNode
	config.Prepare = func(*Call, kmsg.Request) int { return 1 << 30 }
	runWithLogins(t, config, nil, func(_ *testing.T, f *fixture) {
		f.serveBulk(func() []byte {
			time.Sleep(2 * workPatience)
			return []byte{0}
		})
		refused := f.askForBulk("a", 2)[1]
		time.Sleep(workPatience - time.Second)
		refused.expectSilence()
		time.Sleep(time.Second)
		refused.expectClosed()
		time.Sleep(workPatience)
		f.expectNothingHeld()
	})
}

func TestStalledFramesOfOnePartyDelayNoOther(t *testing.T) {
	runWithLogins(t, Config{BudgetBytes: 32 << 20}, nil, func(t *testing.T, f *fixture) {
		for range 100 {
			f.dial().logIn("greedy").outbox <- encode(2, produce(make([]byte, 2<<20)))[:3<<19]
		}
		synctest.Wait()
		c := f.dial().logIn("neighbour")
		c.send(2, produce(make([]byte, 1<<20)))
		finishAll(f.takeStarted(1))
		c.receive(2)
		if began := time.Now(); f.server.Shutdown(t.Context()) != nil || time.Since(began) > time.Second {
			t.Error("frames that wait for budget hold up the stop")
		}
	})
}

func TestCrowdThatStallsInItsFirstFramesDelaysNoProvenSender(t *testing.T) {
	run(t, Config{BudgetBytes: 32 << 20}, func(_ *testing.T, f *fixture) {
		proven := f.dial()
		for range 2 {
			proven.send(1, produce(make([]byte, 1<<20)))
			finishAll(f.takeStarted(1))
			proven.receive(1)
			for range 50 {
				f.dial().outbox <- encode(2, produce(make([]byte, 2<<20)))[:3<<19]
			}
			synctest.Wait()
		}
	})
}
