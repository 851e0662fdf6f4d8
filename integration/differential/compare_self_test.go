package differential

import (
	"bytes"
	"encoding/binary"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var (
	windowStart = time.UnixMilli(1_000_000)
	windowEnd   = time.UnixMilli(1_000_100)
)

func comparing(key kmsg.Key) comparison {
	return comparison{request: key.Request(), ids: newBijection(), since: windowStart, until: windowEnd}
}

func wantPaths(t *testing.T, found []mismatch, want ...string) {
	t.Helper()
	var got []string
	for _, m := range found {
		got = append(got, m.path)
	}
	if !slices.Equal(got, want) {
		t.Errorf("got mismatches %v, want them at %q", found, want)
	}
}

// fill gives every list one item, and every pointer something to point at.
func fill(v reflect.Value) {
	switch {
	case v.Kind() == reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		fill(v.Elem())
	case v.Kind() == reflect.Struct:
		for f, value := range v.Fields() {
			if f.IsExported() {
				fill(value)
			}
		}
	case isList(v):
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0))
	}
}

func disturb(v reflect.Value) {
	switch {
	case v.CanInt():
		v.SetInt(min(v.Int(), 0) - 1)
	case v.CanUint():
		v.SetUint(v.Uint() + 1)
	case v.CanFloat():
		v.SetFloat(v.Float() + 1)
	case v.Kind() == reflect.Bool:
		v.SetBool(!v.Bool())
	case v.Kind() == reflect.String:
		v.SetString(v.String() + "x")
	case v.Kind() == reflect.Array:
		disturb(v.Index(0))
	default:
		v.SetBytes([]byte{1})
	}
}

func TestAChangeToAnyFieldOfAnyReplyIsFound(t *testing.T) {
	for key := range kafkaVersions {
		kafka, quire := key.Response(), key.Response()
		fill(reflect.ValueOf(kafka))
		fill(reflect.ValueOf(quire))
		wantPaths(t, comparing(key).compare(kafka, quire))
		visit("", reflect.ValueOf(quire), func(field string, v reflect.Value) {
			original := reflect.ValueOf(v.Interface())
			disturb(v)
			if found := comparing(key).compare(kafka, quire); len(found) == 0 && !strings.HasSuffix(field, "ErrorMessage") {
				t.Errorf("a change to %s in %s went unseen", field, key.Name())
			}
			v.Set(original)
		})
	}
}

func TestEveryRuleNamesAFieldThatExists(t *testing.T) {
	exists := map[string]bool{}
	var collect func(field string, t reflect.Type)
	collect = func(field string, t reflect.Type) {
		exists[field], exists[place{field: field}.name()] = true, true
		for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
			t = t.Elem()
		}
		if strings.HasSuffix(field, ".RecordBatches") {
			t = reflect.TypeFor[recordSet]()
		}
		if t.Kind() == reflect.Struct {
			for f := range t.Fields() {
				collect(field+"."+f.Name, f.Type)
			}
		}
	}
	for key := range kafkaVersions {
		collect(key.Name(), reflect.TypeOf(key.Response()))
	}
	for _, rules := range []map[string]bool{clockFields, gauges, unordered, setOf(strings.Join(keyFields, " "))} {
		for field := range rules {
			if !exists[field] {
				t.Errorf("no reply has the field %s", field)
			}
		}
	}
}

func TestIDsMustPairOneToOne(t *testing.T) {
	c := comparing(kmsg.InitProducerID)
	for _, step := range []struct {
		kafka, quire int64
		agree        bool
	}{{5, 70, true}, {5, 70, true}, {6, 5, true}, {5, 71, false}, {7, 70, false}, {-1, -1, true}, {-1, 72, false}, {8, -1, false}, {8, 0, false}} {
		found := c.compare(&kmsg.InitProducerIDResponse{ProducerID: step.kafka}, &kmsg.InitProducerIDResponse{ProducerID: step.quire})
		if agree := len(found) == 0; agree != step.agree {
			t.Errorf("%d and %d: agree is %t", step.kafka, step.quire, agree)
		}
	}
}

func TestRequestsGetQuiresIDs(t *testing.T) {
	ids := newBijection()
	ids.pair(id{producerID, int64(5)}, id{producerID, int64(70)})
	ids.pair(id{"topic id", [16]byte{1}}, id{"topic id", [16]byte{2}})
	p := topic{id: [16]byte{1}}.part(0)
	req := produce(p.with(counted(1, from(5, 0, 0))), p.with(corrupted(counted(1, from(5, 0, 0)))), p.with(counted(1, from(9, 0, 0))))
	req.Version = 13
	before := req.AppendTo(nil)

	got := ids.translate(req).(*kmsg.ProduceRequest).Topics[0]
	if got.TopicID != [16]byte{2} || !bytes.Equal(req.AppendTo(nil), before) {
		t.Errorf("the topic id is %x, or the original has changed", got.TopicID)
	}
	for i, want := range []storedBatch{{ProducerID: 70}, {ProducerID: 70, BadChecksum: true}, {ProducerID: 9}} {
		if b := decodeRecords(got.Partitions[i].Records).Batches[0]; b.ProducerID != want.ProducerID || b.BadChecksum != want.BadChecksum {
			t.Errorf("batch %d is %s", i, show(b))
		}
	}
	if ids.pair(id{producerID, int64(9)}, id{producerID, int64(10)}) {
		t.Error("an id that the script made up may come back as another")
	}
}

