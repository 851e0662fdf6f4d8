package history

import (
	"slices"
	"testing"
	"time"
)

var left, right = TopicPartition{"left", 0}, TopicPartition{"right", 0}

// The transactions of goodPipeline that tests spoil.
const (
	aborted   = 0
	abandoned = 1
	fenced    = 2
	committed = 3
	// tookEffect and cameToNothing are in doubt.
	tookEffect    = 10
	cameToNothing = 11
	final         = 12
)

// attempt adds a transaction that handles one input. The nth lasts from 10n to
// 10n+5, asks to commit at 10n+3, and has offset n in both topics.
func attempt(p *Pipeline, flow Flow, protocol Protocol, outcome Outcome, input int64) int32 {
	n := len(p.Transactions)
	start := time.Duration(10 * n)
	p.Transactions = append(p.Transactions, &Transaction{
		Span: Span{start, start + 5}, CommitAsked: start + 3, Group: "g", Flow: flow, Protocol: protocol, Outcome: outcome,
		Outputs: []Output{{Input{0, input}, left, int64(n)}, {Input{0, input}, right, int64(n)}},
		Offsets: map[int32]int64{0: input + 1},
	})
	return int32(n)
}

func show(r Reader, n int32) {
	for index, partition := range []TopicPartition{left, right} {
		r[partition] = append(r[partition], Reading{OutputID{n, int32(index)}, int64(n), time.Duration(10*n + 4)})
		slices.SortFunc(r[partition], func(a, b Reading) int { return int(a.Offset - b.Offset) })
	}
}

func hide(r Reader, n int32, partitions ...TopicPartition) {
	for _, partition := range partitions {
		r[partition] = slices.DeleteFunc(r[partition], func(r Reading) bool { return r.ID.Transaction == n })
	}
}

// findOffset adds a stable lookup that finds the offset of transaction n.
func findOffset(p *Pipeline, at time.Duration, n int32) *TransactionLookup {
	p.Lookups = append(p.Lookups, TransactionLookup{Lookup{Span{at, at + 1}, "g", p.Transactions[n].Offsets[0]}, 0, n, true})
	return &p.Lookups[len(p.Lookups)-1]
}

func publish(p *Pipeline, n int32) {
	for _, r := range p.Readers {
		show(r, n)
	}
}

// goodPipeline has every outcome in both flows, and two readers.
func goodPipeline() *Pipeline {
	p := &Pipeline{Groups: []string{"g"}, Topics: []string{"left", "right"}, Inputs: []int64{0}, Readers: []Reader{{}, {}}}
	handle := func(flow Flow, protocol Protocol, outcome Outcome) {
		n := attempt(p, flow, protocol, outcome, p.Inputs[0])
		publish(p, n)
		findOffset(p, time.Duration(10*n+6), n)
		p.Inputs[0]++
	}
	for _, flow := range []Flow{OldFlow, Version2} {
		for _, outcome := range []Outcome{Aborted, Abandoned, Fenced} {
			attempt(p, flow, Classic, outcome, p.Inputs[0])
		}
		handle(flow, Classic, Committed)
		handle(flow, Consumer, Committed)
	}
	handle(Version2, Classic, InDoubt)
	attempt(p, Version2, Classic, InDoubt, p.Inputs[0])
	handle(Version2, Classic, Committed)
	p.Healings = []Healing{{Span{115, 130}, "a fault"}}
	p.Settlings = []Settling{{
		Healing: p.Healings[0], Unstable: map[string][]int32{"g": nil},
		Ends: map[TopicPartition]int64{left: 12, right: 12}, Stable: map[TopicPartition]int64{left: 12, right: 13},
	}}
	return p
}

