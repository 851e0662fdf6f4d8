package security_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/internal/protocol/batch"
)

// smallMemory is the least that a node takes, which puts its limits within a test's reach.
const smallMemory = 64 << 20

func limitsMust(tb testing.TB, errs ...error) {
	tb.Helper()
	if err := errors.Join(errs...); err != nil {
		tb.Fatal(err)
	}
}

func plainLoginRequests(user, password string) []kmsg.Request {
	return []kmsg.Request{
		&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"},
		&kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00" + user + "\x00" + password)},
	}
}

// smallNode has two namespaces, each with a topic "t" and a user who may do all.
type smallNode struct{ *harness.Process }

const greedyNamespace, modestNamespace = "acme/greedy", "acme/modest"

func startSmallNode(t *testing.T) smallNode {
	n := smallNode{harness.StartProcess(t, append(harness.AuthArgs(t), "--memory", "64MiB",
		"--set", "offsets.topic.num.partitions=3", "--set", "transaction.state.log.num.partitions=3")...)}
	n.administer(t, "CreateTenant", `{"name": "acme"}`)
	for _, namespace := range []string{greedyNamespace, modestNamespace} {
		n.administer(t, "CreateNamespace", fmt.Sprintf(`{"name": %q}`, namespace))
		n.administer(t, "CreateUser", fmt.Sprintf(`{"namespace": %q, "name": "app", "role": "MEMBER", "password": %q}`, namespace, harness.SuperuserPassword))
		for _, kind := range []string{"TOPIC", "GROUP", "TRANSACTIONAL_ID"} {
			n.administer(t, "AddAcls", fmt.Sprintf(
				`{"namespace": %q, "acls": [{"principal": "User:app", "host": "*", "operation": "ALL", "resource_type": %q, "resource": "*"}]}`, namespace, kind))
		}
		c := n.connect(t, namespace)
		wantLimitCode(t, createSized(c, "t", 1).ErrorCode, nil)
		c.Close()
	}
	return n
}

func (n smallNode) administer(t *testing.T, method, body string) {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost,
		"http://"+n.HTTPAddr()+"/api/quire.admin.v1.AdminService/"+method, strings.NewReader(body))
	limitsMust(t, err)
	request.Header.Set("Content-Type", "application/json")
	request.SetBasicAuth(harness.Superuser, harness.SuperuserPassword)
	response, err := http.DefaultClient.Do(request)
	limitsMust(t, err)
	defer response.Body.Close()
	if reply, err := io.ReadAll(response.Body); err != nil || response.StatusCode != http.StatusOK {
		t.Fatalf("%s: %s %s %v", method, response.Status, reply, err)
	}
}

func (n smallNode) connect(t *testing.T, namespace string) *harness.Conn {
	c := harness.Dial(t, n.Addr())
	for _, req := range plainLoginRequests(namespace+"/app", harness.SuperuserPassword) {
		harness.Do[kmsg.Response](c, req)
	}
	return c
}

func (n smallNode) awaitLog(t *testing.T, text string) {
	t.Helper()
	harness.Eventually(t, "the log says "+text, func() bool { return strings.Contains(n.Stdout(), text) })
}

func wantLimitCode(t *testing.T, code int16, want error) {
	t.Helper()
	if got := kerr.ErrorForCode(code); !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

// fillToLimit demands a refusal after about so many successes. It waits out a coordinator that is loading.
func fillToLimit(t *testing.T, about int, refusal error, add func(i int) int16) {
	t.Helper()
	for i := range about * 11 / 10 {
		var code int16
		harness.Eventually(t, "the coordinator has loaded", func() bool {
			code = add(i)
			return code != kerr.CoordinatorLoadInProgress.Code
		})
		if code != 0 {
			if wantLimitCode(t, code, refusal); i < about*9/10 {
				t.Fatalf("refused after %d, want about %d", i, about)
			}
			return
		}
	}
	t.Fatalf("nothing was refused well beyond %d", about)
}

// bulkyName has a few names fill the memory that would take thousands of ordinary ones.
func bulkyName(i int) string { return fmt.Sprintf("%032000d", i) }

func createSized(c *harness.Conn, name string, partitions int32) kmsg.CreateTopicsResponseTopic {
	return harness.Do[*kmsg.CreateTopicsResponse](c, &kmsg.CreateTopicsRequest{Version: 5, TimeoutMillis: 30_000,
		Topics: []kmsg.CreateTopicsRequestTopic{{Topic: name, NumPartitions: partitions, ReplicationFactor: -1}}}).Topics[0]
}

func commitOneOffset(c *harness.Conn, group string) int16 {
	return harness.Do[*kmsg.OffsetCommitResponse](c, &kmsg.OffsetCommitRequest{Version: 8, Group: group, Generation: -1,
		Topics: []kmsg.OffsetCommitRequestTopic{{Topic: "t", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 1}}}},
	}).Topics[0].Partitions[0].ErrorCode
}