func TestOnlyTheBrokersClocksMayDiffer(t *testing.T) {
	at := func(millis int64) kmsg.Response {
		return &kmsg.DescribeTransactionsResponse{TransactionStates: []kmsg.DescribeTransactionsResponseTransactionState{{StartTimestamp: millis}}}
	}
	c, now := comparing(kmsg.DescribeTransactions), windowStart.UnixMilli()
	wantPaths(t, c.compare(at(now), at(now+100)))
	for _, pair := range [][2]int64{{now, now + 101}, {now - 1, now}, {-1, now}, {5, 6}} {
		wantPaths(t, c.compare(at(pair[0]), at(pair[1])), "DescribeTransactions.TransactionStates[0].StartTimestamp")
	}
}

func TestListsArePairedByKey(t *testing.T) {
	groups := func(names ...string) kmsg.Response {
		resp := &kmsg.ListGroupsResponse{}
		for _, name := range names {
			resp.Groups = append(resp.Groups, kmsg.ListGroupsResponseGroup{Group: name})
		}
		return resp
	}
	c := comparing(kmsg.ListGroups)
	wantPaths(t, c.compare(groups("a", "b"), groups("b", "a")))
	wantPaths(t, c.compare(groups("a", "b", "c"), groups("b", "c", "c")), "ListGroups.Groups[a]", "ListGroups.Groups[c#2]")
	c.prefix = "ours-"
	wantPaths(t, c.compare(groups("theirs", "ours-a"), groups("other")), "ListGroups.Groups[ours-a]")

	reply := func(a, b string) kmsg.Response {
		return &kmsg.FetchResponse{Topics: []kmsg.FetchResponseTopic{{Topic: a}, {Topic: b}}}
	}
	wantPaths(t, comparing(kmsg.Fetch).compare(reply("a", "b"), reply("b", "a")), "Fetch.Topics")
}

func TestNullIsNotEmptyAndAHangUpIsNotAReply(t *testing.T) {
	c := comparing(kmsg.SyncGroup)
	wantPaths(t, c.compare(&kmsg.SyncGroupResponse{Protocol: new(""), MemberAssignment: []byte{}}, &kmsg.SyncGroupResponse{}),
		"SyncGroup.Protocol", "SyncGroup.MemberAssignment")
	wantPaths(t, c.compare(&kmsg.SyncGroupResponse{}, nil), "SyncGroup")
	wantPaths(t, c.compare(nil, &kmsg.SyncGroupResponse{}), "SyncGroup")
	wantPaths(t, c.compare(nil, nil))
}

func TestMessagesCountOnlyByTheirPresence(t *testing.T) {
	c := comparing(kmsg.DescribeCluster)
	reply := func(code int16, message *string) kmsg.Response {
		return &kmsg.DescribeClusterResponse{ErrorCode: code, ErrorMessage: message}
	}
	wantPaths(t, c.compare(reply(42, new("one")), reply(42, new("another"))))
	wantPaths(t, c.compare(reply(42, new("one")), reply(42, nil)), "DescribeCluster.ErrorMessage")
	wantPaths(t, c.compare(reply(0, nil), reply(0, new("trouble"))), "DescribeCluster.ErrorMessage")
}

func TestBatchesAreComparedRecordByRecord(t *testing.T) {
	reply := func(batch []byte) kmsg.Response {
		return &kmsg.FetchResponse{Topics: []kmsg.FetchResponseTopic{{Topic: "t", Partitions: []kmsg.FetchResponseTopicPartition{{RecordBatches: batch}}}}}
	}
	const set = "Fetch.Topics[t].Partitions[0].RecordBatches"
	c, zstd := comparing(kmsg.Fetch), compressed(kgo.CodecZstd)
	valued := func(value string, edits ...edit) []byte {
		return batchOf([]kmsg.Record{{Value: []byte(value)}}, edits...)
	}
	wantPaths(t, c.compare(reply(valued("a", zstd, from(5, 0, 0))), reply(valued("a", zstd, from(70, 0, 0)))))
	wantPaths(t, c.compare(reply(valued("a", zstd)), reply(valued("b", zstd))), set+".Batches[0].Compressed", set+".Batches[0].Records[#1].Value")
	wantPaths(t, c.compare(reply(append(valued("a"), 0)), reply(valued("a"))), set+".CutBytes")
	unsummed := valued("a")
	binary.BigEndian.PutUint32(unsummed[atChecksum:], 0)
	wantPaths(t, c.compare(reply(valued("a")), reply(unsummed)), set+".Batches[0].BadChecksum")
}

func TestTheTallyMissesWhatWasLeftOut(t *testing.T) {
	tally := newTally([]difference{
		{subject: "needed", matches: in("Heartbeat.ErrorCode", codes(kerr.UnknownMemberID, nil))},
		{subject: "stale", matches: in("Heartbeat.ThrottleMillis")},
	})
	add := func(version, kafka, quire int16) []mismatch {
		reply := &kmsg.HeartbeatResponse{ErrorCode: kafka}
		return tally.add(&kmsg.HeartbeatRequest{Version: version}, reply, comparing(kmsg.Heartbeat).compare(reply, &kmsg.HeartbeatResponse{ErrorCode: quire}))
	}
	wantPaths(t, add(0, 0, 0))
	wantPaths(t, add(1, kerr.UnknownMemberID.Code, 0))
	wantPaths(t, add(1, kerr.IllegalGeneration.Code, 0), "Heartbeat.ErrorCode")
	want := []string{
		"Heartbeat v1 was compared only where Kafka refused it", "Heartbeat v2 was never compared",
		`the difference "stale" never occurred in Heartbeat.ThrottleMillis`,
	}
	if got := tally.gaps(map[kmsg.Key]versionRange{kmsg.Heartbeat: {0, 2}}); !slices.Equal(got, want) {
		t.Errorf("got gaps %q, want %q", got, want)
	}
}
