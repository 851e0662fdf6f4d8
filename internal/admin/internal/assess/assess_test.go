package assess

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// fixture is a cluster whose node n has bookie n. All nodes answer, and node 1 leads.
type fixture struct {
	*Cluster
	t    *testing.T
	meta *raftmeta.Machine
}

func newFixture(t *testing.T, roles ...string) *fixture {
	f := &fixture{t: t, meta: raftmeta.NewMachine(), Cluster: &Cluster{
		Reports: make(map[int32]*adminpb.ReportResponse),
		MinAcks: func(topic *metapb.Topic) int { n, _ := strconv.Atoi(topic.Settings["acks"]); return n },
	}}
	f.apply(&metapb.Command{Kind: &metapb.Command_InitCluster{InitCluster: &metapb.InitCluster{Id: metapb.TopicID{1}.String()}}})
	for i, role := range roles {
		has := func(r string) bool { return role == "all" || role == r }
		node := &metapb.Node{Id: int32(i + 1), Session: uint64(i + 1), RaftId: fmt.Sprint(i + 1), Broker: has("broker"), Meta: has("meta")}
		f.Reports[node.Id] = new(adminpb.ReportResponse)
		if has("bookie") {
			node.Bookie, f.Reports[node.Id].Disk = uint64(node.Id), DiskOK
		}
		f.Voters = append(f.Voters, raftmeta.Voter{RaftID: node.RaftId, Voting: node.Meta})
		f.apply(&metapb.Command{Kind: &metapb.Command_RegisterNode{RegisterNode: &metapb.RegisterNode{Node: node}}})
	}
	f.Leader = f.View.Node(1)
	return f
}

func (f *fixture) apply(command *metapb.Command) {
	f.t.Helper()
	result, err := f.meta.Apply(command)
	if err != nil {
		f.t.Fatalf("%v: %v", command, err)
	}
	f.View = result.View
}

// topic adds a partition owned by node 1, with an open ledger.
func (f *fixture) topic(name string, write, ack int32, ensemble ...uint64) metapb.ChainID {
	id := metapb.ChainID{Topic: metapb.TopicID{name[0]}}
	f.apply(&metapb.Command{Kind: &metapb.Command_CreateTopic{CreateTopic: &metapb.CreateTopic{Owners: []int32{1}, Topic: &metapb.Topic{
		Id: id.Topic[:], Namespace: raftmeta.DefaultNamespace, Name: name, Partitions: 1, WriteQuorum: write,
		Settings: map[string]string{"acks": fmt.Sprint(ack)},
	}}}})
	f.apply(&metapb.Command{Kind: &metapb.Command_RollLedger{RollLedger: &metapb.RollLedger{
		Claim: id.Claim(0), Create: &metapb.NewLedger{Token: 1, WriteQuorum: write, AckQuorum: ack, Ensemble: ensemble},
	}}})
	return id
}

func (f *fixture) closeLedger(id metapb.ChainID) {
	f.apply(&metapb.Command{Kind: &metapb.Command_RollLedger{RollLedger: &metapb.RollLedger{
		Claim: id.Claim(0), LastLedger: f.View.Chain(id).LastLedger(), Close: &metapb.LedgerEnd{LastEntry: 9, Position: 9, Bytes: 900},
	}}})
}

func (f *fixture) set(change *metapb.SetNodeState) {
	change.Session = uint64(change.Id)
	f.apply(&metapb.Command{Kind: &metapb.Command_SetNodeState{SetNodeState: change}})
}

func (f *fixture) kill(ids ...int32) {
	for _, id := range ids {
		delete(f.Reports, id)
		f.set(&metapb.SetNodeState{Id: id, Down: new(true)})
	}
}

// want checks that the texts hold the phrases, one each and in order.
func (f *fixture) want(texts []string, phrases ...string) {
	f.t.Helper()
	matches := len(texts) == len(phrases)
	for i := 0; matches && i < len(texts); i++ {
		matches = strings.Contains(texts[i], phrases[i])
	}
	if !matches {
		f.t.Errorf("got %q, want %q", texts, phrases)
	}
}

func (f *fixture) whyNotSafe(id int32) []string { return f.Status().Nodes[id-1].WhyNotSafe }

func (f *fixture) refusal(id int32) []string {
	if err := f.CheckDecommission(f.View.Node(id)); err != nil {
		return []string{err.Error()}
	}
	return nil
}

func reasons(problems *adminpb.Problems) (texts []string) {
	for _, p := range problems.List {
		texts = append(texts, p.Topic+": "+p.Reason)
	}
	return texts
}

func TestThreeNodesCanSpareOneAndNotTwo(t *testing.T) {
	f := newFixture(t, "all", "all", "all")
	f.topic("a", 3, 2, 1, 2, 3)
	if status := f.Status(); !status.Healthy {
		t.Fatalf("not healthy: %v", status)
	}
	f.want(f.whyNotSafe(2))

	f.kill(3)
	f.want(reasons(f.Status().Offline))
	f.want(reasons(f.Status().UnderReplicated), "a: 2 of 3 copies (node 3 is down)")
	f.want(f.whyNotSafe(2), "1 of 3 voters up, and needs 2", "below the ack quorum of topic a", "recover the open ledger of a/0")
	f.want(f.whyNotSafe(3))
}

