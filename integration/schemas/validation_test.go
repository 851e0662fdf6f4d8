package schemas_test

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/internal/protocol/batch"
)

func (r *registry) validationLevels() {
	foreign, unknown := r.register("other-value", avro(`"null"`)), version{ID: 99, GUID: uuid.Max.String()}
	for _, f := range formats {
		order, t := r.register(f.kind+"-value", f.submit(f.order)), r.newTopic(f.kind)
		good := values(order.byID(f.payload("a")), order.byGUID(f.payload("b")), nil, order.byID(f.payload("c")))
		unreadable := values(order.byID(f.indexes, f.badNote), order.byGUID(f.indexes, f.badNote))
		unnamed := values([]byte("plain text"), []byte{}, order.byID()[:4], order.byGUID()[:16], unknown.byID(), unknown.byGUID(), foreign.byID(), foreign.byGUID())
		all := slices.Concat(good, unnamed, unreadable, good)
		t.accepts(all...)

		notInSubject := fmt.Sprintf("is not a version of subject %q", f.kind+"-value")
		reasons := map[int32]string{
			4: "has no schema id", 5: "has no schema id", 6: "has no schema id", 7: "has no schema id",
			8: "schema 99 is not registered", 9: unknown.GUID + " is not registered", 10: "schema 1 " + notInSubject, 11: foreign.GUID + " " + notInSubject,
		}
		r.must(t.validate("id"))
		t.rejects(reasons, all...)
		t.accepts(slices.Concat(good, unreadable)...)

		r.must(t.validate("payload"))
		reasons[12], reasons[13] = "note", fmt.Sprint("does not fit schema ", order.ID)
		t.rejects(reasons, all...)
		t.accepts(good...)

		// The payload is followed into what its schema refers to.
		r.sets("/config/"+f.kind+"-value", `{"compatibility": "NONE"}`)
		invoice := r.register(f.kind+"-value", f.submit(f.invoice, refersTo(f.orderName, f.kind+"-value", 1)))
		t.rejectsOne("note", record{value: invoice.byID(f.indexes, f.anInvoice(f.badNote))})
		t.accepts(append(good, record{value: invoice.byID(f.indexes, f.anInvoice(f.encode("d")))})...)

		if err := t.validate("strict"); !errors.Is(err, kerr.InvalidConfig) {
			r.Errorf("an unknown level gets %v", err)
		}
		r.must(t.validate("none"))
		t.accepts(all...)
	}
}

func (t *topic) validate(level string) error {
	altered, err := t.admin().AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "quire.schema.validation", Value: &level}}, t.name)
	t.must(err)
	return altered[0].Err
}

func (r *registry) keysAndTombstones() {
	key, value := r.register("both-key", avro(`"long"`)), r.register("both-value", avro(`"string"`))
	r.register("keys-key", avro(`"long"`))
	goodKey, goodValue := key.byID([]byte{2}), value.byID([]byte{0})

	both := r.newTopic("both", "quire.schema.key.validation=payload", checkIDs, "cleanup.policy=compact")
	both.rejects(map[int32]string{1: `the key's schema 2 is not a version of subject "both-key"`, 2: "the value's schema 1", 3: "the key does not fit", 4: "the key has no schema id"},
		record{key: goodKey, value: goodValue}, record{key: goodValue, value: goodValue}, record{key: goodKey, value: goodKey},
		record{key: key.byID(), value: goodValue}, record{key: []byte("a tombstone's")})
	both.accepts(record{key: goodKey, value: goodValue}, record{key: goodKey})

	keys := r.newTopic("keys", "quire.schema.key.validation=id")
	keys.rejectsOne("the key has no schema id", record{key: []byte{}})
	keys.accepts(record{key: key.byID(), value: []byte("anything")}, record{value: []byte("no key")}, record{})
}

