package bench_test

import (
	"slices"
	"testing"

	"github.com/quiremq/quire/integration/bench/internal/report"
)

func BenchmarkShared(b *testing.B) {
	contenders := startContenders(b, 1, report.Quire, report.Kafka)
	for _, shape := range [][2]string{{"16", "16 partitions"}, {"1", "one partition"}} {
		rate, name := row("Share group of 4 on "+shape[1], "MB/s", atLeastKafka), "shared-"+shape[0]
		workload := []string{"share", "--consumers", "4"}
		for _, c := range contenders {
			c.bench(name, "produce", "--partitions", shape[0], "--total", "4GiB")
			for spent := 0.0; spent < c.warmUp.Seconds(); {
				spent += c.bench(name, workload...).Seconds
			}
		}
		for range rounds(b) {
			for _, c := range contenders {
				quieten(b, contenders)
				rate.Add(c.name, c.bench(name, workload...).BytesPerSecond/1e6)
			}
		}
		conclude(b, rate)
	}
}

func BenchmarkKeyShared(b *testing.B) {
	const alone = "one consumer"
	twelveTimes := report.Target{Of: alone, AtLeast: 12}
	rate, stuck := row("16 `key_shared` consumers on one partition", "records/s", twelveTimes), row("The same with one key stuck", "records/s", twelveTimes)
	sent := row("Bytes sent to them", "per byte consumed")
	c := startContenders(b, 1, report.Quire)[0]
	c.bench(topic, "produce", "--partitions", "1", "--keys", "1000", "--total", "256MiB")
	workload := []string{"share", "--key-shared", "--work", "5ms", "--duration", "10s", "--consumers"}
	for range rounds(b) {
		one, many := c.bench(topic, append(slices.Clip(workload), "1")...), c.bench(topic, append(slices.Clip(workload), "16")...)
		rate.Add(alone, one.OperationsPerSecond)
		stuck.Add(alone, one.OperationsPerSecond)
		rate.Add(c.name, many.OperationsPerSecond)
		sent.Add(c.name, float64(many.FetchedBytes)/float64(many.Bytes))
		stuck.Add(c.name, c.bench(topic, append(slices.Clip(workload), "16", "--stuck")...).OperationsPerSecond)
	}
	conclude(b, rate, stuck, sent)
}
