package load

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/integration/internal/history"
)

const (
	tableTopic      = "table"
	tablePartitions = 2
	tableKeys       = 512
	// hotKeys are written at any time. They move on, and leave the other keys to rest through many compactions.
	hotKeys   = 8
	scanPause = 400 * time.Millisecond
)

// table is the load on a compacted topic. Load.mu guards its history.
type table struct {
	*Load
	history history.Table

	stopScanning context.CancelFunc
	scanning     sync.WaitGroup
}

func startTable(ctx context.Context, l *Load) *table {
	t := &table{Load: l, history: make(history.Table, tablePartitions)}
	scanCtx, stopScanning := context.WithCancel(ctx)
	t.stopScanning = stopScanning
	l.producing.Go(func() { t.write(ctx, rand.New(rand.NewPCG(l.config.Seed, 200))) })
	t.scanning.Go(func() {
		for scanCtx.Err() == nil {
			_ = t.scan(scanCtx) // Faults explain an error, and another scan follows.
			time.Sleep(scanPause)
		}
	})
	return t
}

// write ends each round with a value, so that a partition's last record is one that stays, and a scan can tell its end.
func (t *table) write(ctx context.Context, random *rand.Rand) {
	client := t.producer(ctx, kgo.ProducerBatchCompression(kgo.SnappyCompression()))
	defer client.Close()
	for round, serial := 0, 0; !t.stopProducing.Load() && ctx.Err() == nil; round++ {
		var records []*kgo.Record
		for partition := range int32(tablePartitions) {
			for left := random.IntN(4); left >= 0; left-- {
				key := (round/4 + random.IntN(hotKeys)) % tableKeys
				record := &kgo.Record{Topic: tableTopic, Partition: partition, Key: []byte(strconv.Itoa(key))}
				if serial++; left == 0 || random.IntN(3) == 0 {
					record.Value = []byte(strconv.Itoa(serial))
				}
				records = append(records, record)
			}
		}
		start := t.now()
		if !t.produceAll(ctx, client, records) {
			return
		}
		span := t.since(start)
		t.locked(func() {
			for _, r := range records {
				p := &t.history[r.Partition]
				p.Writes = append(p.Writes, history.Write{Span: span, Row: t.rowOf(r)})
			}
		})
		time.Sleep(t.retryPause())
	}
}

func (t *table) rowOf(r *kgo.Record) history.Row {
	payload := t.decode(r)
	key, err := strconv.Atoi(string(r.Key))
	value := int(history.Tombstone)
	if err == nil && r.Value != nil {
		value, err = strconv.Atoi(string(payload))
	}
	if err != nil {
		t.t.Errorf("%s/%d has a damaged record at offset %d: %v", r.Topic, r.Partition, r.Offset, err)
	}
	return history.Row{Offset: r.Offset, Key: int32(key), Value: int32(value)}
}

// scan reads every partition from its start to at least its present end.
func (t *table) scan(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, harness.Patience)
	defer cancel()
	client := t.client(kgo.FetchMaxWait(fetchWait))
	defer client.Close()
	start := t.now()
	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, tableTopic)
	if err = errors.Join(err, ends.Error()); err != nil {
		return err
	}
	client.AddConsumeTopics(tableTopic)
	var rows [tablePartitions][]history.Row
	var next [tablePartitions]int64
	for partition := range int32(tablePartitions) {
		for next[partition] < ends[tableTopic][partition].Offset {
			fetches := client.PollFetches(ctx)
			fetches.EachError(t.checkFetchError)
			if err := fetches.Err(); err != nil {
				return err
			}
			for r := range fetches.RecordsAll() {
				rows[r.Partition], next[r.Partition] = append(rows[r.Partition], t.rowOf(r)), r.Offset+1
			}
		}
	}
	span := t.since(start)
	t.locked(func() {
		for partition := range t.history {
			p := &t.history[partition]
			p.Scans = append(p.Scans, history.Scan{Span: span, Rows: rows[partition]})
		}
	})
	return nil
}

// finish is called once the writes have ended. It takes two scans to show that a key has returned.
func (t *table) finish(ctx context.Context) {
	t.t.Helper()
	t.stopScanning()
	t.scanning.Wait()
	for range 2 {
		if err := t.scan(ctx); err != nil {
			t.giveUp("scanning the compacted topic: " + err.Error())
		}
	}
}
