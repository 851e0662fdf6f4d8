package history

import (
	"slices"
	"testing"
	"time"
)

// jobs has two records of key a and one of key b.
var jobs = []Job{{"a", Stamp{0, 0}}, {"a", Stamp{0, 1}}, {"b", Stamp{0, 2}}}

// hold is fetched from a time, answered 10 later, and confirmed. Each request takes 2.
func hold(member string, offset int64, at time.Duration, verdict Verdict) *Hold {
	h := &Hold{Member: member, Offset: offset, Job: jobs[offset], Fetch: Span{at, at + 2}, Verdict: verdict}
	if verdict != Silence {
		h.Answer, h.Fate = Span{at + 10, at + 12}, Confirmed
	}
	return h
}

// The places of some holds in goodShares.
const released, unanswered, firstOfA, secondOfA, handedBack, onlyOfB = 0, 1, 2, 3, 4, 5

func goodShares(keyed bool) *Shares {
	p := SharePartition{Cursor: 3, Holds: []*Hold{
		hold("m", 0, 0, Released), hold("n", 0, 20, Silence), hold("m", 0, 130, Accepted), hold("n", 1, 150, Accepted),
		hold("o", 2, 0, HandedBack), hold("p", 2, 20, Accepted),
	}}
	return &Shares{
		Jobs: [][]Job{jobs}, Groups: []*ShareGroup{{Name: "g", Keyed: keyed, Lock: 100, Partitions: []SharePartition{p}}},
		Healings: []Healing{{Span{140, 200}, "a fault"}},
	}
}

func add(holds ...*Hold) func(*SharePartition) {
	return func(p *SharePartition) { p.Holds = append(p.Holds, holds...) }
}

var shareCases = []struct {
	name  string
	spoil func(*SharePartition)
	// want is found under either type, and keyed under key_shared besides.
	want, keyed []Kind
}{
	{"nothing", add(), nil, nil},
	{"a record is never delivered", func(p *SharePartition) { p.Holds = p.Holds[:handedBack] }, []Kind{Lost, Untested}, nil},
	{"a released record never returns", func(p *SharePartition) { p.Holds[onlyOfB].Verdict = Released }, []Kind{Lost}, nil},
	{"a refused acceptance counts", func(p *SharePartition) { p.Holds[firstOfA].Fate = Refused }, []Kind{Lost}, []Kind{Overtaken}},
	{"an unconfirmed acceptance counts", func(p *SharePartition) { p.Holds[firstOfA].Fate = Unconfirmed }, nil, nil},
	{"an unconfirmed acceptance does not count", func(p *SharePartition) {
		p.Holds[onlyOfB].Fate = Unconfirmed
		add(hold("m", 2, 300, Accepted))(p)
	}, nil, nil},
	{"an accepted record returns", add(hold("m", 2, 300, Accepted)), []Kind{Returned}, nil},
	{"it returns in the reply that confirms it", add(hold("p", 2, 30, Accepted)), []Kind{Returned}, nil},
	{"a late acceptance is confirmed after another member's", func(p *SharePartition) {
		h := p.Holds[unanswered]
		h.Verdict, h.Answer, h.Fate = Accepted, Span{170, 172}, Confirmed
		add(hold("m", 2, -200, Silence))(p)
	}, nil, nil},
	{"a lock ends early", func(p *SharePartition) { p.Holds[firstOfA].Fetch = Span{110, 119} }, nil, []Kind{TwoInFlight}},
	{"a parked fetch gets a record as its lock ends", func(p *SharePartition) { p.Holds[firstOfA].Fetch = Span{110, 120} }, nil, nil},
	{"a reply outlasts its lock", func(p *SharePartition) { p.Holds[unanswered].Fetch.End = 400 }, nil, nil},
	{"two members get one record", func(p *SharePartition) { p.Holds[onlyOfB].Fetch = Span{3, 5} }, nil, []Kind{TwoInFlight}},
	{"a key's next record goes out too soon", func(p *SharePartition) {
		add(hold("o", 1, 133, Released))(p)
	}, nil, []Kind{Overtaken, TwoInFlight}},
	{"a key's next record passes a released one", func(p *SharePartition) {
		p.Holds[released] = hold("m", 0, -50, Released)
		add(hold("o", 1, -20, Released))(p)
	}, nil, []Kind{Overtaken}},
	{"a key goes back after an unconfirmed acceptance", func(p *SharePartition) {
		p.Holds[firstOfA].Fate = Unconfirmed
		add(hold("m", 0, 300, Accepted))(p)
	}, nil, []Kind{Overtaken}},
	{"a record changes", func(p *SharePartition) { p.Holds[onlyOfB].Job.Stamp.Serial = 9 }, []Kind{TwoValues}, nil},
	{"a record was never written", add(&Hold{Offset: 3, Verdict: Silence}), []Kind{Invented}, nil},
	{"the cursor is stuck", func(p *SharePartition) { p.Cursor = 2 }, []Kind{NoProgress}, nil},
	{"the cursor runs ahead", func(p *SharePartition) { p.Cursor = 4 }, []Kind{CommitUnknown}, nil},
	{"nothing is confirmed after healing", func(p *SharePartition) { p.Holds[secondOfA].Fate = Unconfirmed }, []Kind{NoProgress}, nil},
	{"no release is confirmed", func(p *SharePartition) { p.Holds[released].Fate = Unconfirmed }, []Kind{Untested}, nil},
}

func TestTheShareCheckerFindsExactlyWhatIsWrong(t *testing.T) {
	for _, tc := range shareCases {
		for _, keyed := range []bool{false, true} {
			shares, want := goodShares(keyed), slices.Clone(tc.want)
			if keyed {
				want = append(want, tc.keyed...)
			}
			slices.Sort(want)
			tc.spoil(&shares.Groups[0].Partitions[0])
			if found := shares.Check(); !slices.Equal(kinds(found), want) {
				t.Errorf("when %s (keyed: %t): found %q, want %q", tc.name, keyed, found, want)
			}
		}
	}
}

func TestAnUnfinishedShareHistoryMayLackRecords(t *testing.T) {
	shares := goodShares(true)
	p := &shares.Groups[0].Partitions[0]
	p.Holds, p.Cursor, shares.Jobs[0] = p.Holds[:onlyOfB], 0, jobs[:1]
	if found := shares.CheckUnfinished(); len(found) > 0 {
		t.Errorf("found %q", found)
	}
	add(hold("m", 1, 300, Accepted))(p)
	if found := shares.CheckUnfinished(); !slices.Equal(kinds(found), []Kind{Returned}) {
		t.Errorf("found %q, want %q", found, Returned)
	}
}
