package main

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/quiremq/quire/internal/bench"
)

const histogramWidth = 40

// showProgress prints the rate since it was last called, and the latency so far.
func showProgress(t terminal) func(bench.Result) {
	var last bench.Result
	return func(r bench.Result) {
		seconds := r.Seconds - last.Seconds
		line := fmt.Sprintf("%4.0f s  %s", r.Seconds, rates(r.Unit, float64(r.Operations-last.Operations)/seconds, float64(r.Bytes-last.Bytes)/seconds))
		if r.Latency != nil {
			line += fmt.Sprintf(", p99 so far %.2f ms", r.Latency.P99Ms)
		}
		fmt.Fprintln(t.notes, line)
		last = r
	}
}

func rates(unit string, operations, bytes float64) string {
	text := humanize.Comma(int64(operations)) + " " + unit + "/s"
	if bytes > 0 {
		text += fmt.Sprintf(", %.1f MB/s", bytes/1e6)
	}
	return text
}

func showResult(t terminal, r bench.Result, format resultFormat) error {
	return t.plainResult(format, r, fmt.Sprintf("%s %s in %.2f s: %s\n%s%s", humanize.Comma(r.Operations), r.Unit, r.Seconds,
		rates(r.Unit, r.OperationsPerSecond, r.BytesPerSecond), histogram("Until acknowledged", r.Latency), histogram("Until consumed", r.EndToEnd)))
}

func histogram(title string, l *bench.Latency) string {
	if l == nil {
		return ""
	}
	var text strings.Builder
	fmt.Fprintf(&text, "\n%s, in ms: p50 %.2f, p90 %.2f, p99 %.2f, p99.9 %.2f, max %.2f\n", title, l.P50Ms, l.P90Ms, l.P99Ms, l.P999Ms, l.MaxMs)
	for _, b := range l.Histogram {
		bar := strings.Repeat("#", int((b.Samples*histogramWidth+l.Samples-1)/l.Samples))
		fmt.Fprintln(&text, strings.TrimRight(fmt.Sprintf("  < %9.3f  %6.2f%%  %s", b.BelowMs, 100*float64(b.Samples)/float64(l.Samples), bar), " "))
	}
	return text.String()
}
