package batch

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// textRecords compress about as well as log lines do.
func textRecords(count, size int) []kmsg.Record {
	random := rand.New(rand.NewPCG(1, 1))
	records := make([]kmsg.Record, count)
	for i := range records {
		var value []byte
		for len(value) < size {
			value = fmt.Appendf(value, `{"user":%d,"action":"view"}`, random.IntN(1e6))
		}
		records[i] = kmsg.Record{OffsetDelta: int32(i), TimestampDelta64: int64(i / 100), Value: value[:size]}
	}
	return records
}

func TestAdmitDoesNotAllocate(t *testing.T) {
	eachEncoding(t, encodings, func(t *testing.T, e encoding) {
		raw, rules := e.batch(textRecords(1000, 100)), lenientRules()
		// The least of many runs: under the race detector a pool drops one in four of what it is given.
		least := 1e9
		for try := 0; try < 1000 && least > 0; try++ {
			least = min(least, testing.AllocsPerRun(1, func() { must(Admit(raw, rules)) }))
		}
		if least > 0 {
			t.Errorf("%v allocations", least)
		}
	})
}

func BenchmarkAdmit(b *testing.B) {
	for _, size := range []int{100, 1024} {
		records := textRecords(256<<10/size, size)
		for _, e := range encodings {
			b.Run(fmt.Sprintf("%s/%dB", e.name, size), func(b *testing.B) {
				raw, rules := e.batch(records), lenientRules()
				b.SetBytes(int64(len(records) * size))
				b.ReportAllocs()
				for b.Loop() {
					must(Admit(raw, rules))
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(records)), "ns/record")
			})
		}
	}
}
