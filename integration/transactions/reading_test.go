package transactions

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/integration/quiretest"
)

type abort = kmsg.FetchResponseTopicPartitionAbortedTransaction

func TestMarkersHaveKafkasLayoutAndTakeAnOffset(t *testing.T) {
	eachFlow(t, func(t *testing.T, f flow) {
		p := start(t).producer(f, "a")
		for i, commit := range []bool{false, true} {
			offset := p.write(0, "x")
			equal(t, "the record's offset", offset, int64(2*i))
			p.finish(commit)
			marker := batchesOf(t, p.fetch(0, offset+1, uncommitted, 1<<20))[0]
			var record kmsg.Record
			check(t, record.ReadFrom(marker.Records))
			equal(t, "attributes, count and sequence", []int32{int32(marker.Attributes), marker.NumRecords, marker.FirstSequence}, []int32{0x30, 1, -1})
			equal(t, "the producer", []int64{marker.ProducerID, int64(marker.ProducerEpoch)}, []int64{p.id, int64(p.epoch)})
			equal(t, "the key", record.Key, []byte{0, 0, 0, byte(i)})
			equal(t, "the value", record.Value, []byte{0, 0, 0, 0, 0, byte(i)})
		}
		equal(t, "what is visible", p.visible(0), []string{"x"})
	})
}

func (c *cluster) listOffset(timestamp int64, isolation int8) int64 {
	c.t.Helper()
	result := harness.Do[*kmsg.ListOffsetsResponse](c.owner(0), &kmsg.ListOffsetsRequest{
		Version: 7, ReplicaID: -1, IsolationLevel: isolation, Topics: []kmsg.ListOffsetsRequestTopic{{
			Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: -1, Timestamp: timestamp}},
		}},
	}).Topics[0].Partitions[0]
	wantCode(c.t, "ListOffsets", result.ErrorCode, nil)
	return result.Offset
}

func TestReadersOfCommittedRecordsStopAtTheOldestOpenTransaction(t *testing.T) {
	eachFlow(t, func(t *testing.T, f flow) {
		c := start(t)
		a, b := c.producer(f, "a"), c.producer(f, "b")
		expect := func(stable, end int64) {
			t.Helper()
			got := c.fetch(0, 0, committed, 1<<20)
			equal(t, "batches, stable offset and end", []int64{int64(len(batchesOf(t, got))), got.LastStableOffset, got.HighWatermark}, []int64{stable, stable, end})
			equal(t, "the latest offsets", []int64{c.listOffset(-1, committed), c.listOffset(-1, uncommitted)}, []int64{stable, end})
			equal(t, "the uncommitted batches", int64(len(batchesOf(t, c.fetch(0, 0, uncommitted, 1<<20)))), end)
		}
		a.write(0, "a0")
		b.write(0, "b0")
		expect(0, 2)
		equal(t, "look-ups by time", []int64{c.listOffset(0, committed), c.listOffset(0, uncommitted)}, []int64{-1, 0})
		a.finish(true)
		expect(1, 3)
		equal(t, "a fetch beyond the stable offset", len(c.fetch(0, 2, committed, 1<<20).RecordBatches), 0)
		b.finish(false)
		expect(4, 4)
		equal(t, "the aborts", c.fetch(0, 2, committed, 1<<20).AbortedTransactions, []abort{{ProducerID: b.id, FirstOffset: 1}})
		equal(t, "the aborts for a reader of everything", c.fetch(0, 0, uncommitted, 1<<20).AbortedTransactions, nil)
	})
}

func TestAParkedFetchSleepsThroughOpenRecordsAndWakesAtTheMarker(t *testing.T) {
	c := start(t)
	p := c.producer(version2, "a")
	parked, req := harness.Dial(t, c.seeds[0]), fetchRequest(0, 0, committed, 1<<20)
	req.MinBytes, req.MaxWaitMillis = 1, 600_000
	parked.Send(req)
	for range 20 {
		p.write(0, "x")
	}
	p.decide(true)
	equal(t, "the batches", len(batchesOf(t, parked.Receive(req).(*kmsg.FetchResponse).Topics[0].Partitions[0])), 21)
}

// Transactions span ledgers and restarts, and every range is then compared with a model.
func TestEveryFetchListsExactlyTheAbortsThatOverlapIt(t *testing.T) {
	t.Parallel()
	type span struct{ producer, first, marker int64 }
	node := quiretest.Start(t)
	c, random := connect(t, 1, node.Addr()), rand.New(rand.NewPCG(7, 7))
	producers, open := make([]*producer, 5), map[*producer]int64{}
	for i := range producers {
		producers[i] = c.producer([]flow{oldFlow, version2}[i%2], fmt.Sprint("p", i))
	}
	var aborted []span
	var end int64
	finish := func(p *producer, commit bool) {
		if p.finish(commit); !commit {
			aborted = append(aborted, span{p.id, open[p], end})
		}
		delete(open, p)
		end++
	}
	for step := range 200 {
		// The last producer acts seldom, so that its transactions are long.
		p := producers[min(random.IntN(41)/10, 4)]
		if _, isOpen := open[p]; isOpen && random.IntN(3) == 0 {
			finish(p, random.IntN(3) == 0)
		} else {
			if offset := p.write(0, strings.Repeat("x", random.IntN(100_000))); !isOpen {
				open[p] = offset
			}
			end++
		}
		if step%70 == 69 {
			node.Restart()
			c.reconnect()
		}
	}
	for _, p := range producers {
		if _, isOpen := open[p]; isOpen {
			finish(p, false)
		}
	}
	slices.SortFunc(aborted, func(a, b span) int { return int(a.first - b.first) })
	for from := range end {
		got := c.fetch(0, from, committed, random.Int32N(500_000))
		to, want := from+int64(len(batchesOf(t, got))), []abort{}
		for _, a := range aborted {
			if a.first < to && a.marker >= from {
				want = append(want, abort{ProducerID: a.producer, FirstOffset: a.first})
			}
		}
		equal(t, fmt.Sprintf("the aborts from %d to %d", from, to), got.AbortedTransactions, want)
	}
}
