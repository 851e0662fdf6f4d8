package layout

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// populate gives every field a random value, with nulls and unknown tags.
func populate(v reflect.Value, random *rand.Rand) {
	if tags, ok := reflect.TypeAssert[*kmsg.Tags](v.Addr()); ok {
		if random.IntN(4) == 0 {
			tags.Set(100, []byte("unknown"))
		}
		return
	}
	switch v.Kind() {
	case reflect.Struct:
		for _, field := range v.Fields() {
			populate(field, random)
		}
	case reflect.String:
		v.SetString(strings.Repeat("s", random.IntN(200)))
	case reflect.Slice:
		if n := random.IntN(4); n > 0 {
			vary(v, n)
			for i := range n {
				populate(v.Index(i), random)
			}
		}
	case reflect.Pointer:
		if random.IntN(3) > 0 {
			vary(v, 1)
			populate(v.Elem(), random)
		}
	default:
		vary(v, random.IntN(100))
	}
}

// A new kmsg that breaks the learner's assumptions fails here.
func TestEveryVersionOfEveryRequestIsWalkedExactly(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for key := range int16(kmsg.MaxKey + 1) {
		if kmsg.RequestForKey(key) == nil {
			continue
		}
		set := For(key)
		for version := range int16(len(set.versions)) {
			for range 20 {
				req := kmsg.RequestForKey(key)
				populate(reflect.ValueOf(req).Elem(), random)
				req.SetVersion(version)
				body := req.AppendTo(nil)
				name := fmt.Sprintf("%s v%d", kmsg.NameForKey(key), version)
				if _, err := set.Check(version, body, math.MaxInt); err != nil {
					t.Errorf("%s: %v", name, err)
					break
				}
				if len(body) == 0 {
					continue
				}
				if _, err := set.Check(version, body[:len(body)-1], math.MaxInt); !errors.Is(err, errMalformed) {
					t.Errorf("%s without its last byte: %v", name, err)
					break
				}
			}
		}
	}
}

func TestHostileCountsAreRefusedWithoutAllocating(t *testing.T) {
	const limit = 1 << 20
	emptyNames := make([]byte, 200_000)
	withCount := func(count uint32) []byte { return append(binary.BigEndian.AppendUint32(nil, count), emptyNames...) }
	taggedTopics := binary.AppendUvarint(nil, 5000+1)
	for range 5000 {
		taggedTopics = append(taggedTopics, 1, 1, 9, 0) // no name; one tag, 9, empty
	}
	for _, tc := range []struct {
		name    string
		version int16
		body    []byte
		want    error
	}{
		{"more elements than bytes", 1, withCount(math.MaxInt32), errMalformed},
		{"elements that are not all there", 1, withCount(100)[:150], errMalformed},
		{"tiny elements that decode large", 1, withCount(100_000), ErrTooComplex},
		{"a map for every element", 9, append(taggedTopics, 0, 0, 0, 0), ErrTooComplex},
		{"more tags than bytes", 9, []byte{0, 0, 0, 0, 0xff, 0xff, 0xff, 0xff, 0x07}, errMalformed},
		{"a count that wraps around", 9, []byte{0x80, 0x80, 0x80, 0x80, 0x08, 0, 0, 0, 0}, errMalformed},
	} {
		t.Run(tc.name, func(t *testing.T) {
			set := For(kmsg.Metadata.Int16())
			var err error
			allocations := testing.AllocsPerRun(5, func() { _, err = set.Check(tc.version, tc.body, limit) })
			if !errors.Is(err, tc.want) || allocations != 0 {
				t.Errorf("got %v with %v allocations, want %v with none", err, allocations, tc.want)
			}
		})
	}
}

func TestNoStringIsLongerThanOldVersionsCanCarry(t *testing.T) {
	for length, want := range map[int]error{math.MaxInt16: nil, math.MaxInt16 + 1: errLongString} {
		req := kmsg.DeleteGroupsRequest{Version: 2, Groups: []string{strings.Repeat("g", length)}}
		if _, err := For(req.Key()).Check(req.Version, req.AppendTo(nil), math.MaxInt); !errors.Is(err, want) {
			t.Errorf("%d bytes: got %v, want %v", length, err, want)
		}
	}
}

func TestOnlyBytesPointIntoTheFrame(t *testing.T) {
	join := kmsg.NewPtrJoinGroupRequest()
	join.Group, join.Protocols = "g", []kmsg.JoinGroupRequestProtocol{{Name: "range"}}
	for _, metadata := range []string{"", "subscription"} {
		join.Protocols[0].Metadata = []byte(metadata)
		cost, err := For(join.Key()).Check(0, join.AppendTo(nil), math.MaxInt)
		if err != nil || cost.Aliases != (metadata != "") {
			t.Errorf("with metadata %q: aliases %v, %v", metadata, cost.Aliases, err)
		}
	}
}

// FuzzCheck holds the walker to its promise: what it lets through, kmsg decodes
// within the limit.
func FuzzCheck(f *testing.F) {
	var sets [kmsg.MaxKey + 1]*Set
	random := rand.New(rand.NewPCG(2, 2))
	for key := range int16(len(sets)) {
		if req := kmsg.RequestForKey(key); req != nil {
			sets[key] = For(key)
			populate(reflect.ValueOf(req).Elem(), random)
			req.SetVersion(req.MaxVersion())
			f.Add(uint8(key), uint8(req.MaxVersion()), req.AppendTo(nil))
		}
	}
	f.Fuzz(func(t *testing.T, key, version uint8, body []byte) {
		const limit, noise = 16 << 10, 256 << 10
		if int(key) >= len(sets) || sets[key] == nil || int(version) >= len(sets[key].versions) {
			return
		}
		if _, err := sets[key].Check(int16(version), body, limit); err != nil {
			return
		}
		req := kmsg.RequestForKey(int16(key))
		req.SetVersion(int16(version))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_ = req.ReadFrom(body) // it may still object, to a null or to a tag's contents
		runtime.ReadMemStats(&after)
		if spent := int(after.TotalAlloc - before.TotalAlloc); spent > limit+2*len(body)+noise {
			t.Fatalf("%d bytes decoded into %d", len(body), spent)
		}
	})
}
