package bench

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/pace"
)

var errFinished = errors.New("the workload is over")

// Share has a new share group read and accept what the topic holds, from its start.
type Share struct {
	Consumers int
	// KeyShared is Quire's own type of subscription.
	KeyShared bool
	// Work is how long each record keeps its consumer busy.
	Work time.Duration
	// Stuck adds a consumer that takes the first record, and never acknowledges it.
	Stuck bool
	// Duration, if set, may end the workload before the topic does.
	Duration time.Duration
}

// sharing is one run of a Share.
type sharing struct {
	Share
	*session
	group  string
	finish context.CancelCauseFunc
	left   atomic.Int64
}

func (w Share) run(ctx context.Context, s *session) error {
	working, finish := context.WithCancelCause(ctx)
	defer finish(nil)
	r := &sharing{Share: w, session: s, group: s.Topic + "-" + rand.Text()[:8], finish: finish}
	if err := cmp.Or(r.countRecords(ctx), r.configure(ctx)); err != nil {
		return err
	}
	if w.Stuck {
		if err := r.stick(ctx); err != nil {
			return err
		}
	}
	clients, err := s.connectMany(w.Consumers, func(int) []kgo.Opt {
		return []kgo.Opt{kgo.ShareGroup(r.group), kgo.ConsumeTopics(s.Topic), kgo.WithHooks(r), kgo.ShareAckCallback(r.acknowledged), kgo.FetchMaxWait(100 * time.Millisecond)}
	})
	if err != nil {
		return err
	}
	// Joining takes a few heartbeats, and is not part of the measurement.
	if err := r.awaitAssignments(ctx, len(clients)); err != nil {
		return err
	}
	if w.Work > 0 {
		// What the first to join fetched while they were alone would keep them busy, and the others idle, for long.
		for _, client := range clients {
			r.left.Add(-int64(client.PollFetches(nil).NumRecords())) //nolint:staticcheck // Nil takes only what is buffered.
			client.MarkAcks(kgo.AckAccept)
		}
		s.meter.fetchedBytes.Store(0)
	}
	s.meter.start("records")
	if w.Duration > 0 {
		defer time.AfterFunc(w.Duration, func() { finish(errFinished) }).Stop()
	}
	return each(ctx, clients, func(ctx context.Context, _ int, client *kgo.Client) error {
		if err := r.consume(working, client); !errors.Is(err, errFinished) {
			finish(err)
			return err
		}
		return client.FlushAcks(ctx)
	})
}

func (r *sharing) countRecords(ctx context.Context) error {
	starts, err := r.offsets(ctx, r.admin.ListStartOffsets)
	ends, endErr := r.offsets(ctx, r.admin.ListEndOffsets)
	for partition, end := range ends {
		r.left.Add(end - starts[partition])
	}
	if err = cmp.Or(err, endErr); err == nil && r.left.Load() == 0 {
		return fmt.Errorf("there is nothing to read in topic %s: run quire bench produce first", r.Topic)
	}
	return err
}

func (r *sharing) configure(ctx context.Context) error {
	group := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: r.group}
	group.Configs = []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "share.auto.offset.reset", Value: new("earliest")}}
	if r.KeyShared {
		group.Configs = append(group.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: "quire.subscription.type", Value: new("key_shared")})
	}
	req := kmsg.NewPtrIncrementalAlterConfigsRequest()
	req.Resources = append(req.Resources, group)
	resp, err := req.RequestWith(ctx, r.clients[0])
	if err == nil && len(resp.Resources) == 1 {
		err = kerr.ErrorForCode(resp.Resources[0].ErrorCode)
	}
	if err != nil {
		return fmt.Errorf("set up share group %s: %w", r.group, err)
	}
	return nil
}

// stick returns once a client has one record. It would acknowledge that at its next poll.
func (r *sharing) stick(ctx context.Context) error {
	client, err := r.connect(kgo.ShareGroup(r.group), kgo.ConsumeTopics(r.Topic), kgo.ShareMaxRecords(1), kgo.ShareMaxRecordsStrict())
	if err != nil {
		return err
	}
	_, err = poll(ctx, client)
	return err
}

func (r *sharing) awaitAssignments(ctx context.Context, consumers int) error {
	if r.Stuck {
		consumers++
	}
	ctx, cancel := context.WithTimeout(ctx, stallPatience)
	defer cancel()
	req := kmsg.NewPtrShareGroupDescribeRequest()
	req.GroupIDs = []string{r.group}
	assigned := func() bool {
		resp, err := req.RequestWith(ctx, r.clients[0])
		if err != nil || len(resp.Groups) != 1 {
			return false
		}
		g := resp.Groups[0]
		return len(g.Members) == consumers && !slices.ContainsFunc(g.Members, func(m kmsg.ShareGroupDescribeResponseGroupMember) bool {
			return m.MemberEpoch != g.GroupEpoch || len(m.Assignment.TopicPartitions) == 0
		})
	}
	for !assigned() {
		if !pace.Sleep(ctx, retryPause) {
			return fmt.Errorf("not all consumers were given partitions: %w", ctx.Err())
		}
	}
	return nil
}

// consume returns errFinished unless it fails.
func (r *sharing) consume(ctx context.Context, client *kgo.Client) error {
	for {
		fetches, err := poll(ctx, client)
		if err != nil {
			return err
		}
		var records, bytes int64
		for record := range fetches.RecordsAll() {
			if r.Work > 0 && !pace.Sleep(ctx, r.Work) {
				break
			}
			if record.Ack(kgo.AckAccept); record.DeliveryCount() == 1 {
				records, bytes = records+1, bytes+int64(len(record.Value))
			}
		}
		if r.meter.count(records, bytes); r.left.Add(-records) <= 0 {
			r.finish(errFinished)
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
}

func (r *sharing) acknowledged(_ *kgo.Client, results kgo.ShareAckResults) {
	if err := results.Error(); err != nil {
		r.finish(fmt.Errorf("acknowledge: %w", err))
	}
}

// OnBrokerRead implements kgo.HookBrokerRead.
func (r *sharing) OnBrokerRead(_ kgo.BrokerMetadata, key int16, bytes int, _, _ time.Duration, _ error) {
	if kmsg.Key(key) == kmsg.ShareFetch {
		r.meter.fetchedBytes.Add(int64(bytes))
	}
}
