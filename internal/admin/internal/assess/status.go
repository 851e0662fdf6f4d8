package assess

import (
	"fmt"
	"slices"
	"strings"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/metapb"
)

// maxProblems bounds each list of a status.
const maxProblems = 500

// survey is one pass over all chains.
type survey struct {
	*Cluster
	status   *adminpb.StatusResponse
	nodes    map[int32]*adminpb.Node
	live     map[uint64]*metapb.Node
	troubles map[metapb.ChainID][]*adminpb.Trouble
	// writers is how many bookies take writes.
	writers     int
	remoteBytes int64
	// lastCopies and fencers count, by node, the chains that depend on it.
	lastCopies, fencers map[int32]*tally
}

// Status says what is wrong with the cluster, and which nodes are safe to stop.
func (c *Cluster) Status() *adminpb.StatusResponse {
	s := c.survey()
	s.status.Tiers = s.tiers()
	s.status.Healthy = c.Leader != nil && s.status.Offline.Count+s.status.UnderReplicated.Count == 0
	for node := range c.View.Nodes() {
		described := s.nodes[node.Id]
		described.WhyNotSafe = s.whyNotSafe(node)
		described.SafeToStop = len(described.WhyNotSafe) == 0
		s.status.Healthy = s.status.Healthy && c.up(node) && (node.Bookie == 0 || c.writable(node))
	}
	return s.status
}

func (c *Cluster) survey() *survey {
	voters, votersUp := c.voters()
	s := &survey{
		Cluster: c, live: c.liveBookies(), troubles: c.troubles(), writers: c.count(c.writable),
		nodes: make(map[int32]*adminpb.Node), lastCopies: make(map[int32]*tally), fencers: make(map[int32]*tally),
		status: &adminpb.StatusResponse{
			Cluster: c.View.ClusterID(), Level: c.View.Level(), Voters: int32(voters), VotersUp: int32(votersUp),
			Offline: new(adminpb.Problems), UnderReplicated: new(adminpb.Problems), SingleCopy: new(adminpb.Problems),
		},
	}
	if c.Leader != nil {
		s.status.Leader = &c.Leader.Id
	}
	for node := range c.View.Nodes() {
		s.nodes[node.Id] = c.describe(node)
		s.status.Nodes = append(s.status.Nodes, s.nodes[node.Id])
	}
	for _, topic := range c.topics() {
		s.visitTopic(topic)
	}
	return s
}

func (c *Cluster) describe(node *metapb.Node) *adminpb.Node {
	report := c.Reports[node.Id]
	described := &adminpb.Node{
		Id: node.Id, State: c.state(node), Address: node.Address, Rack: node.Rack, Voter: c.votes(node),
		Draining: node.Draining, Decommissioning: node.Decommissioning, Disk: report.GetDisk(), FreeBytes: report.GetFreeBytes(),
		Release: node.Release, Level: node.Level,
	}
	for i, has := range []bool{node.Broker, node.Bookie != 0, node.Meta} {
		if has {
			described.Roles = append(described.Roles, []string{"broker", "bookie", "meta"}[i])
		}
	}
	return described
}

// troubles returns what the present owners say of their chains.
func (c *Cluster) troubles() map[metapb.ChainID][]*adminpb.Trouble {
	troubles := make(map[metapb.ChainID][]*adminpb.Trouble)
	for owner, report := range c.Reports {
		for _, trouble := range report.Troubles {
			id := metapb.ChainID{Index: trouble.Index}
			copy(id.Topic[:], trouble.TopicId)
			if chain := c.View.Chain(id); chain != nil && chain.Owner == owner {
				troubles[id] = append(troubles[id], trouble)
			}
		}
	}
	return troubles
}

func (s *survey) visitTopic(topic *metapb.Topic) {
	if isCoordinator(topic) {
		s.status.Shards += topic.Partitions
	} else {
		s.status.Partitions += topic.Partitions
	}
	write, ack := s.quorums(topic)
	unwritable := s.whyUnwritable(ack)
	offline, under, single := newGroups(s.status.Offline, topic), newGroups(s.status.UnderReplicated, topic), newGroups(s.status.SingleCopy, topic)
	for chain := range s.View.ChainsOf(topic.ID()) {
		state := s.copiesOf(chain, s.live, write)
		s.countHoldings(chain)
		depend(s.lastCopies, state.lastCopies, topic, chain)
		depend(s.fencers, state.fencers, topic, chain)

		offline.add(chain, s.whyOffline(chain, state, unwritable))
		under.add(chain, s.whyUnderReplicated(chain, state))
		if write == 1 {
			single.add(chain, "the write quorum is 1")
		}
	}
}

func (s *survey) countHoldings(chain *metapb.Chain) {
	if owner := s.nodes[chain.Owner]; owner != nil {
		owner.Owned++
	}
	for _, id := range chain.Ledgers {
		ledger := s.View.Ledger(id)
		if ledger.Offload != nil {
			s.remoteBytes += ledger.End.Bytes
		}
		for _, bookie := range bookiesOf(ledger) {
			if node := s.View.NodeOfBookie(bookie); node != nil {
				s.nodes[node.Id].Ledgers++
			}
		}
	}
}