func TestSpareBookiesDoNotMakeUpARecoveryQuorum(t *testing.T) {
	f := newFixture(t, "all", "bookie", "bookie", "bookie", "bookie")
	id := f.topic("a", 3, 2, 2, 3, 4)
	f.kill(4)
	f.want(f.whyNotSafe(2), "recover the open ledger of a/0")
	f.want(f.whyNotSafe(5))
	f.closeLedger(id)
	f.want(f.whyNotSafe(2))
	f.kill(3)
	f.want(f.whyNotSafe(2), "last live copy of records of a/0")
	f.kill(2)
	f.want(reasons(f.Status().Offline), "no copy on a live bookie (node 2 is down, node 3 is down, node 4 is down)")
}

func TestNodeThatIsMarkedDownButAnswersMayStillBeNeeded(t *testing.T) {
	f := newFixture(t, "all", "all", "all")
	f.topic("a", 3, 2, 1, 2, 3)
	f.set(&metapb.SetNodeState{Id: 2, Down: new(true)})
	f.want(f.whyNotSafe(2))
	f.kill(3)
	f.want(f.whyNotSafe(2), "1 of 3 voters up, and needs 2", "below the ack quorum of topic a", "recover the open ledger of a/0")
}

func TestFailedDiskDoesNotCountTowardsARecoveryQuorum(t *testing.T) {
	f := newFixture(t, "all", "bookie", "bookie", "bookie", "bookie")
	f.topic("a", 3, 2, 2, 3, 4)
	f.Reports[4].Disk = DiskFull
	f.want(f.whyNotSafe(2))
	f.Reports[4].Disk = DiskFailed
	f.want(f.whyNotSafe(2), "recover the open ledger of a/0")
	f.want(f.whyNotSafe(4))
}

func TestStripedLedgerIsJudgedByItsWriteSets(t *testing.T) {
	f := newFixture(t, "all", "bookie", "bookie", "bookie", "bookie")
	f.closeLedger(f.topic("a", 2, 2, 2, 3, 4, 5))
	f.kill(2)
	f.want(f.whyNotSafe(3), "last live copy")
	f.want(f.whyNotSafe(4))
	f.want(f.whyNotSafe(5), "last live copy")
}

func TestStrictAckQuorumSparesNoBookie(t *testing.T) {
	f := newFixture(t, "all", "all", "all")
	f.topic("a", 3, 3, 1, 2, 3)
	f.want(f.whyNotSafe(2), "below the ack quorum of topic a")
	f.Reports[3].Disk = DiskFull
	f.want(reasons(f.Status().Offline), "writes need 3 bookies and have 2 (node 3 has a full disk)")
}

func TestSingleCopyIsListedAndItsNodeIsNotSafeToStop(t *testing.T) {
	f := newFixture(t, "all", "all", "all")
	f.topic("a", 1, 1, 2)
	f.want(reasons(f.Status().SingleCopy), "a: the write quorum is 1")
	f.want(f.whyNotSafe(2), "last live copy")
	f.want(f.whyNotSafe(3))
}

func TestWithoutALeaderSilenceCountsThoughNobodyIsMarkedDown(t *testing.T) {
	f := newFixture(t, "all", "all", "all")
	f.topic("a", 3, 2, 1, 2, 3)
	f.Leader = nil
	delete(f.Reports, 1)
	delete(f.Reports, 2)
	f.want(reasons(f.Status().Offline),
		"its owner, node 1, is unreachable, and nothing moves without a metadata leader; too few bookies are up to recover")
	f.want(f.whyNotSafe(1), "did not answer")
}

func TestOnlyThePresentOwnersTroublesCount(t *testing.T) {
	f := newFixture(t, "all", "all", "all")
	id := f.topic("a", 3, 2, 1, 2, 3)
	f.Reports[2].Troubles = []*adminpb.Trouble{{TopicId: id.Topic[:], Offline: true, Reason: "stale"}}
	f.Reports[1].Troubles = []*adminpb.Trouble{{TopicId: id.Topic[:], Offline: true, Reason: "damaged"}, {TopicId: id.Topic[:], Reason: "holes"}}
	f.want(reasons(f.Status().Offline), "a: damaged")
	f.want(reasons(f.Status().UnderReplicated), "a: holes")
}

func TestDecommissionKeepsEveryWriteQuorum(t *testing.T) {
	f := newFixture(t, "all", "all", "all", "bookie")
	f.topic("a", 3, 2, 1, 2, 3)
	f.want(f.refusal(4))
	f.kill(3)
	f.want(f.refusal(4), "leave 2 bookies in service, and topic a has a write quorum of 3")
	f.want(f.refusal(3))
	f.set(&metapb.SetNodeState{Id: 4, Decommissioning: new(true)})
	f.want(f.refusal(3), "write quorum of 3")
}

func TestDecommissionKeepsAMetadataQuorumAndABroker(t *testing.T) {
	f := newFixture(t, "broker", "meta", "meta", "meta")
	f.want(f.refusal(1), "no other broker")
	f.want(f.refusal(2))
	f.kill(4)
	f.want(f.refusal(2), "would need 2 of 2 voters, and have 1")
	f.want(f.refusal(4))

	f = newFixture(t, "meta", "broker")
	f.want(f.refusal(1), "last voter")
}

func TestDecommissionOfTheOnlyCopySaysWhyItCannotEnd(t *testing.T) {
	f := newFixture(t, "all", "bookie")
	f.closeLedger(f.topic("a", 1, 1, 2))
	f.kill(2)
	f.set(&metapb.SetNodeState{Id: 2, Decommissioning: new(true)})
	f.want(f.Warnings(f.View.Node(2)), "records of a/0 have no live copy")
	if left := Holdings(f.View, 2); left.Ledgers != 1 || left.Bytes != 900 {
		t.Fatalf("holdings: %v", left)
	}
}
