package protocol

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestHeaderTagsFollowAnyClientID(t *testing.T) {
	run(t, Config{}, func(t *testing.T, f *fixture) {
		c := f.dial()
		for _, tc := range []struct{ encoded, want string }{{"\x00\x02me", "me"}, {"\xff\xff", ""}, {"\x00\x00", ""}} {
			for _, tags := range []string{"\x00", "\x02\x01\x02ab\x07\x00"} {
				c.outbox <- framed(metadata(12, 3).AppendTo([]byte("\x00\x03\x00\x0c\x00\x00\x00\x09" + tc.encoded + tags)))
				resp := kmsg.MetadataResponse{Version: 12}
				reply := c.receive(9)
				if err := resp.ReadFrom(reply[1:]); err != nil || reply[0] != 0 || resp.ControllerID != 3 {
					t.Errorf("client id %q, tags %q: the handler saw %d topics (%v)", tc.encoded, tags, resp.ControllerID, err)
				}
				if call := <-f.calls; call.ClientID != tc.want || call.Listener != "test" {
					t.Errorf("the call is %+v", call)
				}
			}
		}
	})
}

func TestAPIVersionsReplyHasNoHeaderTags(t *testing.T) {
	run(t, Config{}, func(t *testing.T, f *fixture) {
		c := f.dial()
		c.send(1, &kmsg.ApiVersionsRequest{Version: 3})
		want := kmsg.NewPtrApiVersionsResponse()
		want.Version, want.ApiKeys = 3, []kmsg.ApiVersionsResponseApiKey{
			{ApiKey: 0, MinVersion: 3, MaxVersion: 9}, {ApiKey: 1, MinVersion: 4, MaxVersion: 12},
			{ApiKey: 3, MinVersion: 1, MaxVersion: 12}, {ApiKey: 18, MaxVersion: 4},
		}
		if got := c.receive(1); !bytes.Equal(got, want.AppendTo(nil)) {
			t.Errorf("got %x", got)
		}
	})
}

func TestTooNewAPIVersionsIsAnsweredAsVersionZero(t *testing.T) {
	run(t, Config{}, func(t *testing.T, f *fixture) {
		c := f.dial()
		c.outbox <- framed([]byte("\x00\x12\x00\x63\x00\x00\x00\x05 anything at all may follow"))
		if got := c.receive(5); !bytes.Equal(got, []byte{0, 35, 0, 0, 0, 1, 0, 18, 0, 0, 0, 4}) {
			t.Errorf("got %x", got)
		}
		c.expectServed()
	})
}

func TestBadFramesCloseTheirConnectionAtOnce(t *testing.T) {
	good := encode(1, metadata(1, 2))
	claiming := func(size int32, start string) []byte {
		return append(binary.BigEndian.AppendUint32(nil, uint32(size)), start...)
	}
	for name, input := range map[string][]byte{
		"negative size":       claiming(-1, ""),
		"zero size":           claiming(0, ""),
		"less than a header":  claiming(9, ""),
		"over the limit":      claiming(8<<20+1, ""),
		"http":                []byte("GET / HTTP/1.1\r\n"),
		"unknown key":         claiming(1000, "\x7f\x00\x00\x00"),
		"negative key":        claiming(1000, "\xff\xff\x00\x00"),
		"unserved key":        claiming(1000, "\x00\x02\x00\x01"),
		"version too old":     encode(1, metadata(0, 1)),
		"version too new":     encode(1, metadata(13, 1)),
		"client id overruns":  framed([]byte("\x00\x03\x00\x01\x00\x00\x00\x01\x7f\xff")),
		"endless header tags": framed([]byte("\x00\x03\x00\x0c\x00\x00\x00\x01\xff\xff\xff\xff\xff\xff\x07")),
		"truncated body":      framed(good[4 : len(good)-1]),
		"tags that decode large": framed(slices.Concat([]byte("\x00\x03\x00\x09\x00\x00\x00\x01\xff\xff\x00"),
			binary.AppendUvarint(nil, 1000+1), bytes.Repeat([]byte{1, 1, 9, 0}, 1000), make([]byte, 4))),
		"millions of topics": framed(slices.Concat(good[4:len(good)-8], claiming(2<<20, ""), make([]byte, 4<<20))),
	} {
		t.Run(name, func(t *testing.T) {
			run(t, Config{MaxFrameBytes: 8 << 20}, func(t *testing.T, f *fixture) {
				bystander, c := f.dial(), f.dial()
				c.outbox <- input
				c.expectClosed()
				bystander.expectServed()
				if len(f.calls) > 0 {
					t.Error("a handler ran")
				}
			})
		})
	}
}

func TestRequestsThatNameEveryTopicOfALargeClusterAreServed(t *testing.T) {
	wideFetch, wideMetadata := fetch(0), metadata(9, 0)
	wideFetch.Version = 12
	for i := range 100_000 {
		name := strconv.Itoa(i)
		wideMetadata.Topics = append(wideMetadata.Topics, kmsg.MetadataRequestTopic{Topic: &name})
		wideFetch.Topics = append(wideFetch.Topics, kmsg.FetchRequestTopic{
			Topic: name, Partitions: []kmsg.FetchRequestTopicPartition{kmsg.NewFetchRequestTopicPartition()},
		})
	}
	run(t, Config{}, func(_ *testing.T, f *fixture) {
		c := f.dial()
		for _, req := range []kmsg.Request{wideFetch, wideMetadata} {
			c.send(1, req)
			c.receive(1)
		}
	})
}

// FuzzConnection feeds a connection anything, in two writes. The bubble fails
// if a goroutine is left behind.
func FuzzConnection(f *testing.F) {
	seeds := [][]byte{
		encode(1, &kmsg.ApiVersionsRequest{Version: 3}), encode(2, &kmsg.ApiVersionsRequest{Version: 9}),
		encode(3, metadata(12, 2)), encode(4, fetch(1e9)), encode(5, produce([]byte("records"))),
		encode(6, produce(make([]byte, 17<<10))),
	}
	for _, seed := range append(seeds, slices.Concat(seeds...)) {
		f.Add(seed, uint16(7))
	}
	f.Fuzz(func(t *testing.T, input []byte, split uint16) {
		log, panics := panicLog()
		run(t, Config{BudgetBytes: 1024, Log: log}, func(t *testing.T, f *fixture) {
			defer f.finishEverything()()
			c := f.dial()
			go c.discardReplies()
			cut := min(int(split), len(input))
			_, _ = c.conn.Write(input[:cut])
			_, _ = c.conn.Write(input[cut:])
			_ = c.conn.Close()

			// These would wait for ever if the first client had kept any budget.
			next := f.dial()
			for id, size := range []int{200, 20 << 10} {
				next.send(int32(id), produce(make([]byte, size)))
				next.receive(int32(id))
			}
		})
		if panics.Len() > 0 {
			t.Fatal(panics.All())
		}
	})
}
