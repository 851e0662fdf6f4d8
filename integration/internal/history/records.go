package history

import "slices"

// checkRecords demands that the log holds exactly what was sent, once, and in each producer's order.
func (c *checker) checkRecords() {
	sent := make(map[Stamp]bool, len(c.Acks))
	for _, a := range c.Acks {
		sent[a.Stamp] = true
	}
	stored := make(map[Stamp]int, len(c.Log))
	latest := map[int32]int32{}
	for offset, s := range c.Log {
		if first, ok := stored[s]; ok {
			c.report(Duplicated, "%v is at offsets %d and %d", s, first, offset)
			continue
		}
		stored[s] = offset
		switch {
		case !sent[s]:
			c.report(Invented, "%v, at offset %d, was never sent", s, offset)
		case s.Serial < latest[s.Producer]:
			c.report(Reordered, "%v is at offset %d, after record %d", s, offset, latest[s.Producer])
		default:
			latest[s.Producer] = s.Serial
		}
	}
	c.eachClaim(func(how string, s Stamp, offset int64) {
		if at, ok := stored[s]; !ok {
			c.report(Lost, "%v was %s at offset %d", s, how, offset)
		} else if offset < 0 || offset >= int64(len(c.Log)) {
			c.report(Lost, "%v was %s at offset %d, and only a copy at %d is left", s, how, offset, at)
		}
	})
}

// eachClaim visits everything that a client was told is at an offset.
func (c *checker) eachClaim(visit func(how string, s Stamp, offset int64)) {
	for _, a := range c.Acks {
		visit("acknowledged", a.Stamp, a.Offset)
	}
	for _, d := range c.Deliveries {
		visit("delivered", d.Stamp, d.Offset)
	}
}

// checkOffsets demands that all agree on what each offset holds.
func (c *checker) checkOffsets() {
	held := make(map[int64]Stamp, len(c.Acks))
	for offset, s := range c.Log {
		held[int64(offset)] = s
	}
	c.eachClaim(func(how string, s Stamp, offset int64) {
		if other, ok := held[offset]; !ok {
			held[offset] = s
		} else if other != s {
			c.report(TwoValues, "offset %d holds %v, and %v was %s there", offset, other, s, how)
		}
	})
}

// checkTurns demands that a consumer goes forward while it holds a partition.
// The next holder starts at the last commit, and so may see records again.
func (c *checker) checkTurns() {
	last := map[int64]int64{}
	for _, d := range c.Deliveries {
		switch before, ok := last[d.Turn]; {
		case ok && d.Offset == before:
			c.report(Duplicated, "a member of %s got offset %d twice running", d.Group, d.Offset)
		case ok && d.Offset < before:
			c.report(Reordered, "a member of %s got offset %d after %d", d.Group, d.Offset, before)
		}
		last[d.Turn] = d.Offset
	}
}

// checkDeliveries demands that each group has seen the whole log.
func (c *checker) checkDeliveries(groups []string) {
	for _, group := range groups {
		seen := make([]bool, len(c.Log))
		for _, d := range c.Deliveries {
			if d.Group == group && d.Offset >= 0 && d.Offset < int64(len(seen)) {
				seen[d.Offset] = true
			}
		}
		for offset := 0; offset < len(seen); offset++ {
			if first := offset; !seen[first] {
				for offset+1 < len(seen) && !seen[offset+1] {
					offset++
				}
				c.report(Unseen, "%s never got offsets %d to %d", group, first, offset)
			}
		}
	}
}

// checkProgress demands, within each healing, a new record and a new commit by each group.
func (c *checker) checkProgress(healings []Healing, groups []string) {
	for _, h := range healings {
		if !slices.ContainsFunc(c.Acks, func(a Ack) bool { return h.covers(a.Span) }) {
			c.report(NoProgress, "no new record was acknowledged in the %v after %s", h.End-h.Start, h.Fault)
			continue
		}
		for _, group := range groups {
			if !slices.ContainsFunc(c.Commits, func(m Commit) bool { return m.Group == group && m.Acknowledged && h.covers(m.Span) }) {
				c.report(NoProgress, "%s consumed and committed nothing in the %v after %s", group, h.End-h.Start, h.Fault)
			}
		}
	}
}
