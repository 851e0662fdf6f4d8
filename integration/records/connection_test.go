package records

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
)

func framed(content []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(content))), content...)
}

func TestPipelinedRequestsAreAppliedAndAnsweredInOrderBehindAParkedFetch(t *testing.T) {
	b := start(t)
	tp, other := b.createTopic(1), b.createTopic(1)
	conn, parked := b.dial(), other.longPoll(0)
	conn.Send(parked)
	produce, end := tp.produceRequest(produceVersion, counted(2)), tp.listOffsetsRequest(listOffsetsVersion, latest)
	for range 50 {
		conn.Send(produce)
	}
	conn.Send(end)

	tp.wantEnd(0)
	other.appendAt(0, counted(1))
	want(t, "the fetch", baseOffsets(t, conn.Receive(parked).(*kmsg.FetchResponse).Topics[0].Partitions[0]), []int64{0})
	for i := range int64(50) {
		want(t, "the base offset", conn.Receive(produce).(*kmsg.ProduceResponse).Topics[0].Partitions[0].BaseOffset, 2*i)
	}
	want(t, "the end offset", conn.Receive(end).(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0].Offset, 100)
}

func TestHeaderTagsFollowANullOrEmptyClientID(t *testing.T) {
	tp := start(t).createTopic(1)
	tp.appendAt(0, counted(3))
	req := tp.listOffsetsRequest(7, latest)
	for _, clientIDAndTags := range []string{"\xff\xff\x00", "\x00\x00\x00", "\xff\xff\x01\x05\x02ab"} {
		conn := tp.dial()
		conn.Write(framed(req.AppendTo([]byte("\x00\x02\x00\x07\x00\x00\x00\x01" + clientIDAndTags))))
		want(t, "the end offset", conn.Receive(req).(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0].Offset, 3)
	}
}

func TestBadFramesCloseTheirConnectionAndNoOther(t *testing.T) {
	tp := start(t).createTopic(1)
	waiting, parked := tp.dial(), tp.longPoll(0)
	waiting.Send(parked)

	encode := func(req kmsg.Request) []byte { return kmsg.NewRequestFormatter().AppendRequest(nil, req, 1) }
	produce := encode(tp.produceRequest(produceVersion, counted(1)))
	const metadataHeader = "\x00\x03\x00\x01\x00\x00\x00\x01\xff\xff"
	for name, input := range map[string][]byte{
		"negative size":   {0xff, 0xff, 0xff, 0xff},
		"zero size":       {0, 0, 0, 0},
		"over 100 MiB":    {0x06, 0x40, 0, 1},
		"http":            []byte("GET / HTTP/1.1\r\n\r\n"),
		"unknown key":     framed([]byte("\x27\x0f\x00\x00\x00\x00\x00\x01\xff\xff")),
		"version too old": encode(tp.fetchRequest(3, 0)),
		"version too new": encode(tp.fetchRequest(99, 0)),
		"truncated body":  framed(produce[4 : len(produce)-10]),
		"huge array":      framed([]byte(metadataHeader + "\x7f\xff\xff\xff")),
		"endless tags":    framed([]byte("\x00\x03\x00\x0c\x00\x00\x00\x01\xff\xff\xff\xff\xff\xff\x07")),
	} {
		t.Run(name, func(t *testing.T) {
			conn := harness.Dial(t, tp.addr)
			conn.Write(input)
			conn.ExpectClosed()
		})
	}
	cutOff := tp.dial()
	cutOff.Write(produce[:len(produce)-1])
	cutOff.Close()

	tp.appendAt(0, counted(1))
	want(t, "the fetch", baseOffsets(t, waiting.Receive(parked).(*kmsg.FetchResponse).Topics[0].Partitions[0]), []int64{0})
}

