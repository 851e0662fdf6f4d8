package batch

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var errUnwanted = errors.New("unwanted")

// witness copies what it is shown, and refuses one value.
type witness struct {
	seen     []kmsg.Record
	unwanted []byte
}

func (w *witness) Inspect(key, value []byte, headers Headers) error {
	r := kmsg.Record{Key: bytes.Clone(key), Value: bytes.Clone(value)}
	for name, value := range headers.All() {
		r.Headers = append(r.Headers, kmsg.Header{Key: string(name), Value: bytes.Clone(value)})
	}
	if w.seen = append(w.seen, r); w.unwanted != nil && bytes.Equal(value, w.unwanted) {
		return errUnwanted
	}
	return nil
}

func (w *witness) rules() Rules {
	rules := lenientRules()
	rules.Inspector = w
	return rules
}

// saw tells null from empty.
func (w *witness) saw(index int, r kmsg.Record) bool {
	return reflect.DeepEqual(w.seen[index], kmsg.Record{Key: r.Key, Value: r.Value, Headers: append([]kmsg.Header(nil), r.Headers...)})
}

func TestAnInspectorSeesEveryRecordWhole(t *testing.T) {
	records := variedRecords()
	records[2].Value = bytes.Repeat([]byte("spans several chunks "), 7000)
	records[4].Key = bytes.Repeat([]byte("and so does this "), 4000)
	eachEncoding(t, append([]encoding{{"small chunks", Snappy, xerial(7)}}, encodings...), func(t *testing.T, e encoding) {
		var w witness
		raw := e.batch(records)
		if b := admitted(t, slices.Clone(raw), w.rules()); !bytes.Equal(b, raw) || len(w.seen) != len(records) {
			t.Fatalf("the bytes changed, or %d records were seen", len(w.seen))
		}
		for i, r := range records {
			if !w.saw(i, r) {
				t.Errorf("record %d was seen as %.100v", i, w.seen[i])
			}
		}
	})
}

func TestWhatAnInspectorRefusesIsNamedWithinABound(t *testing.T) {
	records := at(make([]int64, 2*maxRecordErrors)...)
	records[0].Value = []byte("wanted")
	w := witness{unwanted: records[1].Value}
	_, err := Admit(plain.batch(records), w.rules())
	named, _ := errors.AsType[RecordErrors](err)
	if !errors.Is(err, ErrInvalid) || !errors.Is(err, errUnwanted) || len(named) != maxRecordErrors || named[0].Index != 1 {
		t.Errorf("%d records are named: %v", len(named), err)
	}
}

func TestARecordThatIsTooLargeToHoldIsNotInspected(t *testing.T) {
	chunked := encoding{"", Snappy, xerial(16)}
	for claimed, want := range map[int32]string{inspectedRecordBytes + 1: "validates none above", inspectedRecordBytes / 2: ""} {
		var w witness
		rules := w.rules()
		rules.MaxBytes = 1 << 20
		short := (&kmsg.Record{Length: claimed, Value: make([]byte, 100)}).AppendTo(nil)
		_, err := Admit(chunked.batch(at(0), payload(chunked.compress(short))), rules)
		if err == nil || !strings.Contains(err.Error(), want) || len(w.seen) > 0 {
			t.Errorf("a record that claims %d bytes gets %v, and %d were seen", claimed, err, len(w.seen))
		}
	}
}

func TestInspectedBatchesHaveDecodersOfTheirOwn(t *testing.T) {
	var one Builder
	one.Add(nil, []byte("value"), nil, 1<<20)
	built, err := Batch(one.Bytes(0)).Recode(Compression{Codec: Zstd}, 1<<20)
	if err != nil {
		t.Fatal(err)
	}
	defer built.Release()
	watch := &turnWatcher{}
	if _, err := Admit(built.Bytes, Rules{MaxBytes: 1 << 20, MaxExpandedBytes: 1 << 20, MaxExpandedRecordBytes: 1 << 20, AllowZstd: true, Inspector: watch}); err != nil {
		t.Fatal(err)
	}
	if watch.shared != 0 || watch.own != 1 || len(inspectedTurns) != 0 {
		t.Errorf("it held %d of the others' decoders and %d of its own, and kept %d", watch.shared, watch.own, len(inspectedTurns))
	}
}

type turnWatcher struct{ shared, own int }

func (w *turnWatcher) Inspect(_, _ []byte, _ Headers) error {
	w.shared, w.own = len(decoderTurns), len(inspectedTurns)
	return nil
}