func TestEachLimitRefusesItsNamespaceAndNoOther(t *testing.T) {
	t.Parallel()
	n := startSmallNode(t)
	t.Run("connections", n.limitsConnections)
	t.Run("request size", n.limitsRequestSize)
	t.Run("elements", n.limitsElements)
	t.Run("repeats", n.limitsRepeats)
	t.Run("topics", n.limitsTopics)
	t.Run("members", n.limitsMembers)
	t.Run("groups", n.limitsGroups)
	t.Run("transactional ids", n.limitsTransactionalIDs)
	t.Run("producer ids", n.limitsProducerIDs)
}

func (n smallNode) limitsConnections(t *testing.T) {
	served := func(namespace string) bool {
		c, req := n.connect(t, namespace), &kmsg.ApiVersionsRequest{}
		c.Send(req)
		return c.ReceiveUnlessClosed(req) != nil
	}
	const refused = 1
	fillToLimit(t, smallMemory/(128<<10)*3/4, kerr.ErrorForCode(refused), func(int) int16 {
		if served(greedyNamespace) {
			return 0
		}
		return refused
	})
	if n.awaitLog(t, "as many connections as it may"); !served(modestNamespace) {
		t.Error("the neighbour has no connection")
	}
}

func (n smallNode) limitsRequestSize(t *testing.T) {
	for key, most := range map[kmsg.Key]uint32{kmsg.Produce: smallMemory / 8, kmsg.Metadata: smallMemory / 32} {
		c := n.connect(t, modestNamespace)
		c.Write(append(binary.BigEndian.AppendUint32(nil, most+1), 0, byte(key), 0, 9))
		c.ExpectClosed()
		n.awaitLog(t, fmt.Sprintf("%s has %d bytes, and --memory allows %d", key.Name(), most+1, most))
	}
	stranger := harness.Dial(t, n.Addr())
	stranger.Write(binary.BigEndian.AppendUint32(nil, 16<<10+1))
	stranger.ExpectClosed()
	n.awaitLog(t, "a frame of 16385 bytes")
}

func (n smallNode) limitsElements(t *testing.T) {
	const most = smallMemory / 2048
	c, topic := n.connect(t, modestNamespace), kmsg.OffsetFetchRequestTopic{Topic: "t"}
	for index := range int32(most - 1) {
		topic.Partitions = append(topic.Partitions, index)
	}
	req := &kmsg.OffsetFetchRequest{Version: 1, Group: "g", Topics: []kmsg.OffsetFetchRequestTopic{topic}}
	if got := len(harness.Do[*kmsg.OffsetFetchResponse](c, req).Topics[0].Partitions); got != most-1 {
		t.Errorf("%d partitions were answered for", got)
	}
	req.Topics[0].Partitions = append(req.Topics[0].Partitions, most)
	c.Send(req)
	c.ExpectClosed()
	n.awaitLog(t, "too many elements: its lists have "+strconv.Itoa(most+1))
}