func TestStalledSendersOfHugeFramesDisturbNobody(t *testing.T) {
	tp := start(t).createTopic(1)
	for i := range 50 {
		const hundredMiBOfProduce = "\x06\x40\x00\x00\x00\x00\x00\x09"
		tp.dial().Write(append([]byte(hundredMiBOfProduce), make([]byte, i<<10)...))
	}
	for offset := range int64(3) {
		tp.appendAt(offset, sized(900<<10))
	}
	want(t, "the batches", len(tp.stored(0)), 3)
}

func TestFrameLimitIsASetting(t *testing.T) {
	tp := start(t, "socket.request.max.bytes", "4096").createTopic(1)
	tp.appendAt(0, sized(3000))
	tp.conn.Send(tp.produceRequest(produceVersion, sized(5000)))
	tp.conn.ExpectClosed()
}

func TestIdleConnectionIsClosed(t *testing.T) {
	start(t, "connections.max.idle.ms", "50").conn.ExpectClosed()
}

func TestTooNewAPIVersionsIsToldWhatToRetryWith(t *testing.T) {
	b := start(t)
	versions := b.advertised(kmsg.ApiVersions)
	newest := versions[len(versions)-1]
	b.conn.Write(framed([]byte("\x00\x12\x00\x63\x00\x00\x00\x07\xff\xff\x00 a body of the future")))
	want(t, "the reply", b.conn.ReadFrame(), []byte{0, 0, 0, 7, 0, 35, 0, 0, 0, 1, 0, 18, 0, 0, 0, byte(newest)})
	wantCode(t, "the retry", b.apiVersions(newest).ErrorCode, nil)
}

func TestEveryAPIVersionsReplyHasABareHeaderAndTheSameRanges(t *testing.T) {
	b := start(t)
	ranges := b.apiVersions(0).ApiKeys
	want(t, "the versions", b.advertised(kmsg.ApiVersions), []int16{0, 1, 2, 3, 4, 5})
	for version := range int16(6) {
		conn := b.dial()
		conn.Send(apiVersionsRequest(version))
		body, resp := conn.ReadFrame()[4:], kmsg.ApiVersionsResponse{Version: version}
		must(0, resp.ReadFrom(body))
		want(t, "the ranges", resp.ApiKeys, ranges)
		want(t, "the body's size", len(body), len(resp.AppendTo(nil)))
	}
}

// Clients switch protocols on a finalized feature, and older Java clients fail
// at version 3 on a supported one that starts at level 0.
// Older Java clients throw on a supported range that starts at 0.
func TestAPIVersionsListsFeaturesFromLevelZeroOnlyFromVersion4(t *testing.T) {
	b := start(t)
	for _, version := range []int16{3, 4, 5} {
		resp := b.apiVersions(version)
		wantCode(t, "asking", resp.ErrorCode, nil)
		want(t, "a range starts at 0", slices.ContainsFunc(resp.SupportedFeatures,
			func(f kmsg.ApiVersionsResponseSupportedFeature) bool { return f.MinVersion == 0 }), version >= 4)
		want(t, "the features have an epoch", resp.FinalizedFeaturesEpoch >= 0, true)
		want(t, "transactions are at version 2", slices.ContainsFunc(resp.FinalizedFeatures,
			func(f kmsg.ApiVersionsResponseFinalizedFeature) bool {
				return f.Name == "transaction.version" && f.MaxVersionLevel == 2
			}), true)
	}
}

func TestAPIVersionsChecksTheSoftwareAndTheNodeMeant(t *testing.T) {
	b := start(t)
	cluster := harness.Do[*kmsg.MetadataResponse](b.conn, &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{}})
	node := cluster.Brokers[0].NodeID
	for name, tc := range map[string]struct {
		software string
		cluster  *string
		node     int32
		code     *kerr.Error
	}{
		"this node":       {"a.b-c", cluster.ClusterID, node, nil},
		"another node":    {"a", cluster.ClusterID, node + 1, kerr.RebootstrapRequired},
		"another cluster": {"a", new("other"), node, kerr.RebootstrapRequired},
		"only a node":     {"a", nil, node, kerr.InvalidRequest},
		"only a cluster":  {"a", cluster.ClusterID, -1, kerr.InvalidRequest},
		"no software":     {"", nil, -1, kerr.InvalidRequest},
		"odd software":    {"a b", nil, -1, kerr.InvalidRequest},
	} {
		req := apiVersionsRequest(5)
		req.ClientSoftwareName, req.ClusterID, req.NodeID = tc.software, tc.cluster, tc.node
		wantCode(t, name, harness.Do[*kmsg.ApiVersionsResponse](b.dial(), req).ErrorCode, tc.code)
	}
}

