package target

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/internal/harness"
)

// CreateTopic creates a topic with a name of its own, and waits until every
// partition has a leader. It takes settings as names and values in turn.
func (c Cluster) CreateTopic(tb testing.TB, partitions int32, settings ...string) string {
	tb.Helper()
	configs := map[string]*string{}
	for i := 0; i < len(settings); i += 2 {
		configs[settings[i]] = &settings[i+1]
	}
	name, admin := Name("compat"), c.Admin(tb)
	defer admin.Close()
	if _, err := admin.CreateTopic(tb.Context(), partitions, -1, configs, name); err != nil {
		tb.Fatal(err)
	}
	harness.Eventually(tb, "the new topic to be served", func() bool {
		ends, err := admin.ListEndOffsets(tb.Context(), name)
		return errors.Join(err, ends.Error()) == nil && len(ends[name]) == int(partitions)
	})
	return name
}

// Read returns all that a topic holds now, transaction markers included, in
// order of partition and offset. With committed set, it leaves out aborted
// records, and first waits for open transactions to end.
func (c Cluster) Read(tb testing.TB, topic string, committed bool) (records []*kgo.Record) {
	tb.Helper()
	ctx, cancel := context.WithTimeout(tb.Context(), harness.ProgramPatience)
	defer cancel()
	options := []kgo.Opt{kgo.ConsumeTopics(topic), kgo.KeepControlRecords()}
	if committed {
		options = append(options, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	client := c.Client(tb, options...)
	defer client.Close()
	starts, startErr := kadm.NewClient(client).ListStartOffsets(ctx, topic)
	ends, endErr := kadm.NewClient(client).ListEndOffsets(ctx, topic)
	if err := errors.Join(startErr, endErr, starts.Error(), ends.Error()); err != nil {
		tb.Fatal(err)
	}
	unread := map[int32]int64{}
	for partition, end := range ends[topic] {
		if end.Offset > starts[topic][partition].Offset {
			unread[partition] = end.Offset
		}
	}
	for len(unread) > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			tb.Fatalf("reading %s up to %v: %v", topic, unread, err)
		}
		for r := range fetches.RecordsAll() {
			if r.Offset < unread[r.Partition] {
				records = append(records, r)
			}
			if r.Offset+1 >= unread[r.Partition] {
				delete(unread, r.Partition)
			}
		}
	}
	slices.SortStableFunc(records, func(a, b *kgo.Record) int { return cmp.Compare(a.Partition, b.Partition) })
	return records
}
