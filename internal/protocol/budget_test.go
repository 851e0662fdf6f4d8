package protocol

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// With a budget this small, one frame of either size takes all there is for it.
var (
	tinyBudget = Config{BudgetBytes: 1024}
	frameSizes = map[string]int{"small": 1 << 10, "large": 1 << 20}
)

func TestBudgetReturnsOnceDoneEvenIfTheClientDoesNotRead(t *testing.T) {
	for name, size := range frameSizes {
		t.Run(name, func(t *testing.T) {
			run(t, tinyBudget, func(t *testing.T, f *fixture) {
				deaf, other := f.dial(), f.dial()
				deaf.send(1, produce(make([]byte, size)))
				deaf.send(2, produce(make([]byte, size)))
				finishAll(f.takeStarted(1))
				holder := f.takeStarted(1)

				other.send(1, produce(make([]byte, size)))
				f.takeStarted(0)
				f.dial().expectServed() // a full budget delays no ordinary request
				finishAll(holder)
				finishAll(f.takeStarted(1))
				other.receive(1)
				_ = deaf.conn.Close()
			})
		})
	}
}

func TestParkedRequestsHoldNoBudgetAndNoNeedlessFrame(t *testing.T) {
	for name, size := range frameSizes {
		t.Run(name, func(t *testing.T) {
			run(t, tinyBudget, func(t *testing.T, f *fixture) {
				Handle(f.mux, 0, 0, func(ctx context.Context, call *Call, req *kmsg.SyncGroupRequest) *kmsg.SyncGroupResponse {
					f.calls <- *call
					<-ctx.Done()
					return &kmsg.SyncGroupResponse{MemberAssignment: req.GroupAssignment[0].MemberAssignment}
				})
				fetcher, syncer, producer := f.dial(), f.dial(), f.dial()
				go fetcher.discardReplies()
				go syncer.discardReplies()

				wide := fetch(time.Hour)
				wide.Topics = []kmsg.FetchRequestTopic{{Partitions: make([]kmsg.FetchRequestTopicPartition, size/16)}}
				fetcher.send(1, wide)
				if call := <-f.calls; call.Frame != nil {
					t.Error("a parked fetch keeps its frame")
				}
				syncer.send(1, &kmsg.SyncGroupRequest{GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberAssignment: make([]byte, size)}}})
				if call := <-f.calls; call.Frame == nil {
					t.Error("the assignment has lost its frame")
				}
				producer.send(1, produce(make([]byte, size)))
				finishAll(f.takeStarted(1))
				producer.receive(1)
			})
		})
	}
}

func TestClientsThatClaimHugeFramesAndStallDelayNobody(t *testing.T) {
	run(t, Config{BudgetBytes: 8 << 20}, func(t *testing.T, f *fixture) {
		var stalled []*client
		for i := range 100 {
			c := f.dial()
			c.outbox <- append([]byte{0x06, 0x40, 0, 0, 0, 0, 0, 9}, make([]byte, i*300)...) // 100 MiB of Produce
			stalled = append(stalled, c)
		}
		synctest.Wait()
		honest := f.dial()
		honest.send(1, produce(make([]byte, 1<<20)))
		finishAll(f.takeStarted(1))
		honest.receive(1)

		time.Sleep(time.Minute)
		for _, c := range stalled {
			c.expectClosed()
		}
	})
}