func (r *registry) headers() {
	const ofKey, ofValue = "__key_schema_id", "__value_schema_id"
	for _, f := range formats {
		order := r.register(f.kind+"-value", f.submit(f.order))
		r.register(f.kind+"-key", f.submit(f.order))
		t := r.newTopic(f.kind, checkPayloads, "quire.schema.key.validation=payload")
		id, guid, bare := string(order.byID(f.indexes)), string(order.byGUID(f.indexes)), f.encode("a")
		with := func(value []byte, marks ...string) record {
			headers := []batch.Header{{Key: "trace", Value: "1"}}
			for _, mark := range marks {
				headers = append(headers, batch.Header{Key: ofValue, Value: mark})
			}
			return record{value: value, headers: headers}
		}
		t.rejects(map[int32]string{0: "note", 1: "header holds no schema id", 2: "two different", 3: "schema 99", 4: "the key has no schema id", 5: "the value has no schema id"},
			with(f.badNote, guid), with(order.byID(f.payload("a")), "x"), with(bare, id, guid), with(order.byID(f.payload("a")), string(version{ID: 99}.byID())),
			record{key: bare, headers: []batch.Header{{Key: ofValue, Value: guid}}}, with(bare))
		t.accepts(with(bare, guid), with(bare, id), with(bare, guid, guid), with(order.byID(f.payload("a"))), with(nil, "x"),
			record{key: bare, value: order.byID(f.payload("a")), headers: []batch.Header{{Key: ofKey, Value: guid}}})
	}
}

func (r *registry) strategies() {
	r.sets("/config", `{"compatibility": "NONE"}`)
	byRecord := r.newTopic("a", checkIDs, "quire.schema.subject.strategy=record")
	byBoth := r.newTopic("b", checkPayloads, "quire.schema.subject.strategy=topic_record")
	for _, f := range formats {
		order := r.register("a-value", f.submit(f.order))
		good := record{value: order.byID(f.payload("a"))}
		byRecord.rejectsOne(`subject "shop.Order"`, good)
		r.register("shop.Order", f.submit(f.order))
		byRecord.accepts(good, record{value: order.byGUID(f.payload("b"))}, good)

		byBoth.rejectsOne(`subject "b-shop.Order"`, good)
		r.register("b-shop.Order", f.submit(f.order))
		byBoth.rejects(map[int32]string{1: "note"}, good, record{value: order.byID(f.indexes, f.badNote)})
		byBoth.accepts(good)
	}
	byRecord.rejectsOne("no name", record{value: r.register("untitled", jsonFormat.submit(`{}`)).byID([]byte("1"))})
}

func (r *registry) messageIndexes() {
	file := protobufFormat.submit(`syntax = "proto3"; package p; message A { int32 a = 1; } message B { message C { string c = 1; } }`)
	v := r.register("p.A", file)
	t := r.newTopic("t", checkPayloads, "quire.schema.subject.strategy=record")
	a, c := []byte{0, 0x08, 1}, []byte{4, 2, 0, 0x0a, 1, 'c'}
	t.rejects(map[int32]string{1: `subject "p.B.C"`, 3: "names no message"}, values(v.byID(a), v.byID(c), v.byID(a), v.byID([]byte{2, 10}))...)
	r.register("p.B.C", file)
	t.rejectsOne("does not fit", record{value: v.byID(c[:3], a[1:])})
	t.accepts(values(v.byID(a), v.byID(c), v.byID(a))...)
}

func (r *registry) deletedVersions() {
	t := r.newTopic("t", checkIDs)
	first, second := r.register("t-value", avro(numbered(1))), r.register("t-value", avro(numbered(2)))
	both := values(first.byID(), second.byID())
	t.accepts(both...)
	r.answers("DELETE /subjects/t-value/versions/1", "", `1`)
	t.rejects(map[int32]string{0: "not a version"}, both...)
	r.answers("DELETE /subjects/t-value/versions/1?permanent=true", "", `1`)
	t.rejects(map[int32]string{0: "not registered"}, both...)

	third := r.register("shared", avro(numbered(3)))
	r.sets("/config/t-value", `{"alias": "shared"}`)
	t.rejects(map[int32]string{0: "not a version"}, values(second.byID(), third.byID())...)
	t.accepts(record{value: third.byID()})
}

// codecs sends records that are larger than what a decoder yields at once, among small ones.
func (r *registry) codecs() {
	order, t := r.register("t-value", avro(avroFormat.order)), r.newTopic("t", checkPayloads)
	var sent [][]byte
	var codecs []uint8
	for number, codec := range []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		var err error
		t.compressor, err = kgo.DefaultCompressor(codec)
		r.must(err)
		var good [][]byte
		for i, repeats := range []int{1, 20_000, 3, 9000, 2} {
			good = append(good, order.byID(avroFormat.payload(strings.Repeat(fmt.Sprint("note ", number, i), repeats))))
		}
		bad := slices.Clone(good)
		bad[3] = bad[3][:len(bad[3])-1]
		t.rejects(map[int32]string{3: "note"}, values(bad...)...)
		t.accepts(values(good...)...)
		sent, codecs = append(sent, good...), append(codecs, slices.Repeat([]uint8{uint8(number)}, len(good))...)
	}
	for i, got := range r.consume("t", len(sent)) {
		if !bytes.Equal(got.Value, sent[i]) || got.Attrs.CompressionType() != codecs[i] {
			r.Errorf("record %d has %d bytes in codec %d, want %d in %d", i, len(got.Value), got.Attrs.CompressionType(), len(sent[i]), codecs[i])
		}
	}

	// A small batch can expand to a record that no broker should hold.
	answer := t.send(record{value: order.byID(avroFormat.payload(strings.Repeat("x", 16<<20)))})
	r.equal("the error for a record above 16 MiB", kerr.ErrorForCode(answer.ErrorCode), kerr.InvalidRecord)
	r.says(*cmp.Or(answer.ErrorMessage, new("")), "validates none above")
}