func (n smallNode) limitsRepeats(t *testing.T) {
	const times, answered = 1000, 5
	c, names := n.connect(t, modestNamespace), slices.Repeat([]string{"g"}, times)
	offsets := harness.Do[*kmsg.OffsetFetchResponse](c, &kmsg.OffsetFetchRequest{Version: 1, Group: "g",
		Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "t", Partitions: make([]int32, times)}}})
	if got := len(offsets.Topics[0].Partitions); got != 101 {
		t.Errorf("an offset was given %d times", got)
	}
	for request, got := range map[string]int{
		"DescribeGroups":        len(harness.Do[*kmsg.DescribeGroupsResponse](c, &kmsg.DescribeGroupsRequest{Groups: names}).Groups),
		"ConsumerGroupDescribe": len(harness.Do[*kmsg.ConsumerGroupDescribeResponse](c, &kmsg.ConsumerGroupDescribeRequest{Groups: names}).Groups),
		"ShareGroupDescribe":    len(harness.Do[*kmsg.ShareGroupDescribeResponse](c, &kmsg.ShareGroupDescribeRequest{Version: 1, GroupIDs: names}).Groups),
		"DescribeTransactions":  len(harness.Do[*kmsg.DescribeTransactionsResponse](c, &kmsg.DescribeTransactionsRequest{TransactionalIDs: names}).TransactionStates),
		"OffsetFetch": len(harness.Do[*kmsg.OffsetFetchResponse](c, &kmsg.OffsetFetchRequest{Version: 8,
			Groups: make([]kmsg.OffsetFetchRequestGroup, times)}).Groups),
		"DescribeShareGroupOffsets": len(harness.Do[*kmsg.DescribeShareGroupOffsetsResponse](c, &kmsg.DescribeShareGroupOffsetsRequest{
			Groups: slices.Repeat([]kmsg.DescribeShareGroupOffsetsRequestGroup{{GroupID: "a group with a name"}}, times)}).Groups),
		"DescribeProducers": len(harness.Do[*kmsg.DescribeProducersResponse](c, &kmsg.DescribeProducersRequest{
			Topics: []kmsg.DescribeProducersRequestTopic{{Topic: "t", Partitions: make([]int32, times)}}}).Topics[0].Partitions),
	} {
		if got != answered {
			t.Errorf("%s answered for one name %d times", request, got)
		}
	}
}

func (n smallNode) limitsTopics(t *testing.T) {
	c := n.connect(t, modestNamespace)
	refusal := createSized(c, "wide", 100_001)
	wantLimitCode(t, refusal.ErrorCode, kerr.PolicyViolation)
	many := &kmsg.CreateTopicsRequest{Version: 5, TimeoutMillis: 30_000}
	for i := range 10_001 {
		many.Topics = append(many.Topics, kmsg.CreateTopicsRequestTopic{Topic: strconv.Itoa(i), NumPartitions: 1, ReplicationFactor: -1})
	}
	wantLimitCode(t, harness.Do[*kmsg.CreateTopicsResponse](c, many).Topics[0].ErrorCode, kerr.PolicyViolation)
}

func (n smallNode) limitsMembers(t *testing.T) {
	join := func(c *harness.Conn, i int) int16 {
		return harness.Do[*kmsg.ConsumerGroupHeartbeatResponse](c, &kmsg.ConsumerGroupHeartbeatRequest{
			Version: 1, Group: "crowded", MemberID: bulkyName(i), RebalanceTimeoutMillis: 1000,
			SubscribedTopicNames: []string{"t"}, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
		}).ErrorCode
	}
	c := n.connect(t, greedyNamespace)
	fillToLimit(t, smallMemory/16/(2*32_000+1700), kerr.GroupMaxSizeReached, func(i int) int16 { return join(c, i) })
	n.awaitLog(t, "too many members")
	wantLimitCode(t, join(n.connect(t, modestNamespace), 0), nil)
	left := harness.Do[*kmsg.ConsumerGroupHeartbeatResponse](c, &kmsg.ConsumerGroupHeartbeatRequest{Version: 1, Group: "crowded", MemberID: bulkyName(1), MemberEpoch: -1})
	wantLimitCode(t, left.ErrorCode, nil)
	wantLimitCode(t, join(c, 1000), nil)
}

