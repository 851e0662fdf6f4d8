package groups

import (
	"net"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/integration/quiretest"
)

// versions picks the version of each request.
type versions map[kmsg.Key]int16

var newest = versions{
	kmsg.FindCoordinator: 6, kmsg.JoinGroup: 9, kmsg.SyncGroup: 5, kmsg.Heartbeat: 4, kmsg.LeaveGroup: 5,
	kmsg.OffsetCommit: 10, kmsg.OffsetFetch: 10, kmsg.DescribeGroups: 6, kmsg.ListGroups: 5, kmsg.DeleteGroups: 3,
}

func TestGroupLivesAndDiesAtEveryAdvertisedVersion(t *testing.T) {
	addr := startNode(t)
	advertised := make(versions)
	for _, api := range harness.Do[*kmsg.ApiVersionsResponse](harness.Dial(t, addr), kmsg.NewPtrApiVersionsRequest()).ApiKeys {
		if _, ours := newest[kmsg.Key(api.ApiKey)]; ours && api.MinVersion == 0 {
			advertised[kmsg.Key(api.ApiKey)] = api.MaxVersion
		}
	}
	equal(t, "the newest versions, of ranges from 0", advertised, newest)

	for version := range int16(11) {
		t.Run("v"+strconv.Itoa(int(version)), func(t *testing.T) {
			v := make(versions)
			for key, highest := range newest {
				v[key] = min(version, highest)
			}
			liveAndDie(newGroup(t, addr), v)
		})
	}
}

func TestVersionsThatOldClientsHardCodeWorkTogether(t *testing.T) {
	addr := startNode(t)
	t.Run("kafka-go", func(t *testing.T) {
		liveAndDie(newGroup(t, addr), versions{kmsg.JoinGroup: 1, kmsg.OffsetFetch: 1, kmsg.OffsetCommit: 2})
	})
	t.Run("sarama", func(t *testing.T) {
		liveAndDie(newGroup(t, addr), versions{kmsg.JoinGroup: 1, kmsg.OffsetFetch: 1, kmsg.OffsetCommit: 1})
	})
}

func liveAndDie(g *group, v versions) {
	t, m := g.t, g.member()
	found := findCoordinator(g.conn, v[kmsg.FindCoordinator], 0, g.name)
	wantCode(t, "FindCoordinator", found.ErrorCode, nil)
	equal(t, "the coordinator", addressOf(found), g.addr)

	if v[kmsg.JoinGroup] >= 4 {
		m.join(v[kmsg.JoinGroup], kerr.MemberIDRequired)
	}
	joined := m.join(v[kmsg.JoinGroup], nil)
	equal(t, "the generation", joined.Generation, 1)
	equal(t, "the protocol", *joined.Protocol, "plain")
	equal(t, "the metadata", string(joined.Members[0].ProtocolMetadata), m.metadata)
	equal(t, "the assignment", string(m.sendSync(v[kmsg.SyncGroup], m)(nil).MemberAssignment), m.id)
	m.heartbeat(v[kmsg.Heartbeat], nil)

	described := g.describe(v[kmsg.DescribeGroups])
	equal(t, "the description", []string{described.State, described.ProtocolType, described.Protocol}, []string{"Stable", "opaque", "plain"})
	member := described.Members[0]
	equal(t, "the member", []string{member.MemberID, member.ClientHost, string(member.ProtocolMetadata), string(member.MemberAssignment)},
		[]string{m.id, "/127.0.0.1", m.metadata, m.id})
	if v[kmsg.DescribeGroups] >= 3 {
		equal(t, "the authorized operations", described.AuthorizedOperations, 0b1101_0100_1000)
	}

	committer := m
	if v[kmsg.OffsetCommit] == 0 { // it has no room for a member, so the group must be empty
		m.leave(v[kmsg.LeaveGroup], nil)
		committer = g.outsider()
	}
	commitAndFetch(committer, v)
	if committer == m {
		g.delete(v[kmsg.DeleteGroups], kerr.NonEmptyGroup)
		m.leave(v[kmsg.LeaveGroup], nil)
	}

	list := kmsg.NewPtrListGroupsRequest()
	list.Version = v[kmsg.ListGroups]
	entry, _ := g.list(list)
	equal(t, "the listed protocol type", entry.ProtocolType, "opaque")
	if list.Version >= 5 {
		equal(t, "the listed state and type", entry.GroupState+" "+entry.GroupType, "Empty classic")
	}
	g.delete(v[kmsg.DeleteGroups], nil)
	_, listed := g.list(list)
	equal(t, "whether a deleted group is listed", listed, false)
	equal(t, "a deleted group's offset", g.offset(), -1)
}