func (b *broker) wantAdvertised(needs map[kmsg.Key][]int16) {
	b.t.Helper()
	for key, needed := range needs {
		versions := b.advertised(key)
		for _, version := range needed {
			if !slices.Contains(versions, version) {
				b.t.Errorf("%s has versions %v, without %d", key.Name(), versions, version)
			}
		}
	}
}

func TestRangesHoldTheVersionsThatLibrdkafkaProbesFor(t *testing.T) {
	start(t).wantAdvertised(map[kmsg.Key][]int16{
		kmsg.Produce: {0, 3, 7}, kmsg.Fetch: {4, 10}, kmsg.InitProducerID: {0}, kmsg.ListOffsets: {1},
		kmsg.FindCoordinator: {0}, kmsg.JoinGroup: {0}, kmsg.SyncGroup: {0}, kmsg.Heartbeat: {0}, kmsg.LeaveGroup: {0},
		kmsg.OffsetCommit: {1, 2}, kmsg.OffsetFetch: {1},
	})
}

func TestRangesReachKafkasNewestVersions(t *testing.T) {
	start(t).wantAdvertised(map[kmsg.Key][]int16{
		kmsg.Produce: {13}, kmsg.Fetch: {18}, kmsg.ListOffsets: {11}, kmsg.OffsetForLeaderEpoch: {2, 4}, kmsg.InitProducerID: {5},
	})
}

// wantAnswered sends each request blindly, as a client that never asked for
// versions does. The harness fails the test if the broker hangs up.
func (b *broker) wantAnswered(needs map[kmsg.Key][]int16) {
	b.t.Helper()
	for key, versions := range needs {
		for _, version := range versions {
			req := key.Request()
			req.SetVersion(version)
			harness.Do[kmsg.Response](b.conn, req)
		}
	}
}

func TestVersionsThatClientsSendWhateverTheMaximumAreAnswered(t *testing.T) {
	start(t).wantAnswered(map[kmsg.Key][]int16{kmsg.Fetch: {10, 12}, kmsg.Metadata: {7, 10}})
}

func TestVersionsThatClientsSendWhateverTheMinimumAreAnswered(t *testing.T) {
	start(t).wantAnswered(map[kmsg.Key][]int16{
		kmsg.Metadata: {1}, kmsg.ListOffsets: {1}, kmsg.OffsetFetch: {1}, kmsg.OffsetCommit: {1, 2},
		kmsg.FindCoordinator: {0}, kmsg.JoinGroup: {1}, kmsg.SyncGroup: {0}, kmsg.Heartbeat: {0}, kmsg.LeaveGroup: {0},
	})
}

func TestMetadataZeroRightBehindAPIVersionsZeroIsAnswered(t *testing.T) {
	b := start(t)
	probe, metadata := apiVersionsRequest(0), kmsg.NewPtrMetadataRequest()
	b.conn.Send(probe)
	b.conn.Send(metadata)
	wantCode(t, "the probe", b.conn.Receive(probe).(*kmsg.ApiVersionsResponse).ErrorCode, nil)
	want(t, "the brokers", len(b.conn.Receive(metadata).(*kmsg.MetadataResponse).Brokers), 1)
	b.wantAdvertised(map[kmsg.Key][]int16{kmsg.Produce: {8}, kmsg.Fetch: {11}})
}
