package load

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/integration/internal/history"
)

// await reports whether holds, which is called with the lock held, came true in time.
func (l *Load) await(holds func() bool) bool { return l.awaitEvery(2*time.Millisecond, holds) }

func (l *Load) awaitEvery(pause time.Duration, holds func() bool) bool {
	for deadline := time.Now().Add(harness.Patience); time.Now().Before(deadline) && !l.t.Failed(); time.Sleep(pause) {
		l.mu.Lock()
		held := holds()
		l.mu.Unlock()
		if held {
			return true
		}
	}
	return false
}

// everyWriter reports whether holds is true of the producers and of each group, in every partition.
func (l *Load) everyWriter(holds func(writer) bool) bool {
	for p := range l.config.Partitions {
		for _, group := range append([]string{""}, l.history.Groups...) {
			if !holds(writer{group, p}) {
				return false
			}
		}
	}
	return true
}

// AwaitRecords waits until so many more records are acknowledged.
func (l *Load) AwaitRecords(records int) {
	l.t.Helper()
	l.mu.Lock()
	target := l.acked + records
	l.mu.Unlock()
	if !l.await(func() bool { return l.acked >= target }) {
		l.giveUp("too few records were acknowledged")
	}
}

// AwaitRecovery is called when a fault has been healed. It waits for a new
// record in every partition, a new commit there by every group, a new transaction
// by each group of workers, and an accepted record in every partition of each share group.
// It returns how long the records took, and how long all.
func (l *Load) AwaitRecovery(fault string) (records, commits time.Duration) {
	l.t.Helper()
	healed := l.now()
	recovered := l.await(func() bool {
		if records == 0 && l.everyWriter(func(w writer) bool { return w.group != "" || l.newest[w] > healed }) {
			records = l.now() - healed
		}
		return l.everyWriter(func(w writer) bool { return l.newest[w] > healed }) && l.shares.acceptedSince(healed) &&
			!slices.ContainsFunc(l.pipeline.history.Groups, func(group string) bool { return l.pipeline.committed[group] <= healed })
	})
	healing := history.Healing{Span: l.since(healed), Fault: fault}
	if !l.t.Failed() {
		l.locked(func() {
			l.history.Healings = append(l.history.Healings, healing)
			l.pipeline.history.Healings, l.shares.history.Healings = l.history.Healings, l.history.Healings
		})
	}
	if !recovered {
		l.giveUp("the clients did not recover")
	}
	return records, healing.End - healing.Start
}

// giveUp ends the test with whatever the history shows so far.
func (l *Load) giveUp(why string) {
	l.t.Helper()
	l.pipeline.explain()
	l.halt()
	l.report(slices.Concat(l.history.CheckUnfinished(), l.pipeline.history.CheckUnfinished(), l.shares.history.CheckUnfinished(), l.guards.CheckUnfinished()))
	l.t.Fatal(why)
}

func (l *Load) report(found []history.Anomaly) {
	l.t.Helper()
	const shown = 8
	counts := map[history.Kind]int{}
	for _, anomaly := range found {
		if counts[anomaly.Kind]++; counts[anomaly.Kind] <= shown {
			l.t.Error(anomaly)
		}
	}
	if len(found) > 0 {
		l.t.Errorf("anomalies in all: %v", counts)
	}
}

// inTime calls wait, and reports whether it returned before the load had to be stopped for it.
func (l *Load) inTime(wait func()) bool {
	timer := time.AfterFunc(harness.Patience, l.stop)
	wait()
	return timer.Stop()
}

// Verify ends the load, reads everything back and reports the anomalies. The cluster must have recovered.
func (l *Load) Verify() {
	l.t.Helper()
	healed := l.history.Healings[len(l.history.Healings)-1].Start
	// The checks report whatever is still missing after this.
	l.await(func() bool { return len(l.pipeline.history.Gaps()) == 0 })
	l.awaitEvery(scanPause, func() bool { return len(l.shares.history.Gaps()) == 0 })
	l.awaitEvery(scanPause, func() bool { return l.table.history.Exercised(healed) })
	l.awaitEvery(badRecordPause, func() bool { return len(l.guards.Gaps()) == 0 })
	l.stopProducing.Store(true)
	if !l.inTime(l.producing.Wait) || l.t.Failed() {
		l.giveUp("the producers did not finish")
	}
	caughtUp := l.await(func() bool {
		return l.everyWriter(func(w writer) bool { return l.positions[w] >= l.positions[writer{partition: w.partition}] })
	})
	if !caughtUp {
		l.t.Error("the groups did not commit the end of every partition")
	}
	l.pipeline.finish(l.running)
	l.table.finish(l.running)
	l.shares.finish(l.running)
	l.release()

	if l.config.Tiering != nil {
		l.evictAll()
	}
	ctx, cancel := context.WithTimeout(l.t.Context(), 2*harness.Patience)
	defer cancel()
	client := l.client(kgo.ConsumeTopics(topic))
	defer client.Close()
	err := l.readBack(ctx, client)
	if l.config.Tiering != nil {
		err = errors.Join(err, l.readEvicted(ctx))
	}
	for _, group := range append([]string{soloGroup}, l.history.Groups...) {
		err = errors.Join(err, l.lookUp(ctx, client, group))
	}
	if err != nil {
		l.giveUp("reading back: " + err.Error())
	}
	l.lookUpSchemas()
	l.report(slices.Concat(l.history.Check(), l.pipeline.history.Check(), l.table.history.Check(healed), l.shares.history.Check(), l.guards.Check()))
	l.t.Logf("checked %d records, %d commits, %d scans of the compacted topic, and transactions: %v",
		l.acked, l.commits, len(l.table.history[0].Scans), l.pipeline.outcomes())
	for _, group := range l.shares.history.Groups {
		l.t.Logf("checked the deliveries to share group %s: %s", group.Name, l.shares.summary(group))
	}
	if l.config.Guards != nil {
		l.t.Logf("checked %d schemas, and the answers to %d bad records", len(l.guards.Registrations), len(l.guards.Attempts))
	}
}

func (l *Load) readBack(ctx context.Context, client *kgo.Client) error {
	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, topic)
	if err = errors.Join(err, ends.Error()); err != nil {
		return err
	}
	partitions := l.history.Partitions
	for p := range partitions {
		for end := ends[topic][int32(p)].Offset; int64(len(partitions[p].Log)) < end; {
			fetches := client.PollFetches(ctx)
			if err := fetches.Err(); err != nil {
				return fmt.Errorf("partition %d is at offset %d of %d: %w", p, len(partitions[p].Log), end, err)
			}
			for r := range fetches.RecordsAll() {
				log := &partitions[r.Partition].Log
				if r.Offset != int64(len(*log)) {
					return fmt.Errorf("partition %d has offset %d after %d records", r.Partition, r.Offset, len(*log))
				}
				*log = append(*log, l.stampOf(r))
			}
		}
	}
	return nil
}