func commitAndFetch(m *member, v versions) {
	req := m.commitRequest(v[kmsg.OffsetCommit], 42)
	req.Topics[0].Partitions[0].LeaderEpoch, req.Topics[0].Partitions[0].Metadata = 7, new("note")
	m.sendCommit(req, nil)
	want := kmsg.OffsetFetchResponseGroupTopicPartition{Offset: 42, LeaderEpoch: -1, Metadata: new("note")}
	if v[kmsg.OffsetCommit] >= 6 {
		want.LeaderEpoch = 7
	}
	equal(m.t, "the fetched offset", m.fetch(v[kmsg.OffsetFetch], 0)[0].Partitions[0], want)
}

func findCoordinator(conn *harness.Conn, version int16, keyType int8, key string) kmsg.FindCoordinatorResponseCoordinator {
	req := kmsg.NewPtrFindCoordinatorRequest()
	req.Version, req.CoordinatorType, req.CoordinatorKey, req.CoordinatorKeys = version, keyType, key, []string{key}
	resp := harness.Do[*kmsg.FindCoordinatorResponse](conn, req)
	if version >= 4 {
		return resp.Coordinators[0]
	}
	return kmsg.FindCoordinatorResponseCoordinator{Host: resp.Host, Port: resp.Port, ErrorCode: resp.ErrorCode, ErrorMessage: resp.ErrorMessage}
}

func addressOf(c kmsg.FindCoordinatorResponseCoordinator) string {
	return net.JoinHostPort(c.Host, strconv.Itoa(int(c.Port)))
}

func TestFindCoordinatorAnswersForTheListenerThatWasAsked(t *testing.T) {
	ready := harness.Launch(t, nil, "serve", "--http-listen", "127.0.0.1:0", "--cluster-listen", "127.0.0.1:0", "--log-format", "json",
		"--kafka-listen", "INSIDE://127.0.0.1:0", "--kafka-listen", "OUTSIDE://127.0.0.1:0",
		"--kafka-advertise", "OUTSIDE://localhost:19999").AwaitReady()
	equal(t, "the number of listeners", len(ready.Kafka), 2)
	for _, listener := range ready.Kafka {
		name, addr, _ := strings.Cut(listener, "://")
		want := map[string]string{"INSIDE": addr, "OUTSIDE": "localhost:19999"}[name]
		equal(t, "the coordinator through "+name, addressOf(findCoordinator(harness.Dial(t, addr), 4, 0, "billing")), want)
	}
}

func TestFindCoordinatorRefusesOtherKeysForGood(t *testing.T) {
	conn := harness.Dial(t, startNode(t))
	for keyType, want := range map[int8]*kerr.Error{2: kerr.InvalidRequest, 3: kerr.InvalidRequest} {
		for _, version := range []int16{1, 6} {
			found := findCoordinator(conn, version, keyType, "key")
			wantCode(t, "FindCoordinator", found.ErrorCode, want)
			if found.ErrorMessage == nil {
				t.Errorf("key type %d is refused with no reason", keyType)
			}
		}
	}
}

func TestGroupMaxSizeIsEnforced(t *testing.T) {
	g := newGroup(t, quiretest.Start(t, quiretest.Set("group.max.size", "1")).Addr())
	g.form(g.member())
	g.member().join(9, kerr.GroupMaxSizeReached)
}
