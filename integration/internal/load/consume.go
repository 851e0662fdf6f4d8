package load

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/history"
)

// member is one consumer of a group. It commits after every poll.
type member struct {
	*Load
	group string
	// turns identifies its present hold on each partition.
	turns []atomic.Int64
	// unanswered counts the commits that were sent and got no reply.
	unanswered atomic.Int64
}

func (l *Load) consume(ctx context.Context, group string) {
	m := &member{Load: l, group: group, turns: make([]atomic.Int64, l.config.Partitions)}
	client := l.client(
		kgo.WithContext(ctx), kgo.WithHooks(m), kgo.ConsumeTopics(topic), kgo.FetchMaxWait(fetchWait),
		kgo.ConsumerGroup(group), kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(),
		kgo.SessionTimeout(sessionTimeout), kgo.RebalanceTimeout(sessionTimeout), kgo.HeartbeatInterval(heartbeatInterval),
		kgo.OnPartitionsRevoked(m.endTurns), kgo.OnPartitionsLost(m.endTurns),
	)
	defer client.CloseAllowingRebalance()
	for ctx.Err() == nil {
		// Without new records there may still be a failed commit to repeat.
		pollCtx, cancel := context.WithTimeout(ctx, 250*time.Millisecond)
		fetches := client.PollFetches(pollCtx)
		cancel()
		fetches.EachError(m.checkFetchError)
		fetches.EachRecord(m.deliver)
		m.commit(ctx, client)
		client.AllowRebalance()
		time.Sleep(l.config.Pause)
	}
}

func (m *member) endTurns(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
	for _, p := range partitions[topic] {
		m.turns[p].Store(0)
	}
}

// checkFetchError lets pass what ends a poll or a session. The client retries all else that faults explain.
func (l *Load) checkFetchError(topic string, partition int32, err error) {
	_, dataLoss := errors.AsType[*kgo.ErrDataLoss](err)
	_, endsSession := errors.AsType[*kgo.ErrGroupSession](err)
	if refusal, ok := errors.AsType[*kerr.Error](err); dataLoss || ok && !refusal.Retriable && !endsSession {
		l.t.Errorf("a consumer cannot read %s/%d: %v", topic, partition, err)
	}
}

func (m *member) deliver(r *kgo.Record) {
	turn := &m.turns[r.Partition]
	if turn.Load() == 0 {
		turn.Store(m.lastTurn.Add(1))
	}
	d := history.Delivery{Group: m.group, Turn: turn.Load(), Stamp: m.stampOf(r), Offset: r.Offset}
	m.record(r.Partition, func(p *history.Partition) { p.Deliveries = append(p.Deliveries, d) })
}

// OnBrokerWrite implements kgo.HookBrokerWrite.
func (m *member) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if kmsg.Key(key) == kmsg.OffsetCommit {
		m.unanswered.Add(1)
	}
}

// OnBrokerRead implements kgo.HookBrokerRead.
func (m *member) OnBrokerRead(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, err error) {
	if kmsg.Key(key) == kmsg.OffsetCommit && err == nil {
		m.unanswered.Add(-1)
	}
}

func (m *member) commit(ctx context.Context, client *kgo.Client) {
	offsets := client.UncommittedOffsets()
	if len(offsets[topic]) == 0 {
		return
	}
	start, unanswered := m.now(), m.unanswered.Load()
	stored := map[int32]bool{}
	client.CommitOffsetsSync(ctx, offsets, func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, resp *kmsg.OffsetCommitResponse, err error) {
		if err != nil {
			return
		}
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				stored[p.Partition] = p.ErrorCode == 0
			}
		}
	})
	span := m.since(start)
	for partition, at := range offsets[topic] {
		m.record(partition, func(p *history.Partition) {
			commit := history.Commit{Span: span, Group: m.group, Offset: at.Offset}
			// The client retries by itself, and an attempt that it gave up on may still land.
			if !stored[partition] || m.unanswered.Load() > unanswered {
				p.Commits = append(p.Commits, commit)
			}
			if commit.Acknowledged = stored[partition]; commit.Acknowledged {
				p.Commits = append(p.Commits, commit)
				w := writer{m.group, partition}
				m.newest[w], m.positions[w] = max(m.newest[w], start), max(m.positions[w], at.Offset)
				m.commits++
			}
		})
	}
}

// audit keeps reading a group's offsets, so that a later commit is unlikely to cover up a lost one.
func (l *Load) audit(ctx context.Context, group string) {
	client := l.client(kgo.RequestRetries(0))
	defer client.Close()
	for ctx.Err() == nil {
		_ = l.lookUp(ctx, client, group) // Faults explain an error, and the next try follows at once.
		time.Sleep(l.retryPause() / 2)
	}
}

// commitAlone reads all its offsets before each commit, so that none of them can be covered up.
func (l *Load) commitAlone(ctx context.Context) {
	client := l.client(kgo.RequestRetries(0))
	defer client.Close()
	for n := int64(0); ctx.Err() == nil; n++ {
		if l.lookUp(ctx, client, soloGroup) != nil {
			time.Sleep(l.retryPause())
			continue
		}
		partition, start := int32(n%int64(l.config.Partitions)), l.now()
		var offsets kadm.Offsets
		offsets.AddOffset(topic, partition, n, -1)
		err := kadm.NewClient(client).CommitAllOffsets(ctx, soloGroup, offsets)
		commit := history.Commit{Span: l.since(start), Group: soloGroup, Offset: n, Acknowledged: err == nil}
		l.record(partition, func(p *history.Partition) { p.Commits = append(p.Commits, commit) })
		time.Sleep(l.config.Pause)
	}
}

func (l *Load) lookUp(ctx context.Context, client *kgo.Client, group string) error {
	start := l.now()
	offsets, err := kadm.NewClient(client).FetchOffsets(ctx, group)
	if err = errors.Join(err, offsets.Error()); err != nil {
		return err
	}
	span := l.since(start)
	for partition := range l.config.Partitions {
		lookup := history.Lookup{Span: span, Group: group, Offset: history.NoOffset}
		if stored, ok := offsets.Lookup(topic, partition); ok {
			lookup.Offset = stored.At
		}
		l.record(partition, func(p *history.Partition) { p.Lookups = append(p.Lookups, lookup) })
	}
	return nil
}
