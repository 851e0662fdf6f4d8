package cluster_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
)

// Java throws on a code that it does not expect in a Fetch, and every consumer
// resets on an offset out of range, or on a committed offset of -1 with no error.
func TestABrokerWithoutItsBookieGivesOnlyErrorsThatConsumersRetry(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, harness.ClusterOptions{Roles: []string{"broker,meta", "bookie"}})
	broker, bookie := c.Nodes[0], c.Nodes[1]
	u := newUser(t, broker.Addr())
	u.write()
	bookie.Kill()
	broker.Kill()
	broker.Restart()
	conn := harness.Dial(t, broker.Addr())

	for version, want := range map[int16]*kerr.Error{5: kerr.NotLeaderForPartition, 6: kerr.KafkaStorageError} {
		req := kmsg.NewPtrFetchRequest()
		req.Version = version
		req.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{{FetchOffset: 1}}}}
		got := harness.Do[*kmsg.FetchResponse](conn, req).Topics[0].Partitions[0]
		if got.ErrorCode != want.Code || got.RecordBatches == nil {
			t.Errorf("Fetch %d: got %+v, want %v and empty records", version, got, want)
		}
	}
	for _, version := range []int16{1, 7, 8} {
		// The second is for the time between two attempts to load.
		if code := offsetFetchCode(conn, version); code != kerr.CoordinatorLoadInProgress.Code && code != kerr.NotCoordinator.Code {
			t.Errorf("OffsetFetch %d: got %v, want an error that says to ask again", version, kerr.ErrorForCode(code))
		}
	}

	bookie.Restart()
	u.check()
}

// offsetFetchCode returns the error from where a client of that version looks for it.
func offsetFetchCode(conn *harness.Conn, version int16) int16 {
	req := kmsg.NewPtrOffsetFetchRequest()
	req.Version, req.Group, req.Topics = version, groups[0], []kmsg.OffsetFetchRequestTopic{{Topic: topic, Partitions: []int32{0}}}
	req.Groups = []kmsg.OffsetFetchRequestGroup{{Group: groups[0], MemberEpoch: -1}}
	switch resp := harness.Do[*kmsg.OffsetFetchResponse](conn, req); {
	case version < 2:
		return resp.Topics[0].Partitions[0].ErrorCode
	case version < 8:
		return resp.ErrorCode
	default:
		return resp.Groups[0].ErrorCode
	}
}

func TestTheControllerIsABrokerThoughTheRaftLeaderIsNot(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, harness.ClusterOptions{Roles: []string{"bookie,meta", "broker"}})
	conn := harness.Dial(t, c.Nodes[1].Addr())
	createTopic(t, conn)
	if resp := metadata(conn); len(resp.Brokers) != 1 || resp.Brokers[0].NodeID != 2 || resp.ControllerID != 2 {
		t.Errorf("the controller is %d, among the brokers %+v", resp.ControllerID, resp.Brokers)
	}
}