func (s *survey) whyUnwritable(ack int) string {
	if s.writers >= ack {
		return ""
	}
	reason := fmt.Sprintf("writes need %s and have %d", counted(ack, "bookie"), s.writers)
	absent := slices.DeleteFunc(s.View.Bookies(), func(id uint64) bool { return s.writable(s.View.NodeOfBookie(id)) })
	if len(absent) > 0 {
		reason += " (" + s.absences(absent) + ")"
	}
	return reason
}

func (s *survey) whyOffline(chain *metapb.Chain, state copies, unwritable string) string {
	var reasons []string
	if !s.isServed(chain) {
		reasons = append(reasons, s.whyUnowned(s.View.Node(chain.Owner)))
	}
	reasons = append(reasons, s.whyUnreadable(chain, state, unwritable)...)
	if len(reasons) == 0 { // Otherwise the owner would say the same, less plainly.
		reasons = s.reported(chain, true)
	}
	return strings.Join(reasons, "; ")
}

func (s *survey) isServed(chain *metapb.Chain) bool {
	owner := s.View.Node(chain.Owner)
	return s.up(owner) && owner.Broker || s.state(owner) == "stopping"
}

// whyUnreadable has the reasons that lie with the ledgers. A lesser one stands in where the bookies give none.
func (s *survey) whyUnreadable(chain *metapb.Chain, state copies, lesser string) (reasons []string) {
	served := s.isServed(chain)
	if served && state.needsStore && s.Reports[chain.Owner].GetTiers() == nil {
		reasons = append(reasons, fmt.Sprintf("some records are only in the object store, and its owner, node %d, has no --offload-url", chain.Owner))
	}
	switch {
	case state.unreadable:
		reasons = append(reasons, "some records have no copy on a live bookie ("+s.absences(state.absent)+")")
	case state.unrecoverable && (!served || s.awaitsRecovery(chain)):
		reasons = append(reasons, "too few bookies are up to recover the open ledger ("+s.absences(state.absent)+")")
	case lesser != "":
		reasons = append(reasons, lesser)
	}
	return reasons
}

func (s *survey) whyUnowned(owner *metapb.Node) string {
	reason := fmt.Sprintf("its owner, node %d, is %s", owner.Id, s.state(owner))
	if !owner.Broker {
		reason = fmt.Sprintf("its owner, node %d, is no longer a broker", owner.Id)
	}
	switch {
	case s.Leader == nil:
		return reason + ", and nothing moves without a metadata leader"
	case s.count(func(n *metapb.Node) bool { return n.Broker && s.up(n) }) == 0:
		return reason + ", and no broker is up to take over"
	default:
		return reason + ", and it has yet to move"
	}
}

// awaitsRecovery reports whether the chain's open ledger has lost its writer.
func (s *survey) awaitsRecovery(chain *metapb.Chain) bool {
	return s.View.Ledger(chain.LastLedger()).State == metapb.Ledger_IN_RECOVERY || chain.Epochs[len(chain.Epochs)-1].Epoch < chain.Epoch
}

func (s *survey) whyUnderReplicated(chain *metapb.Chain, state copies) string {
	switch {
	case len(state.absent) > 0:
		return fmt.Sprintf("%d of %d copies (%s)", state.fewest, state.of, s.absences(state.absent))
	case state.fewest < state.of:
		return fmt.Sprintf("%d of %d copies, until repair has raised older ledgers to the write quorum", state.fewest, state.of)
	case s.View.MissingCopies(chain) > 0:
		return "some records may lack a copy, until repair has checked them"
	default:
		return strings.Join(s.reported(chain, false), "; ")
	}
}

func (s *survey) reported(chain *metapb.Chain, offline bool) []string {
	var reasons []string
	for _, trouble := range s.troubles[chain.ID()] {
		if trouble.Offline == offline {
			reasons = append(reasons, trouble.Reason)
		}
	}
	return reasons
}

// groups adds a topic's problems to a list, with one entry for each reason.
type groups struct {
	problems *adminpb.Problems
	topic    *metapb.Topic
	byReason map[string]*adminpb.Problem
}

func newGroups(problems *adminpb.Problems, topic *metapb.Topic) groups {
	return groups{problems, topic, make(map[string]*adminpb.Problem)}
}

func (g groups) add(chain *metapb.Chain, reason string) {
	if reason == "" {
		return
	}
	problem := g.byReason[reason]
	if problem == nil {
		problem = &adminpb.Problem{Topic: g.topic.Name, Coordinator: isCoordinator(g.topic), Reason: reason}
		if !problem.Coordinator {
			problem.Namespace = g.topic.Namespace
		}
		g.byReason[reason] = problem
		if len(g.problems.List) < maxProblems {
			g.problems.List = append(g.problems.List, problem)
		} else {
			g.problems.Omitted++
		}
	}
	problem.Partitions = append(problem.Partitions, chain.Index)
	g.problems.Count++
}
