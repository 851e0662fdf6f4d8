// Package admin tests the requests about topics, settings and the cluster.
//
// The tests that call startEither state Kafka's behaviour, and can be checked
// against Kafka itself:
//
//	QUIRE_TEST_KAFKA=$(integration/peers/kafka start) go test ./integration/admin
package admin

import (
	"crypto/rand"
	"fmt"
	"os"
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/integration/quiretest"
)

const (
	patienceMillis = 30_000
	// Kafka's bit sets for a client that may do anything, and for one that did not ask.
	allTopicOperations   = 3576
	allClusterOperations = 8096
	operationsNotAsked   = -1 << 31
)

var (
	noID      [16]byte
	unknownID = [16]byte{9}
)

// broker is a raw connection to a cluster of one node, whose id is 1.
type broker struct {
	t    *testing.T
	addr string
	conn *harness.Conn
	// prefix sets a test's topics apart where the cluster is shared.
	prefix string
	kafka  bool
}

func connect(t *testing.T, addr string) *broker {
	t.Helper()
	return &broker{t: t, addr: addr, conn: harness.Dial(t, addr)}
}

func start(t *testing.T, opts ...quiretest.Option) *broker {
	t.Helper()
	return connect(t, quiretest.Start(t, opts...).Addr())
}

// startEither starts Quire, or connects to the Kafka that QUIRE_TEST_KAFKA names.
func startEither(t *testing.T) *broker {
	t.Helper()
	addr := os.Getenv("QUIRE_TEST_KAFKA")
	if addr == "" {
		return start(t)
	}
	b := connect(t, addr)
	b.prefix, b.kafka = rand.Text()[:8]+"-", true
	return b
}

func (b *broker) name(topic string) string { return b.prefix + topic }

// settle waits for Kafka, whose brokers learn of a change after it is answered.
// Quire gets no such time.
func (b *broker) settle(what string, holds func() bool) {
	b.t.Helper()
	if b.kafka {
		harness.Eventually(b.t, what, holds)
	} else if !holds() {
		b.t.Fatalf("not so in the very next reply: %s", what)
	}
}

func (b *broker) settlePartitions(name string, want int) {
	b.t.Helper()
	b.settle(name+" has the expected partitions", func() bool { return len(b.topic(name).Partitions) == want })
}

// eachVersion runs test at every version of a request that the broker advertises.
func (b *broker) eachVersion(key kmsg.Key, test func(b *broker, version int16)) {
	b.t.Helper()
	served, ok := b.versions()[key]
	if !ok {
		b.t.Fatalf("%s is not advertised", key.Name())
	}
	for version := served[0]; version <= served[1]; version++ {
		label := fmt.Sprint("v", version)
		b.t.Run(label, func(t *testing.T) {
			sub := connect(t, b.addr)
			sub.prefix, sub.kafka = b.prefix+label+"-", b.kafka
			test(sub, version)
		})
	}
}

func (b *broker) versions() map[kmsg.Key][2]int16 {
	b.t.Helper()
	ranges := map[kmsg.Key][2]int16{}
	for _, k := range harness.Do[*kmsg.ApiVersionsResponse](b.conn, kmsg.NewPtrApiVersionsRequest()).ApiKeys {
		ranges[kmsg.Key(k.ApiKey)] = [2]int16{k.MinVersion, k.MaxVersion}
	}
	return ranges
}

func metadataRequest(version int16, names ...string) *kmsg.MetadataRequest {
	req := kmsg.NewPtrMetadataRequest()
	req.Version = version
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return req
}

func (b *broker) metadata(req *kmsg.MetadataRequest) *kmsg.MetadataResponse {
	b.t.Helper()
	return harness.Do[*kmsg.MetadataResponse](b.conn, req)
}

// topic looks a topic up without creating it.
func (b *broker) topic(name string) kmsg.MetadataResponseTopic {
	b.t.Helper()
	return only(b.t, b.metadata(metadataRequest(12, name)).Topics)
}

type newTopic = kmsg.CreateTopicsRequestTopic

// topicOf takes settings as names and values in turn.
func topicOf(name string, partitions int32, factor int16, settings ...string) newTopic {
	t := newTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: factor}
	for i := 0; i < len(settings); i += 2 {
		t.Configs = append(t.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: settings[i], Value: &settings[i+1]})
	}
	return t
}

func createRequest(version int16, topics ...newTopic) *kmsg.CreateTopicsRequest {
	req := kmsg.NewPtrCreateTopicsRequest()
	req.Version, req.TimeoutMillis, req.Topics = version, patienceMillis, topics
	return req
}

func (b *broker) create(req *kmsg.CreateTopicsRequest) []kmsg.CreateTopicsResponseTopic {
	b.t.Helper()
	return harness.Do[*kmsg.CreateTopicsResponse](b.conn, req).Topics
}

func (b *broker) mustCreate(topic newTopic) kmsg.CreateTopicsResponseTopic {
	b.t.Helper()
	created := only(b.t, b.create(createRequest(7, topic)))
	wantCode(b.t, "creating "+topic.Topic, created.ErrorCode, nil)
	b.settlePartitions(topic.Topic, int(created.NumPartitions))
	return created
}

func only[Item any](t *testing.T, items []Item) Item {
	t.Helper()
	if len(items) != 1 {
		t.Fatalf("got %d items, want 1: %+v", len(items), items)
	}
	return items[0]
}

func want[Value any](t *testing.T, what string, got, wanted Value) {
	t.Helper()
	if !reflect.DeepEqual(got, wanted) {
		t.Errorf("%s: got %+v, want %+v", what, got, wanted)
	}
}

func wantCode(t *testing.T, what string, got int16, wanted *kerr.Error) {
	t.Helper()
	if kerr.TypedErrorForCode(got) != wanted {
		t.Errorf("%s: got %v, want %v", what, kerr.ErrorForCode(got), wanted)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
