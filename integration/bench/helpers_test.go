// Package bench_test measures the real binary against its hardware, and against Apache Kafka.
package bench_test

import (
	"crypto/rand"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	mib         = 1 << 20
	gib         = 1 << 30
	recordBytes = 1 << 10
)

func must(tb testing.TB, errs ...error) {
	tb.Helper()
	for _, err := range errs {
		if err != nil {
			tb.Fatal(err)
		}
	}
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// fill produces incompressible records as fast as they are taken, and returns the time until the last was acknowledged.
func fill(b *testing.B, client *kgo.Client, topic string, bytes int) time.Duration {
	values := make([]byte, min(bytes, 16*mib))
	rand.Read(values)
	var failure atomic.Pointer[error]
	keepFailure := func(_ *kgo.Record, err error) {
		if err != nil {
			failure.Store(new(err))
		}
	}
	began := time.Now()
	for sent := 0; sent < bytes; sent += recordBytes {
		client.Produce(b.Context(), &kgo.Record{Topic: topic, Value: values[sent%len(values):][:recordBytes]}, keepFailure)
	}
	must(b, client.Flush(b.Context()))
	if err := failure.Load(); err != nil {
		b.Fatal(*err)
	}
	return time.Since(began)
}