// hugeLengths needs the node to itself.
func (r *registry) hugeLengths() {
	for _, f := range formats {
		order, t := r.register(f.kind+"-value", f.submit(f.order)), r.newTopic(f.kind, checkPayloads)
		t.accepts(record{value: order.byID(f.payload("a"))})
		before := r.addressSpace()
		t.rejectsOne("does not fit", record{value: order.byID(f.indexes, f.hugeNote)})
		if grown := r.addressSpace() - before; grown > hugeLength/2 {
			r.Errorf("the node has taken %d bytes for %s", grown, f.kind)
		}
	}
}

// addressSpace is the node's peak on Linux. Unlike resident memory, it shows an allocation that is never written to.
func (r *registry) addressSpace() int {
	if runtime.GOOS != "linux" {
		return 0
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", r.node.Pid()))
	r.must(err)
	kibibytes, err := strconv.Atoi(string(regexp.MustCompile(`VmPeak:\s*(\d+) kB`).FindSubmatch(status)[1]))
	r.must(err)
	return kibibytes << 10
}

func (r *registry) transactions() {
	v := r.register("t-value", avro(`"string"`))
	r.create("t", 1, checkPayloads)
	client := r.connect(kgo.DefaultProduceTopic("t"), kgo.TransactionalID("shop"))
	write := func(value []byte) error { return client.ProduceSync(r.Context(), &kgo.Record{Value: value}).FirstErr() }
	r.must(client.BeginTransaction(), write(v.byID([]byte{2, 'a'})))
	r.equal("a bad record", errors.Is(write(v.byID([]byte{4, 'b'})), kerr.InvalidRecord), true)
	r.must(client.EndTransaction(r.Context(), kgo.TryAbort))
	r.must(client.BeginTransaction(), write(v.byID([]byte{2, 'c'})), client.EndTransaction(r.Context(), kgo.TryCommit))
	got := r.consume("t", 1)[0]
	r.equal("the committed record, after one record and one marker", []any{got.Offset, got.Value}, []any{2, v.byID([]byte{2, 'c'})})
}

func (r *registry) defaults() {
	junk := record{value: []byte("junk")}
	older, exempt := r.newTopic("older"), r.newTopic("exempt", "quire.schema.validation=none")
	older.accepts(junk)
	r.administer("UpdateNamespace", `{"namespace": %q, "policy": {"set_topic_defaults": {"quire.schema.validation": "id"}}}`, r.namespace)
	older.rejectsOne("no schema id", junk)
	r.newTopic("newer").rejectsOne("no schema id", junk)
	exempt.accepts(junk)
	older.accepts(record{value: r.register("older-value", avro(`"null"`)).byID()})
}

func (r *registry) sharedTopic() {
	guest := newRegistry(r.T, r.node)
	r.register("other", avro(`"null"`))
	owners, guests := r.register("orders-value", avro(`"int"`)), guest.register("borrowed-value", avro(`"int"`))
	guest.register("orders-value", avro(`"int"`))
	r.create("orders", 1, checkIDs)
	r.administer("ShareTopic", `{"namespace": %q, "topic": "orders", "with": %q, "alias": "borrowed", "writable": true}`, r.namespace, guest.namespace)
	borrowed := guest.open("borrowed", 0)
	borrowed.rejectsOne("not a version", record{value: guests.byID()})
	// The topic's real name is not the guest's to know.
	if reason := *borrowed.send(record{value: guests.byID()}).ErrorMessage; strings.Contains(reason, "orders") {
		r.Errorf("the guest is told: %s", reason)
	}
	borrowed.accepts(record{value: owners.byID()}, record{value: guests.byGUID()})
}
