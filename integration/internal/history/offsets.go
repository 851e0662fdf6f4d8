package history

import (
	"cmp"
	"slices"
	"time"
)

// checkOffsetsWereCommitted demands that a group's offset comes from a transaction whose commit had been asked for.
func (c *pipelineChecker) checkOffsetsWereCommitted() {
	for _, l := range c.Lookups {
		if l.Offset == NoOffset {
			continue
		}
		switch t := c.transaction(l.Transaction); {
		case t == nil || t.Group != l.Group || t.Offsets[l.Partition] != l.Offset:
			c.report(CommitUnknown, "%s has offset %d in partition %d, which transaction %d did not send", l.Group, l.Offset, l.Partition, l.Transaction)
		case !t.mayHaveCommitted():
			c.report(AbortedRead, "%s has offset %d in partition %d, from transaction %d; it was %s in %s",
				l.Group, l.Offset, l.Partition, l.Transaction, t.Outcome, t.Flow)
		case l.End < t.CommitAsked:
			c.report(AbortedRead, "%s had the offset of transaction %d at %v, while it was still open", l.Group, l.Transaction, l.End)
		}
	}
}

// checkOffsetsHaveOutputs demands the outputs of a transaction whose offset was seen.
func (c *pipelineChecker) checkOffsetsHaveOutputs() {
	reported := map[int32]bool{}
	for _, l := range c.Lookups {
		t := c.transaction(l.Transaction)
		if l.Offset != NoOffset && t != nil && t.mayHaveCommitted() && !c.wasRead(l.Transaction) && !reported[l.Transaction] {
			reported[l.Transaction] = true
			c.report(Torn, "%s has the offset of transaction %d at %v, and nobody got its outputs", l.Group, l.Transaction, l.End)
		}
	}
}

// checkOutputsHaveOffsets demands that once a transaction is known to have
// committed, a stable offset is never from before it. Without require_stable an
// offset may lag, as a commit is acknowledged before its markers are written.
func (c *pipelineChecker) checkOutputsHaveOffsets() {
	type cursor struct {
		group     string
		partition int32
	}
	commits := c.knownCommits()
	lookups := slices.SortedFunc(slices.Values(c.Lookups), func(a, b TransactionLookup) int { return cmp.Compare(a.Start, b.Start) })
	furthest, reported := map[cursor]knownCommit{}, map[int32]bool{}
	for _, l := range lookups {
		for ; len(commits) > 0 && commits[0].since < l.Start; commits = commits[1:] {
			for partition, offset := range commits[0].Offsets {
				at := cursor{commits[0].Group, partition}
				if known, ok := furthest[at]; !ok || offset > known.Offsets[partition] {
					furthest[at] = commits[0]
				}
			}
		}
		known, ok := furthest[cursor{l.Group, l.Partition}]
		if ok && l.Stable && l.Offset < known.Offsets[l.Partition] && !reported[known.number] {
			reported[known.number] = true
			c.report(Torn, "%s has offset %d in partition %d at %v, and transaction %d had committed %d by %v",
				l.Group, l.Offset, l.Partition, l.End, known.number, known.Offsets[l.Partition], known.since)
		}
	}
}

// knownCommit is a transaction, and the time at which it was acknowledged or first read.
type knownCommit struct {
	*Transaction
	number int32
	since  time.Duration
}

// knownCommits are in order of time.
func (c *pipelineChecker) knownCommits() (commits []knownCommit) {
	for number, t := range c.Transactions {
		since, known := c.firstRead[int32(number)]
		if t.Outcome == Committed && (!known || t.End < since) {
			since, known = t.End, true
		}
		if known {
			commits = append(commits, knownCommit{t, int32(number), since})
		}
	}
	slices.SortFunc(commits, func(a, b knownCommit) int { return cmp.Compare(a.since, b.since) })
	return commits
}
