package kafkacompat

import (
	"maps"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
)

func TestErrorsOfProduceAndFetchAreCounted(t *testing.T) {
	h := newHotPath(t, 2, 0)
	h.read()
	h.fetch.Topics[0].Partitions[0].FetchOffset = 99
	h.read()
	pending := startProducing(t, h.broker, []byte("no batch"), batchOfOne(10))
	<-pending.Done()
	pending.Reply()

	registry := prometheus.NewRegistry()
	registry.MustRegister(h.broker.traffic)
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]float64{}
	for _, family := range families {
		if family.GetName() == "quire_kafka_request_errors_total" {
			for _, m := range family.Metric {
				got[m.Label[0].GetValue()+" "+m.Label[1].GetValue()] = m.Counter.GetValue()
			}
		}
	}
	if want := map[string]float64{"Fetch OFFSET_OUT_OF_RANGE": 1, "Produce INVALID_RECORD": 1}; !maps.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}
