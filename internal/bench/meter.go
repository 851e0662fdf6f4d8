package bench

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// Result is what a workload has done so far.
type Result struct {
	// Unit says what an operation is.
	Unit                string  `json:"unit"`
	Seconds             float64 `json:"seconds"`
	Operations          int64   `json:"operations"`
	OperationsPerSecond float64 `json:"operations_per_second"`
	// Bytes counts the values of records, before compression.
	Bytes          int64   `json:"bytes"`
	BytesPerSecond float64 `json:"bytes_per_second"`
	// FetchedBytes is the size of the replies to a share group's fetches.
	FetchedBytes int64 `json:"fetched_bytes,omitempty"`
	// Latency ends at the acknowledgement, and EndToEnd when a consumer has the record.
	Latency  *Latency `json:"latency,omitempty"`
	EndToEnd *Latency `json:"end_to_end,omitempty"`
}

// Latency is a distribution of times, to three digits.
type Latency struct {
	Samples int64   `json:"samples"`
	P50Ms   float64 `json:"p50_ms"`
	P90Ms   float64 `json:"p90_ms"`
	P99Ms   float64 `json:"p99_ms"`
	P999Ms  float64 `json:"p999_ms"`
	MaxMs   float64 `json:"max_ms"`
	// Histogram has buckets that double in width, from the first that has a sample to the last.
	Histogram []Bucket `json:"histogram"`
}

// Bucket counts the samples below a time, and not below that of the bucket before.
type Bucket struct {
	BelowMs float64 `json:"below_ms"`
	Samples int64   `json:"samples"`
}

// timings collects a Latency, in microseconds. It is safe for concurrent use.
type timings struct {
	mu        sync.Mutex
	histogram *hdrhistogram.Histogram
}

func (t *timings) note(d time.Duration) {
	const longest = time.Hour
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.histogram == nil {
		t.histogram = hdrhistogram.New(1, longest.Microseconds(), 3)
	}
	_ = t.histogram.RecordValue(min(max(d, 0), longest).Microseconds()) // It fails only out of range.
}

func (t *timings) summary() *Latency {
	t.mu.Lock()
	defer t.mu.Unlock()
	h := t.histogram
	if h == nil {
		return nil
	}
	at := func(percent float64) float64 { return float64(h.ValueAtPercentile(percent)) / 1000 }
	l := &Latency{Samples: h.TotalCount(), P50Ms: at(50), P90Ms: at(90), P99Ms: at(99), P999Ms: at(99.9), MaxMs: at(100)}
	below := int64(1)
	for _, bar := range h.Distribution() {
		if bar.Count == 0 {
			continue
		}
		for bar.From >= below || len(l.Histogram) == 0 {
			if below *= 2; bar.From < below || len(l.Histogram) > 0 {
				l.Histogram = append(l.Histogram, Bucket{BelowMs: float64(below) / 1000})
			}
		}
		l.Histogram[len(l.Histogram)-1].Samples += bar.Count
	}
	return l
}

// meter measures a workload from its start on.
type meter struct {
	operations, bytes, fetchedBytes atomic.Int64
	latency, endToEnd               timings

	progress func(Result)
	unit     string
	began    time.Time
	stopped  chan struct{}
	ticking  sync.WaitGroup
}

func newMeter(progress func(Result)) *meter {
	return &meter{progress: progress, stopped: make(chan struct{})}
}

func (m *meter) start(unit string) {
	m.unit, m.began = unit, time.Now()
	m.ticking.Go(func() {
		for seconds := time.Tick(time.Second); ; {
			select {
			case <-seconds:
				m.progress(m.result())
			case <-m.stopped:
				return
			}
		}
	})
}

func (m *meter) elapsed() time.Duration { return time.Since(m.began) }

func (m *meter) count(operations, bytes int64) {
	m.operations.Add(operations)
	m.bytes.Add(bytes)
}

// stop reports false if the meter never started.
func (m *meter) stop() (Result, bool) {
	result := m.result()
	close(m.stopped)
	m.ticking.Wait()
	return result, !m.began.IsZero()
}

func (m *meter) result() Result {
	r := Result{Unit: m.unit, Seconds: m.elapsed().Seconds(), Operations: m.operations.Load(), Bytes: m.bytes.Load()}
	r.OperationsPerSecond, r.BytesPerSecond = float64(r.Operations)/r.Seconds, float64(r.Bytes)/r.Seconds
	r.FetchedBytes = m.fetchedBytes.Load()
	r.Latency, r.EndToEnd = m.latency.summary(), m.endToEnd.summary()
	return r
}
