package monitor

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/quiremq/quire/internal/label"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/subpb"
)

const (
	backlogRestFactor = 10
	// The partitions' owners are asked about placesPerCall at once, and have measureTimeout for that.
	placesPerCall  = 1024
	measureTimeout = 5 * time.Second
	// A backlog's bytes and age cost a read in each partition that has one. A survey makes no more than maxReads.
	maxReads = 2048
)

var (
	subscriptionLabels = []string{"namespace", "subscription", "topic"}

	subscriptions  = describe("quire_subscriptions", "Subscriptions of the groups that this broker coordinates, one for each group and topic.")
	backlogRecords = describe("quire_subscription_backlog_records", "Records that the subscription has yet to commit or acknowledge.", subscriptionLabels...)
	backlogBytes   = describe("quire_subscription_backlog_bytes", "Bytes from its cursors on.", subscriptionLabels...)
	backlogAge     = describe("quire_subscription_backlog_age_seconds", "The age of the oldest record at one of its cursors, by the record's timestamp.", subscriptionLabels...)
	unmeasured     = describe("quire_subscription_unmeasured_partitions", "Partitions that the backlogs leave out, as their owners did not answer.")
)

// backlogSurvey measures the subscriptions of the groups that one broker coordinates.
type backlogSurvey struct {
	view    func() *raftmeta.View
	cursors func(context.Context) ([]*subpb.Description, error)
	measure func(context.Context, []*subpb.Place) []*subpb.Measure
}

// backlog is one subscription's.
type backlog struct {
	namespace, group string
	// topic has the name that it has in the namespace.
	topic   *metapb.Topic
	cursors []*subpb.Cursor
	records int64
	// partitions counts those that have some of the records.
	partitions int
}

// extents has the start and end of each partition, by topic. Nil stands for one whose owner did not answer.
type extents map[metapb.TopicID][]*subpb.Measure

func (s backlogSurvey) take(ctx context.Context) (out series, _ error) {
	view := s.view()
	all, err := s.subscriptions(ctx, view)
	if err != nil {
		return nil, err
	}
	known, failures := s.extentsOf(ctx, view, all)
	for _, b := range all {
		b.eachBehind(known, func(_ int32, _, records int64, _ bool) { b.records, b.partitions = b.records+records, b.partitions+1 })
	}
	slices.SortFunc(all, func(a, b *backlog) int {
		return cmp.Or(cmp.Compare(b.records, a.records), cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.group, b.group), cmp.Compare(a.topic.Name, b.topic.Name))
	})
	out.gauge(subscriptions, float64(len(all)))
	out.gauge(unmeasured, float64(failures))

	named, reads := all[:min(len(all), label.MaxNamed)], maxReads
	for _, b := range named {
		labels := []string{b.namespace, label.Of(b.group), b.topic.Name}
		out.gauge(backlogRecords, float64(b.records), labels...)
		if b.partitions > reads {
			continue
		}
		reads -= b.partitions
		if bytes, age, ok := s.weigh(ctx, b, known); ok {
			out.gauge(backlogBytes, float64(bytes), labels...)
			out.gauge(backlogAge, age, labels...)
		}
	}
	var others int64
	for _, b := range all[len(named):] {
		others += b.records
	}
	if len(all) > len(named) {
		out.gauge(backlogRecords, float64(others), label.Other, label.Other, label.Other)
	}
	return out, ctx.Err()
}

func (s backlogSurvey) subscriptions(ctx context.Context, view *raftmeta.View) (all []*backlog, _ error) {
	ctx, cancel := context.WithTimeout(ctx, measureTimeout)
	defer cancel()
	groups, err := s.cursors(ctx)
	for _, g := range groups {
		for _, sub := range g.Subscriptions {
			if topic := view.TopicIn(g.Group.Namespace, subpb.TopicID(sub.TopicId)); topic != nil {
				all = append(all, &backlog{namespace: g.Group.Namespace, group: string(g.Group.Name), topic: topic, cursors: sub.Cursors})
			}
		}
	}
	return all, err
}

// extentsOf asks once about each partition, however many subscribe to it, and only if a ledger is open there.
func (s backlogSurvey) extentsOf(ctx context.Context, view *raftmeta.View, all []*backlog) (known extents, failures int) {
	known = make(extents)
	var places []*subpb.Place
	for _, b := range all {
		id := b.topic.ID()
		if known[id] != nil {
			continue
		}
		known[id] = make([]*subpb.Measure, b.topic.Partitions)
		for index := range b.topic.Partitions {
			partition := metapb.ChainID{Topic: id, Index: index}
			if known[id][index] = extentAtRest(view, partition); known[id][index] == nil {
				places = append(places, &subpb.Place{Partition: subpb.PartitionOf(partition)})
			}
		}
	}
	for i, m := range s.measureAll(ctx, places) {
		if id := places[i].Partition.ID(); m.Failure == "" {
			known[id.Topic][id.Index] = m
		} else {
			failures++
		}
	}
	return known, failures
}

// extentAtRest returns nil if only the partition's owner knows its end.
func extentAtRest(view *raftmeta.View, id metapb.ChainID) *subpb.Measure {
	chain := view.Chain(id)
	if last := view.Ledger(chain.LastLedger()); last != nil && last.State != metapb.Ledger_CLOSED {
		return nil
	}
	return &subpb.Measure{Start: chain.Start, End: chain.ClosedEnd}
}

func (s backlogSurvey) measureAll(ctx context.Context, places []*subpb.Place) (measures []*subpb.Measure) {
	for some := range slices.Chunk(places, placesPerCall) {
		ctx, cancel := context.WithTimeout(ctx, measureTimeout)
		measures = append(measures, s.measure(ctx, some)...)
		cancel()
	}
	return measures
}

// eachBehind visits the partitions in which there is a backlog. Without a cursor, all of a partition is.
func (b *backlog) eachBehind(known extents, visit func(index int32, offset, records int64, hasCursor bool)) {
	cursors := b.cursors // They are in order.
	for index, extent := range known[b.topic.ID()] {
		var cursor *subpb.Cursor
		if len(cursors) > 0 && int(cursors[0].Partition.Index) == index {
			cursor, cursors = cursors[0], cursors[1:]
		}
		offset := max(cursor.GetOffset(), extent.GetStart())
		if records := extent.GetEnd() - offset - cursor.GetDone(); records > 0 {
			visit(int32(index), offset, records, cursor != nil)
		}
	}
}

// weigh reads at the cursors. It reports false unless all answer, as a part would pass for the whole.
// The age leaves out partitions without a cursor: a group may read only some, and is not falling behind in the others.
func (s backlogSurvey) weigh(ctx context.Context, b *backlog, known extents) (bytes int64, ageSeconds float64, ok bool) {
	var places []*subpb.Place
	var begun []bool
	b.eachBehind(known, func(index int32, offset, _ int64, hasCursor bool) {
		begun = append(begun, hasCursor)
		places = append(places, &subpb.Place{Partition: &subpb.Partition{TopicId: b.topic.Id, Index: index}, At: &subpb.Place_Offset{Offset: offset}})
	})
	for i, m := range s.measureAll(ctx, places) {
		if m.Failure != "" {
			return 0, 0, false
		}
		if bytes += m.Bytes; begun[i] && m.TimestampMs >= 0 {
			ageSeconds = max(ageSeconds, secondsSince(time.UnixMilli(m.TimestampMs)))
		}
	}
	return bytes, ageSeconds, true
}
