package tier

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/quiremq/quire/internal/metapb"
)

const reviewedAtMs = 1000

// chainOf has a ledger of 10 bytes for each letter: l is local, b in both tiers, e evicted, and o open.
// Ledger n was closed, or opened, at 100 n, which is also the time of its newest record.
func chainOf(letters string) Chain {
	c := Chain{Topic: &metapb.Topic{}, Movable: max(len(letters)-1, 0)}
	for i, letter := range letters {
		at := int64(100 * (i + 1))
		l := &metapb.Ledger{Id: uint64(i + 1), End: &metapb.LedgerEnd{Bytes: 10, MaxTime: at, ClosedAtMs: at}, Fragments: []*metapb.Fragment{{Ensemble: []uint64{1}}}}
		switch letter {
		case 'b':
			l.Offload = &metapb.Offload{}
		case 'e':
			l.Offload, l.Fragments[0].Ensemble = &metapb.Offload{}, nil
		case 'o':
			c.Open, l.End = l.End, nil
		}
		c.Ledgers = append(c.Ledgers, l)
	}
	return c
}

// describe has a letter for each ledger: Upload, Evict, Spare, Held, Roll, Close, or a dot.
func describe(c Chain, w Work) string {
	letters := []byte(strings.Repeat(".", len(c.Ledgers)))
	for letter, ledgers := range map[byte][]*metapb.Ledger{'U': w.Upload, 'E': w.Evict, 'S': w.Spare, 'H': w.Held} {
		for _, l := range ledgers {
			letters[l.Id-1] = letter
		}
	}
	if w.Roll {
		letters[len(letters)-1] = 'R'
	} else if w.Close {
		letters[len(letters)-1] = 'C'
	}
	return string(letters)
}

