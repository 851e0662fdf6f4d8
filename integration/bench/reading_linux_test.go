package bench_test

import (
	"testing"

	"github.com/quiremq/quire/integration/bench/internal/report"
)

func BenchmarkBacklog(b *testing.B) {
	all := row("Cold backlog of 1,000 partitions", "MB/s", atLeastKafka)
	one := row("One partition of it", "MB/s")
	contenders := startContenders(b, 1, report.Quire, report.Kafka)
	for _, c := range contenders {
		c.bench(topic, "produce", "--partitions", "1000", "--total", "4GiB")
		c.bench(topic, "consume")
	}
	for range rounds(b) {
		for _, c := range contenders {
			quieten(b, contenders)
			c.evict()
			all.Add(c.name, c.bench(topic, "consume").BytesPerSecond/1e6)
			c.evict()
			one.Add(c.name, c.bench(topic, "consume", "--partition", "500").BytesPerSecond/1e6)
		}
	}
	conclude(b, all, one)
}
