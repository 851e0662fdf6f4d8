package groups

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
)

func TestFirstJoinNeedsAMemberIDOnlyFromVersion4(t *testing.T) {
	addr := startNode(t)
	direct := newGroup(t, addr).member()
	equal(t, "the leader", direct.join(3, nil).LeaderID, direct.id)

	m := newGroup(t, addr).member()
	given := m.join(4, kerr.MemberIDRequired).MemberID
	equal(t, "the generation with the id", m.generation, -1)
	equal(t, "the member id", m.join(4, nil).MemberID, given)
}

func TestVersion0JoinWaitsAsLongAsItsSession(t *testing.T) {
	g := newGroup(t, startNode(t))
	a, b := g.member(), g.member()
	a.join(0, nil)
	a.sendSync(0, a)(nil)
	second := b.sendJoin(b.joinRequest(0))
	g.awaitState("PreparingRebalance")
	a.heartbeat(0, kerr.RebalanceInProgress)
	equal(t, "the number of members", len(a.join(0, nil).Members), 2)
	second(nil)
}

func TestRejoinRebalancesOnlyForTheLeaderOrChangedMetadata(t *testing.T) {
	g := newGroup(t, startNode(t))
	leader, follower := g.member(), g.member()
	g.form(leader, follower)
	generation := leader.generation
	equal(t, "an unchanged follower's generation", follower.join(9, nil).Generation, generation)
	leader.heartbeat(4, nil)

	follower.metadata = "\x00\xff not a subscription"
	changed := follower.sendJoin(follower.joinRequest(9))
	g.awaitState("PreparingRebalance")
	members := leader.join(9, nil).Members
	equal(t, "the generation", changed(nil).Generation, generation+1)
	for _, m := range members {
		if m.MemberID == follower.id {
			equal(t, "the follower's metadata", string(m.ProtocolMetadata), follower.metadata)
		}
	}

	leader.sendSync(5)(nil)
	leader.sendJoin(leader.joinRequest(9))
	g.awaitState("PreparingRebalance")
}

func TestBadJoinsGetKafkasCodes(t *testing.T) {
	g := newGroup(t, startNode(t))
	a := g.member()
	g.form(a)
	for _, tc := range []struct {
		spoil func(*kmsg.JoinGroupRequest)
		want  *kerr.Error
	}{
		{func(r *kmsg.JoinGroupRequest) { r.Protocols[0].Name = "other" }, kerr.InconsistentGroupProtocol},
		{func(r *kmsg.JoinGroupRequest) { r.ProtocolType = "connect" }, kerr.InconsistentGroupProtocol},
		{func(r *kmsg.JoinGroupRequest) { r.Group, r.Protocols = r.Group+"-new", nil }, kerr.InconsistentGroupProtocol},
		{func(r *kmsg.JoinGroupRequest) { r.Group = "" }, kerr.InvalidGroupID},
		{func(r *kmsg.JoinGroupRequest) { r.SessionTimeoutMillis = 1 }, kerr.InvalidSessionTimeout},
		{func(r *kmsg.JoinGroupRequest) { r.MemberID = "nobody" }, kerr.UnknownMemberID},
	} {
		for _, version := range []int16{3, 9} {
			m := g.member()
			req := m.joinRequest(version)
			tc.spoil(req)
			equal(t, "the member id with an error", m.sendJoin(req)(tc.want).MemberID, req.MemberID)
		}
	}
	a.heartbeat(4, nil)
}

func TestFollowersSyncIsParkedUntilTheLeaders(t *testing.T) {
	g := newGroup(t, startNode(t))
	leader, follower := g.member(), g.member()
	g.gather(leader, follower)
	parked := follower.sendSync(5)
	leader.heartbeat(4, nil)
	equal(t, "the state", g.describe(5).State, "CompletingRebalance")
	equal(t, "the assignment of a member left out", leader.sendSync(5, follower)(nil).MemberAssignment, []byte{})
	equal(t, "the follower's assignment", string(parked(nil).MemberAssignment), follower.id)
}

func TestSyncMustNameTheGroupsProtocolFromVersion5(t *testing.T) {
	g := newGroup(t, startNode(t))
	m := g.member()
	g.form(m)
	for _, protocol := range []*string{nil, new("other")} {
		req := kmsg.NewPtrSyncGroupRequest()
		req.Version, req.Group, req.MemberID, req.Generation = 5, g.name, m.id, m.generation
		req.ProtocolType, req.Protocol = new("opaque"), protocol
		wantCode(t, "SyncGroup", harness.Do[*kmsg.SyncGroupResponse](m.conn, req).ErrorCode, kerr.InconsistentGroupProtocol)
	}
}

