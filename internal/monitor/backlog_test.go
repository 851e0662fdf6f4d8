package monitor

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/quiremq/quire/internal/label"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/raftmeta/metatest"
	"github.com/quiremq/quire/internal/subpb"
)

const (
	home = raftmeta.DefaultNamespace
	// Each partition that has been written holds the offsets from start to end, of recordBytes each.
	start, end, recordBytes = 10, 1000, 7
)

// site is real metadata, with made-up coordinators and owners.
type site struct {
	testing.TB
	meta   *raftmeta.Store
	topic  *metapb.Topic
	groups []*subpb.Description
	// silent is a partition whose owner does not answer, or -1.
	silent       int32
	asked, reads int
}

func newSite(tb testing.TB, partitions, written int32) *site {
	s := &site{TB: tb, meta: metatest.New(tb), silent: -1}
	_, err := s.meta.Register(tb.Context(), &metapb.Node{Id: 1, Broker: true, Bookie: 7})
	s.must(err)
	s.topic, err = s.meta.CreateTopic(tb.Context(), raftmeta.TopicSpec{Namespace: home, Name: "orders", Partitions: partitions})
	s.must(err)
	for index := range written {
		id := metapb.ChainID{Topic: s.topic.ID(), Index: index}
		_, err := s.meta.Propose(tb.Context(), &metapb.Command{Kind: &metapb.Command_RollLedger{RollLedger: &metapb.RollLedger{
			Claim: id.Claim(s.meta.View().Chain(id).Epoch), Create: &metapb.NewLedger{Token: 1, WriteQuorum: 1, AckQuorum: 1, Ensemble: []uint64{7}},
		}}})
		s.must(err)
	}
	return s
}

func (s *site) must(err error) {
	if s.Helper(); err != nil {
		s.Fatal(err)
	}
}

func (s *site) subscribe(group string, offsets map[int32]int64) *subpb.Subscription {
	sub := &subpb.Subscription{TopicId: s.topic.Id}
	for index := range s.topic.Partitions {
		if offset, ok := offsets[index]; ok {
			sub.Cursors = append(sub.Cursors, &subpb.Cursor{Partition: &subpb.Partition{TopicId: s.topic.Id, Index: index}, Offset: offset})
		}
	}
	s.groups = append(s.groups, &subpb.Description{Group: &subpb.Group{Namespace: home, Name: []byte(group)}, Subscriptions: []*subpb.Subscription{sub}})
	return sub
}

func (s *site) measure(_ context.Context, places []*subpb.Place) (measures []*subpb.Measure) {
	for _, place := range places {
		m := &subpb.Measure{Start: start, End: end, TimestampMs: -1}
		if s.asked++; place.At != nil {
			s.reads++
			m.Bytes, m.TimestampMs = recordBytes*(end-place.GetOffset()), 0
		}
		if place.Partition.Index == s.silent {
			m = &subpb.Measure{Failure: "no answer"}
		}
		measures = append(measures, m)
	}
	return measures
}

func (s *site) survey() map[string]float64 {
	cursors := func(context.Context) ([]*subpb.Description, error) { return s.groups, nil }
	found, err := backlogSurvey{view: s.meta.View, cursors: cursors, measure: s.measure}.take(s.Context())
	s.must(err)
	return scrape(s, func(out *series) { *out = found })
}

func TestBacklogsAddUpOverPartitions(t *testing.T) {
	s := newSite(t, 10, 4)
	s.silent = 3
	s.subscribe("done", map[int32]int64{0: end, 1: end, 2: end + 5})
	// Behind, before the log's start, and with no cursor.
	s.subscribe("behind", map[int32]int64{0: end - 20, 1: 2}).Cursors[0].Done = 5
	got := s.survey()
	for name, want := range map[string]float64{
		"quire_subscriptions": 2, "quire_subscription_unmeasured_partitions": 1,
		"quire_subscription_backlog_records public/default behind orders":   15 + 2*(end-start),
		"quire_subscription_backlog_bytes public/default behind orders":     recordBytes * (20 + 2*(end-start)),
		"quire_subscription_backlog_records public/default done orders":     0,
		"quire_subscription_backlog_age_seconds public/default done orders": 0,
	} {
		if value, ok := got[name]; !ok || value != want {
			t.Errorf("%s is not %v in %v", name, want, got)
		}
	}
	if got["quire_subscription_backlog_age_seconds public/default behind orders"] == 0 {
		t.Errorf("records from 1970 have no age: %v", got)
	}
	if s.asked != 4+3 || s.reads != 3 {
		t.Errorf("it asked %d times and read %d times, for 4 partitions that are written and 3 cursors that are behind", s.asked, s.reads)
	}
}

func TestPartitionsThatAGroupDoesNotReadHaveNoAge(t *testing.T) {
	s := newSite(t, 2, 2)
	s.subscribe("some", map[int32]int64{1: end})
	got := s.survey()
	age, hasAge := got["quire_subscription_backlog_age_seconds public/default some orders"]
	if !hasAge || age != 0 || got["quire_subscription_backlog_records public/default some orders"] != end-start {
		t.Errorf("got %v", got)
	}
}

func TestSeriesAndReadsAreBoundedWhateverTheGroups(t *testing.T) {
	const groups, written = 900, 30
	s := newSite(t, written, written)
	for i := range groups {
		s.subscribe(fmt.Sprint(strings.Repeat("long\xff", 100*(i%2)), i), map[int32]int64{0: end - int64(i)})
	}
	series, total := map[string]int{}, 0.0
	got := s.survey()
	for key, value := range got {
		name, _, _ := strings.Cut(key, " ")
		if series[name]++; name == "quire_subscription_backlog_records" {
			total += value
		}
	}
	if series["quire_subscription_backlog_records"] != label.MaxNamed+1 || series["quire_subscription_backlog_bytes"] != maxReads/written || s.reads > maxReads {
		t.Errorf("%d reads give the series %v", s.reads, series)
	}
	if want := groups*(written-1)*(end-start) + groups*(groups-1)/2; total != float64(want) {
		t.Errorf("the backlogs add up to %v, want %d", total, want)
	}
	for group, named := range map[int]bool{groups - label.MaxNamed: true, groups - label.MaxNamed - 2: false} {
		if _, ok := got[fmt.Sprint("quire_subscription_backlog_records public/default ", group, " orders")]; ok != named {
			t.Errorf("group %d has a series: %v", group, ok)
		}
	}
}
