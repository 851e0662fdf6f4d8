package assess

import (
	"fmt"

	"github.com/quiremq/quire/internal/metapb"
)

// tally counts the things that share a fate, and names the first.
type tally struct {
	first string
	n     int
}

func (t *tally) add(name func() string) {
	if t.n++; t.n == 1 {
		t.first = name()
	}
}

func (t *tally) String() string {
	if t.n == 1 {
		return t.first
	}
	return fmt.Sprintf("%s and %d more", t.first, t.n-1)
}

func depend(tallies map[int32]*tally, nodes []int32, topic *metapb.Topic, chain *metapb.Chain) {
	for _, id := range nodes {
		if tallies[id] == nil {
			tallies[id] = new(tally)
		}
		tallies[id].add(func() string { return ChainName(topic, chain.Index) })
	}
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// whyNotSafe says what would be out of service with this node stopped too.
// Stopping a node that is already gone or on its way changes nothing.
func (s *survey) whyNotSafe(node *metapb.Node) []string {
	switch s.state(node) {
	case "stopping":
		return nil
	case "down":
		if s.Reports[node.Id] == nil {
			return nil
		}
		// The mark is a guess. A node that answers may still vote, and store entries.
		trusting := *s.Cluster
		trusting.trusted = node
		return trusting.survey().whyNotSafe(node)
	case "unreachable":
		return []string{"it did not answer, yet may be serving others"}
	}
	var reasons []string
	if voters, up := s.voters(); s.votes(node) && up-1 < majority(voters) {
		reasons = append(reasons, fmt.Sprintf("the metadata would have %d of %s up, and needs %d", up-1, counted(voters, "voter"), majority(voters)))
	}
	if owned := s.nodes[node.Id].Owned; owned > 0 {
		if s.count(func(n *metapb.Node) bool { return n != node && n.Broker && s.up(n) }) == 0 {
			reasons = append(reasons, "no other broker is up to take its partitions")
		} else if s.Leader == nil {
			reasons = append(reasons, "its partitions cannot move without a metadata leader")
		}
	}
	if s.writable(node) {
		var stalled tally
		for _, topic := range s.topics() {
			if _, ack := s.quorums(topic); s.writers-1 < ack {
				stalled.add(func() string { return topicName(topic) })
			}
		}
		if stalled.n > 0 {
			reasons = append(reasons, fmt.Sprintf("writes would stop, with %s left, below the ack quorum of %s", counted(s.writers-1, "bookie"), &stalled))
		}
	}
	if t := s.fencers[node.Id]; t != nil {
		reasons = append(reasons, fmt.Sprintf("too few bookies would be up to recover the open ledger of %s", t))
	}
	if t := s.lastCopies[node.Id]; t != nil {
		reasons = append(reasons, fmt.Sprintf("it may hold the last live copy of records of %s", t))
	}
	return reasons
}
