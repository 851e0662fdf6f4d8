package machine

import "regexp/syntax"

// The memory of each of these, beside its names and metadata.
const (
	groupWeight        = 1024
	subscriptionWeight = 768
	// cursorWeight has freeMetadataBytes in it, so that no commit is refused for a little more of that.
	cursorWeight, freeMetadataBytes = 192, 64
	rangeWeight                     = 64
	// memberWeight has freeAssignmentBytes in it, likewise.
	memberWeight, freeAssignmentBytes = 1536, 256
	nameWeight                        = 96
	assignedWeight                    = 64
	patternWeight, stepWeight         = 2048, 64
)

// weight is what a group counts against the Room, as of its last weighing.
type weight struct {
	stored, members int
	// A weighing looks at items, so the next waits until as many bytes have stirred the group, or members have gone.
	items, stirred, headcount int
}

// reweigh follows a step.
func (s *step) reweigh(in Input) {
	switch in := in.(type) {
	case Start:
		s.weighAll()
	case Join:
		// A join is stored only with the assignment, which may never come.
		s.stir(s.groups[in.Group], classicWeight(in.Member, in.Client, in.Protocols))
	case Written:
		if g := in.Write.group; g == nil {
			s.weighAll()
		} else {
			s.stir(s.groups[g.id], len(in.Write.Record))
		}
	}
}

func (m *Machine) weighAll() {
	for _, g := range m.groups {
		m.setWeight(g, g.weigh())
	}
}

func (m *Machine) stir(g *group, bytes int) {
	if g == nil {
		return
	}
	w := &g.weight
	if w.stirred += bytes; w.stirred >= w.items || 8*g.headcount() < 7*w.headcount {
		m.setWeight(g, g.weigh())
	}
}

func (m *Machine) setWeight(g *group, w weight) {
	m.room.Stored.Add(g.id.Namespace, int64(w.stored-g.weight.stored))
	m.room.Members.Add(g.id.Namespace, int64(w.members-g.weight.members))
	g.weight = w
}

func (g *group) headcount() int {
	if g.consumer != nil {
		return len(g.consumer.members)
	}
	return len(g.classic.members)
}

func (g *group) weigh() weight {
	w := weight{stored: groupWeight + len(g.id.Name) + 2*(len(g.classic.protocolType)+len(g.classic.protocol)), headcount: g.headcount()}
	for _, sub := range g.subscriptions {
		w.stored, w.items = w.stored+subscriptionWeight, w.items+len(sub)
		for _, c := range sub {
			if w.stored += c.weigh(); c.beyond != nil {
				w.stored += rangeWeight * (1 + c.beyond.marks.Len())
			}
		}
	}
	for _, partitions := range g.pending {
		for _, list := range partitions {
			for i := range list {
				w.stored, w.items = w.stored+list[i].weigh(), w.items+1
			}
		}
	}
	for _, m := range g.classic.members {
		w.members, w.items = w.members+classicWeight(m.Identity, m.client, m.protocols)+assignmentWeight(m.assignment), w.items+len(m.protocols)
	}
	if c := g.consumer; c != nil {
		for _, m := range c.members {
			w.members += m.weigh(m.id) + assignedWeight*(len(m.target)+len(m.held))
			w.items += 1 + len(m.topics) + len(m.protocols)
		}
		for text, p := range c.interest.patterns {
			if p.bytes == 0 {
				p.bytes = compiledWeight(text)
			}
			w.members += p.bytes + len(p.topics)*(nameWeight+len(p.audiences))
		}
	}
	return w
}

func (c *Cursor) weigh() int { return cursorWeight + max(len(c.Metadata)-freeMetadataBytes, 0) }

// classicWeight counts twice, for the live member and the stored one.
func classicWeight(who Identity, client Client, protocols []Protocol) int {
	bytes := len(who.MemberID) + len(client.ID) + optionalLength(who.InstanceID)
	for _, p := range protocols {
		bytes += nameWeight + len(p.Name) + len(p.Metadata)
	}
	return memberWeight + 2*bytes
}

func assignmentWeight(assignment []byte) int { return max(len(assignment)-freeAssignmentBytes, 0) }

func (p *profile) weigh(memberID string) int {
	bytes := optionalLength(p.rack) + len(p.pattern) + len(p.subscriber.User) + subscriptionBytes(p.topics)
	return classicWeight(Identity{memberID, p.instanceID}, p.client, p.protocols) + 2*bytes + nameWeight*len(p.topics)
}

func compiledWeight(pattern string) int {
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return patternWeight
	}
	return patternWeight + stepWeight*(countSteps(parsed)+countRanges(parsed))
}

func optionalLength(text *string) int {
	if text == nil {
		return 0
	}
	return len(*text)
}