func TestReview(t *testing.T) {
	type scene struct {
		Policy
		Chain
		youngestMs int64
	}
	for _, c := range []struct {
		name, ledgers, want string
		change              func(*scene)
	}{
		{"by default what is closed is uploaded, and stays", "ebllo", ".SUU.", func(*scene) {}},
		{"no ledgers", "", "", func(*scene) {}},
		{"tiering is off", "blo", "...", func(s *scene) { s.Enabled, s.LocalMs = false, 0 }},
		{"without uploads, copies are still evicted", "blo", "E..", func(s *scene) { s.Uploads, s.LocalMs = false, 0 }},
		{"the newest checkpoint stays", "bbll", "EE..", func(s *scene) { s.Movable, s.LocalBytes = 2, 0 }},
		{"eviction by age", "bbbo", "EES.", func(s *scene) { s.LocalMs = 800 }},
		{"eviction by the bytes that follow", "bbbo", "EES.", func(s *scene) { s.LocalBytes = 20 }},
		{"evicted bytes do not count", "beeo", "S...", func(s *scene) { s.LocalBytes = 20 }},
		{"only an uploaded ledger is evicted", "lbo", "UE.", func(s *scene) { s.LocalBytes = 0 }},
		{"an old ledger waits for a young one ahead", "bbo", "SS.", func(s *scene) {
			s.LocalMs, s.Ledgers[0].End.MaxTime, s.Ledgers[0].End.ClosedAtMs = 500, 900, 900
		}},
		{"a time in the future keeps nothing", "bbo", "ES.", func(s *scene) { s.LocalMs, s.Ledgers[0].End.MaxTime = 900, 1<<60 }},
		{"no time is not an old one", "bo", "S.", func(s *scene) { s.LocalMs, s.Ledgers[0].End.MaxTime = 950, -1 }},
		{"lag by age", "lllo", "UUH.", func(s *scene) { s.LagMs = 800 }},
		{"lag by bytes", "lllo", "UHH.", func(s *scene) { s.LagMs, s.LagBytes = -1, 30 }},
		{"the local retention ends any lag", "lllo", "UHH.", func(s *scene) { s.LagMs, s.LocalMs = -1, 900 }},
		{"an idle open ledger is rolled", "eo", ".R", func(s *scene) { s.LocalMs = 800 }},
		{"so is a closed last one", "el", ".R", func(s *scene) { s.LocalMs = 800 }},
		{"but not while it is young", "eo", "..", func(s *scene) { s.LocalMs, s.youngestMs = 0, 801 }},
		{"nor while it is written to", "eo", "..", func(s *scene) { s.LocalMs, s.Open.MaxTime = 100, 990 }},
		{"nor if it is empty", "eo", "..", func(s *scene) { s.LocalMs, s.Open.Bytes = 0, 0 }},
		{"nor while it is being recovered", "eo", "..", func(s *scene) { s.LocalMs, s.Open = 0, nil }},
		{"an operator forces uploads", "llo", "UUR", func(s *scene) { s.LagMs, s.Topic.OffloadBefore = -1, 4 }},
		{"but not of later ledgers", "llo", "UH.", func(s *scene) { s.LagMs, s.Topic.OffloadBefore = -1, 2 }},
		{"an empty ledger is then only closed", "bo", "SC", func(s *scene) { s.Topic.OffloadBefore, s.Open.Bytes = 3, 0 }},
		{"an operator forces evictions", "bbo", "ES.", func(s *scene) { s.Topic.EvictBefore = 2 }},
	} {
		s := scene{Policy: Policy{Enabled: true, Uploads: true, LagBytes: -1, LocalMs: -1, LocalBytes: -1}, Chain: chainOf(c.ledgers)}
		c.change(&s)
		if got := describe(s.Chain, s.Review(s.Chain, reviewedAtMs, s.youngestMs)); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

// candidates have the ids 1, 2, 3 and so on, and were closed at 100 times that.
func candidates(mebibytes ...int64) (all []Candidate) {
	for i, size := range mebibytes {
		all = append(all, Candidate{Ledger: &metapb.Ledger{Id: uint64(i + 1), End: &metapb.LedgerEnd{Bytes: size * mib, ClosedAtMs: int64(100 * (i + 1))}}})
	}
	return all
}

func TestPack(t *testing.T) {
	asTheyAre := func([]Candidate) {}
	for _, c := range []struct {
		name           string
		mebibytes      []int64
		closedBeforeMs int64
		change         func([]Candidate)
		want           string
	}{
		{"nothing", nil, 1000, asTheyAre, "[]"},
		{"small ledgers wait", []int64{1, 1}, 99, asTheyAre, "[]"},
		{"until the oldest is due", []int64{1, 1}, 100, asTheyAre, "[[1 2]]"},
		{"or one is urgent", []int64{1, 1}, 0, func(c []Candidate) { c[1].Urgent = true }, "[[1 2]]"},
		{"or they fill an object", []int64{8, 8, 8}, 0, asTheyAre, "[[1 2]]"},
		{"a large one goes alone and at once", []int64{1, 16, 1}, 0, asTheyAre, "[[2]]"},
		{"and does not part small ones", []int64{1, 16, 1, 16}, 100, asTheyAre, "[[1 3] [2] [4]]"},
		{"namespaces share nothing", []int64{1, 1, 1}, 1000, func(c []Candidate) { c[1].Namespace = "b" }, "[[1 3] [2]]"},
		{"not even urgency", []int64{1, 1}, 0, func(c []Candidate) { c[0].Urgent, c[1].Namespace = true, "b" }, "[[1]]"},
		{"those of one retention lie together", []int64{8, 8, 8, 8}, 0, func(c []Candidate) { c[0].RetentionMs, c[2].RetentionMs = 5, 5 }, "[[1 3] [2 4]]"},
		{"as do those of one partition", []int64{1, 1, 1}, 1000, func(c []Candidate) { c[1].Ledger.Index = 1 }, "[[1 3 2]]"},
		{"first uploads go first", []int64{16, 16}, 0, func(c []Candidate) { c[0].Ledger.Offload = &metapb.Offload{Object: 9} }, "[[2] [1]]"},
	} {
		all := candidates(c.mebibytes...)
		c.change(all)
		slices.Reverse(all)
		var got [][]uint64
		for i, pack := range Pack(all, c.closedBeforeMs) {
			got = append(got, nil)
			for _, packed := range pack {
				got[i] = append(got[i], packed.Ledger.Id)
			}
		}
		if fmt.Sprint(got) != c.want {
			t.Errorf("%s: got %v, want %s", c.name, got, c.want)
		}
	}
}

func TestTenThousandTinyLedgersMakeThreeObjects(t *testing.T) {
	var sizes []int
	for _, pack := range Pack(candidates(make([]int64, 10_000)...), 1<<60) {
		sizes = append(sizes, len(pack))
	}
	if !slices.Equal(sizes, []int{4096, 4096, 1808}) {
		t.Errorf("got objects of %v ledgers", sizes)
	}
}
