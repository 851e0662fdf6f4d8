package history

import (
	"slices"
	"testing"
)

var a0, a1, b0 = Stamp{0, 0}, Stamp{0, 1}, Stamp{1, 0}

// good has a fault that heals at 20, and a rebalance that delivers a record again.
func good() *History {
	return &History{
		Groups:   []string{"g"},
		Healings: []Healing{{Span{20, 50}, "a fault"}},
		Partitions: []Partition{{
			Log:        []Stamp{a0, b0, a1},
			Acks:       []Ack{{Span{1, 2}, a0, 0}, {Span{3, 21}, b0, 1}, {Span{22, 23}, a1, 2}},
			Deliveries: []Delivery{{"g", 1, a0, 0}, {"g", 1, b0, 1}, {"g", 2, b0, 1}, {"g", 2, a1, 2}},
			Commits:    []Commit{{Span{5, 6}, "g", 1, true}, {Span{10, 11}, "g", 2, false}, {Span{30, 31}, "g", 3, true}},
			Lookups:    []Lookup{{Span{1, 2}, "g", NoOffset}, {Span{7, 8}, "g", 1}, {Span{12, 13}, "g", 1}, {Span{40, 41}, "g", 3}},
		}},
	}
}

func kinds(found []Anomaly) (kinds []Kind) {
	for _, a := range found {
		kinds = append(kinds, a.Kind)
	}
	slices.Sort(kinds)
	return slices.Compact(kinds)
}

func TestTheCheckerFindsExactlyWhatIsWrong(t *testing.T) {
	lookUp := func(p *Partition, s Span, offset int64) { p.Lookups = append(p.Lookups, Lookup{s, "g", offset}) }
	grow := func(p *Partition, s Stamp) {
		p.Deliveries = append(p.Deliveries, Delivery{"g", 2, s, int64(len(p.Log))})
		p.Log = append(p.Log, s)
	}
	for _, tc := range []struct {
		name  string
		spoil func(*Partition)
		want  []Kind
	}{
		{"nothing", func(*Partition) {}, nil},
		{"the tail is cut off", func(p *Partition) { p.Log = p.Log[:2] }, []Kind{Lost}},
		{"an acknowledged record is in no log", func(p *Partition) {
			p.Acks = append(p.Acks, Ack{Span{24, 25}, Stamp{1, 1}, 3})
		}, []Kind{Lost}},
		{"a retry is acknowledged past the end", func(p *Partition) { p.Acks[1].Offset = 7 }, []Kind{Lost}},
		{"a consumer saw what was then taken back", func(p *Partition) {
			p.Deliveries = append(p.Deliveries, Delivery{"g", 2, Stamp{1, 1}, 3})
		}, []Kind{Lost}},
		{"an offset is given out twice", func(p *Partition) { p.Acks[1].Offset = 0 }, []Kind{TwoValues}},
		{"a consumer is given another value", func(p *Partition) { p.Deliveries[1].Stamp = a1 }, []Kind{TwoValues}},
		{"a retry is stored again", func(p *Partition) { grow(p, b0) }, []Kind{Duplicated}},
		{"a record comes from nowhere", func(p *Partition) { grow(p, Stamp{5, 0}) }, []Kind{Invented}},
		{"a producer's records swap places", func(p *Partition) {
			p.Log[0], p.Log[2] = a1, a0
			p.Acks[0].Offset, p.Acks[2].Offset = 2, 0
			p.Deliveries[0].Stamp, p.Deliveries[3].Stamp = a1, a0
		}, []Kind{Reordered}},
		{"a consumer goes back", func(p *Partition) {
			p.Deliveries = append(p.Deliveries, Delivery{"g", 2, a0, 0})
		}, []Kind{Reordered}},
		{"a consumer is given a record twice", func(p *Partition) { p.Deliveries[2].Turn = 1 }, []Kind{Duplicated}},
		{"a group skips a record", func(p *Partition) { p.Deliveries = p.Deliveries[1:] }, []Kind{Unseen}},
		{"only another group sees a record", func(p *Partition) { p.Deliveries[3].Group = "h" }, []Kind{Unseen}},

		{"an acknowledged commit is gone", func(p *Partition) { p.Lookups[3].Offset = 1 }, []Kind{CommitLost}},
		{"the only commit is gone", func(p *Partition) { p.Lookups[1].Offset = NoOffset }, []Kind{CommitLost}},
		{"a commit that was read is taken back", func(p *Partition) { lookUp(p, Span{42, 43}, 1) }, []Kind{CommitRewound}},
		{"an unanswered commit is read and taken back", func(p *Partition) {
			lookUp(p, Span{14, 15}, 2)
			lookUp(p, Span{16, 17}, 1)
		}, []Kind{CommitRewound}},
		{"an offset is read before it is committed", func(p *Partition) { p.Lookups[1].Offset = 3 }, []Kind{CommitUnknown}},
		{"an unanswered commit lands late", func(p *Partition) { lookUp(p, Span{42, 43}, 2) }, nil},
		{"a lookup overlaps a commit", func(p *Partition) { lookUp(p, Span{29, 35}, 1) }, nil},
		{"a group commits a lower offset", func(p *Partition) {
			p.Commits = append(p.Commits, Commit{Span{44, 45}, "g", 1, true})
			lookUp(p, Span{46, 47}, 1)
		}, nil},

		{"only an old record is acknowledged after healing", func(p *Partition) { p.Acks[2].Start = 19 }, []Kind{NoProgress}},
		{"a record is acknowledged too late", func(p *Partition) { p.Acks[2].End = 51 }, []Kind{NoProgress}},
		{"no commit is answered after healing", func(p *Partition) { p.Commits[2].Acknowledged = false }, []Kind{NoProgress}},
	} {
		h := good()
		tc.spoil(&h.Partitions[0])
		if found := h.Check(); !slices.Equal(kinds(found), tc.want) {
			t.Errorf("when %s: found %q, want %q", tc.name, found, tc.want)
		}
	}
}

func TestAnUnfinishedHistoryIsCheckedWithoutItsLog(t *testing.T) {
	h := good()
	p := &h.Partitions[0]
	if p.Log = nil; h.CheckUnfinished() != nil {
		t.Errorf("a good history has %q", h.CheckUnfinished())
	}
	p.Acks = p.Acks[:2]
	p.Deliveries[0].Stamp = a1
	if got, want := kinds(h.CheckUnfinished()), []Kind{NoProgress, TwoValues}; !slices.Equal(got, want) {
		t.Errorf("found %q, want %q", got, want)
	}
}