func TestThePipelineCheckerFindsExactlyWhatIsWrong(t *testing.T) {
	vanish := func(p *Pipeline, n int32) {
		for _, r := range p.Readers {
			hide(r, n, left, right)
		}
	}
	forgetOffset := func(p *Pipeline, n int32) {
		p.Lookups = slices.DeleteFunc(p.Lookups, func(l TransactionLookup) bool { return l.Transaction == n })
	}
	for _, tc := range []struct {
		name  string
		spoil func(*Pipeline)
		want  []Kind
	}{
		{"nothing", func(*Pipeline) {}, nil},

		{"an aborted transaction is read", func(p *Pipeline) { show(p.Readers[1], aborted) }, []Kind{AbortedRead}},
		{"a time-out commits", func(p *Pipeline) { publish(p, abandoned) }, []Kind{AbortedRead}},
		{"a fenced instance commits", func(p *Pipeline) { publish(p, fenced) }, []Kind{AbortedRead}},
		{"an interrupted transaction is read", func(p *Pipeline) { publish(p, attempt(p, OldFlow, Classic, Interrupted, 0)) }, []Kind{AbortedRead}},
		{"an open transaction is read, and commits later", func(p *Pipeline) { p.Readers[0][left][0].At = 32 }, []Kind{AbortedRead}},
		{"an aborted offset is read", func(p *Pipeline) { findOffset(p, 6, aborted) }, []Kind{AbortedRead}},
		{"a pending offset is read", func(p *Pipeline) { findOffset(p, 31, committed).Stable = false }, []Kind{AbortedRead}},

		{"one topic lacks its part", func(p *Pipeline) { hide(p.Readers[0], committed, right) }, []Kind{Torn}},
		{"a commit in doubt takes effect in one topic", func(p *Pipeline) {
			hide(p.Readers[0], tookEffect, left)
			hide(p.Readers[1], tookEffect, left)
		}, []Kind{Torn}},
		{"an acknowledged commit lacks its offset", func(p *Pipeline) { findOffset(p, 46, committed) }, []Kind{Torn}},
		{"outputs are read before their offset is stable", func(p *Pipeline) { findOffset(p, 105, tookEffect-1) }, []Kind{Torn}},
		{"the first offset is gone", func(p *Pipeline) { findOffset(p, 36, committed).Offset = NoOffset }, []Kind{Torn}},
		{"an offset lags without require_stable", func(p *Pipeline) { findOffset(p, 46, committed).Stable = false }, nil},
		{"a lookup overlaps a commit", func(p *Pipeline) { findOffset(p, 43, committed) }, nil},
		{"an offset lacks its outputs", func(p *Pipeline) { findOffset(p, 116, cameToNothing) }, []Kind{Torn}},
		{"an offset lacks its outputs, and the group moves on", func(p *Pipeline) { vanish(p, tookEffect) }, []Kind{NeverHandled, Torn}},

		{"an acknowledged commit is undone", func(p *Pipeline) { attempt(p, OldFlow, Classic, Committed, 0) }, []Kind{TransactionLost}},
		{"a transaction that was read is undone", func(p *Pipeline) { hide(p.Readers[1], tookEffect, left, right) }, []Kind{TransactionLost}},

		{"an input is handled again", func(p *Pipeline) { publish(p, attempt(p, OldFlow, Classic, Committed, 2)) }, []Kind{HandledTwice}},
		{"a commit in doubt takes effect after its inputs were handled again", func(p *Pipeline) { publish(p, cameToNothing) }, []Kind{HandledTwice}},
		{"an input is skipped", func(p *Pipeline) {
			vanish(p, tookEffect)
			forgetOffset(p, tookEffect)
		}, []Kind{NeverHandled}},
		{"the last input is left", func(p *Pipeline) { p.Inputs[0]++ }, []Kind{NeverHandled}},
		{"only another group handles an input", func(p *Pipeline) {
			p.Transactions[tookEffect].Group = "h"
			forgetOffset(p, tookEffect)
		}, []Kind{NeverHandled}},

		{"a last stable offset is stuck", func(p *Pipeline) { p.Settlings[0].Stable[left] = 11 }, []Kind{Hanging}},
		{"a partition gives no end", func(p *Pipeline) { p.Settlings[0].Ends[left] = NoOffset }, []Kind{Hanging}},
		{"an offset stays unstable", func(p *Pipeline) { p.Settlings[0].Unstable["g"] = []int32{0} }, []Kind{Hanging}},
		{"nothing commits after healing", func(p *Pipeline) { p.Transactions[final].Outcome = InDoubt }, []Kind{NoProgress}},

		{"an output is stored twice", func(p *Pipeline) { show(p.Readers[0], committed) }, []Kind{Duplicated}},
		{"an output moves", func(p *Pipeline) { p.Readers[0][left][0].Offset-- }, []Kind{TwoValues}},
		{"a reader goes back", func(p *Pipeline) { slices.Reverse(p.Readers[0][left]) }, []Kind{Reordered}},
		{"an output comes from nowhere", func(p *Pipeline) {
			p.Readers[0][left] = append(p.Readers[0][left], Reading{OutputID{99, 0}, 99, 200})
		}, []Kind{Invented}},
		{"an offset comes from nowhere", func(p *Pipeline) { findOffset(p, 200, final).Offset++ }, []Kind{CommitUnknown}},

		{"nothing times out in one flow", func(p *Pipeline) { p.Transactions[abandoned].Flow = Version2 }, []Kind{Untested}},
		{"nobody is fenced in one flow", func(p *Pipeline) { p.Transactions[fenced].Outcome = Interrupted }, []Kind{Untested}},
		{"a client falls back to the classic protocol", func(p *Pipeline) { p.Transactions[committed+1].Protocol = Classic }, []Kind{Untested}},
		{"an abort had nothing to hide", func(p *Pipeline) {
			outputs := p.Transactions[aborted].Outputs
			outputs[0].Offset, outputs[1].Offset = NoOffset, NoOffset
		}, []Kind{Untested}},
	} {
		p := goodPipeline()
		tc.spoil(p)
		if found := p.Check(); !slices.Equal(kinds(found), tc.want) {
			t.Errorf("when %s: found %q, want %q", tc.name, found, tc.want)
		}
	}
}

func TestAnUnfinishedPipelineIsNotBlamedForWhatIsUnread(t *testing.T) {
	p := goodPipeline()
	hide(p.Readers[0], final, left, right)
	hide(p.Readers[1], final, right)
	if found := p.CheckUnfinished(); found != nil {
		t.Errorf("a good history has %q", found)
	}
	show(p.Readers[0], aborted)
	p.Settlings[0].Stable[left] = 0
	if got, want := kinds(p.CheckUnfinished()), []Kind{AbortedRead, Hanging}; !slices.Equal(got, want) {
		t.Errorf("found %q, want %q", got, want)
	}
}