func (n smallNode) limitsGroups(t *testing.T) {
	c := n.connect(t, greedyNamespace)
	fillToLimit(t, smallMemory/8/(32_000+2000), kerr.InvalidCommitOffsetSize, func(i int) int16 { return commitOneOffset(c, bulkyName(i)) })
	n.awaitLog(t, "too many groups")
	wantLimitCode(t, commitOneOffset(n.connect(t, modestNamespace), bulkyName(0)), nil)
	wantLimitCode(t, commitOneOffset(c, bulkyName(0)), nil)
	wantLimitCode(t, harness.Do[*kmsg.JoinGroupResponse](c, &kmsg.JoinGroupRequest{
		Group: bulkyName(2000), SessionTimeoutMillis: 10_000, ProtocolType: "any", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "any"}},
	}).ErrorCode, kerr.GroupMaxSizeReached)
	deleted := harness.Do[*kmsg.DeleteGroupsResponse](c, &kmsg.DeleteGroupsRequest{Groups: []string{bulkyName(0), bulkyName(1)}})
	wantLimitCode(t, deleted.Groups[0].ErrorCode, nil)
	wantLimitCode(t, commitOneOffset(c, bulkyName(1000)), nil)
}

func (n smallNode) limitsTransactionalIDs(t *testing.T) {
	start := func(c *harness.Conn, i int) int16 {
		return harness.Do[*kmsg.InitProducerIDResponse](c, &kmsg.InitProducerIDRequest{TransactionalID: new(bulkyName(i)), TransactionTimeoutMillis: 1000}).ErrorCode
	}
	c := n.connect(t, greedyNamespace)
	harness.Do[*kmsg.FindCoordinatorResponse](c, &kmsg.FindCoordinatorRequest{Version: 1, CoordinatorType: 1, CoordinatorKey: "any"})
	fillToLimit(t, smallMemory/32/(32_000+256), kerr.PolicyViolation, func(i int) int16 { return start(c, i) })
	n.awaitLog(t, "as many transactional ids")
	wantLimitCode(t, start(n.connect(t, modestNamespace), 0), nil)
	wantLimitCode(t, start(c, 0), nil)
}

func (n smallNode) limitsProducerIDs(t *testing.T) {
	const most = smallMemory / 16 / 384
	write := func(c *harness.Conn, first, producers int64, sequence int32) []kmsg.ProduceResponseTopicPartition {
		var sent []kmsg.Request
		for id := first; id < first+producers; id++ {
			req := &kmsg.ProduceRequest{Version: 9, Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{
				{Topic: "t", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batchOfProducer(t, id, sequence)}}}}}
			c.Send(req)
			sent = append(sent, req)
		}
		var outcomes []kmsg.ProduceResponseTopicPartition
		for _, req := range sent {
			outcomes = append(outcomes, c.Receive(req).(*kmsg.ProduceResponse).Topics[0].Partitions[0])
		}
		return outcomes
	}
	c := n.connect(t, greedyNamespace)
	for first := int64(0); first < most; first += 200 {
		for _, outcome := range write(c, first, min(200, most-first), 0) {
			wantLimitCode(t, outcome.ErrorCode, nil)
		}
	}
	wantLimitCode(t, write(c, most, 1, 0)[0].ErrorCode, kerr.KafkaStorageError)
	wantLimitCode(t, write(n.connect(t, modestNamespace), most, 1, 0)[0].ErrorCode, nil)
	if retry, next := write(c, 7, 1, 0)[0], write(c, 7, 1, 1)[0]; retry.BaseOffset != 7 || next.BaseOffset != most {
		t.Errorf("a known producer's retry got %+v, and its next batch %+v", retry, next)
	}
}

func batchOfProducer(t *testing.T, id int64, sequence int32) []byte {
	const atCRC, afterCRC = 17, 21
	var builder batch.Builder
	builder.Add(nil, []byte("v"), nil, 1<<10)
	var b kmsg.RecordBatch
	limitsMust(t, b.ReadFrom(builder.Bytes(time.Now().UnixMilli())))
	b.ProducerID, b.ProducerEpoch, b.FirstSequence = id, 0, sequence
	raw := b.AppendTo(nil)
	binary.BigEndian.PutUint32(raw[atCRC:], crc32.Checksum(raw[afterCRC:], crc32.MakeTable(crc32.Castagnoli)))
	return raw
}