func TestParkedJoinOutlivesItsSessionAndASilentMemberDoesNot(t *testing.T) {
	g := newGroup(t, startNode(t))
	silent, waiting := g.member(), g.member()
	slow, quick := silent.joinRequest(3), waiting.joinRequest(3)
	slow.SessionTimeoutMillis, quick.SessionTimeoutMillis = 1500, 100
	silent.sendJoin(slow)(nil)
	joined := waiting.sendJoin(quick)(nil)
	equal(t, "the leader", joined.LeaderID, waiting.id)
	equal(t, "the number of members", len(joined.Members), 1)
	silent.heartbeat(4, kerr.UnknownMemberID)
}

func TestStaticMemberReturnsWithoutARebalanceAndFencesItsOldID(t *testing.T) {
	g := newGroup(t, startNode(t))
	leader, old := g.member(), g.static("b")
	g.form(leader, old)

	returned := g.static("b")
	equal(t, "the generation", returned.join(9, nil).Generation, old.generation)
	equal(t, "the assignment", string(returned.sendSync(5)(nil).MemberAssignment), old.id)
	leader.heartbeat(4, nil)
	old.heartbeat(4, kerr.FencedInstanceID)
	old.commit(8, 1, kerr.FencedInstanceID)
	old.sendSync(5)(kerr.FencedInstanceID)
	old.leave(5, kerr.FencedInstanceID)
	old.join(9, kerr.FencedInstanceID)

	g.static("b").leave(5, nil) // by instance id alone, as an operator does
	leader.heartbeat(4, kerr.RebalanceInProgress)
}

func TestReturningStaticLeaderDoesNotAssign(t *testing.T) {
	g := newGroup(t, startNode(t))
	first, second, third := g.static("a"), g.static("a"), g.static("a")
	g.form(first)
	equal(t, "the leader named at version 8", second.join(8, nil).LeaderID, first.id)
	joined := third.join(9, nil)
	equal(t, "the leader named at version 9", joined.LeaderID, third.id)
	equal(t, "SkipAssignment", joined.SkipAssignment, true)
	equal(t, "the instance id", *joined.Members[0].InstanceID, "a")
}

func TestRequestsToAMissingGroupGetUnknownMember(t *testing.T) {
	m := newGroup(t, startNode(t)).member()
	m.id, m.generation = "nobody", 1
	m.heartbeat(4, kerr.UnknownMemberID)
	m.sendSync(5)(kerr.UnknownMemberID)
	m.leave(2, kerr.UnknownMemberID)
	m.leave(5, kerr.UnknownMemberID)
}

func TestMissingGroupIsDeadUpToVersion5AndAnErrorAfter(t *testing.T) {
	g := newGroup(t, startNode(t))
	older, newer := g.describe(5), g.describe(6)
	wantCode(t, "version 5", older.ErrorCode, nil)
	equal(t, "its state", older.State, "Dead")
	wantCode(t, "version 6", newer.ErrorCode, kerr.GroupIDNotFound)
	equal(t, "its message", *newer.ErrorMessage, "Group "+g.name+" not found.")
	g.delete(2, kerr.GroupIDNotFound)
}

func TestListGroupsFiltersByStateAndType(t *testing.T) {
	g := newGroup(t, startNode(t))
	g.outsider().commit(8, 1, nil)
	for _, tc := range []struct {
		states, types []string
		listed        bool
	}{
		{states: []string{"Stable", " eMPTY"}, listed: true},
		{states: []string{"Stable"}},
		{types: []string{"Classic"}, listed: true},
		{types: []string{"consumer"}},
	} {
		req := kmsg.NewPtrListGroupsRequest()
		req.Version, req.StatesFilter, req.TypesFilter = 5, tc.states, tc.types
		if _, listed := g.list(req); listed != tc.listed {
			t.Errorf("states %q and types %q: listed is %v", tc.states, tc.types, listed)
		}
	}
}

func (g *group) list(req *kmsg.ListGroupsRequest) (entry kmsg.ListGroupsResponseGroup, listed bool) {
	g.t.Helper()
	resp := harness.Do[*kmsg.ListGroupsResponse](g.conn, req)
	wantCode(g.t, "ListGroups", resp.ErrorCode, nil)
	for _, entry := range resp.Groups {
		if entry.Group == g.name {
			return entry, true
		}
	}
	return entry, false
}
