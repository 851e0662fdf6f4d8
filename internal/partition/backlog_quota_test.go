package partition

import (
	"strconv"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/quiremq/quire/internal/label"
	"github.com/quiremq/quire/internal/metapb"
)

func TestTheQuotasCountersNameOnlySoManyTopics(t *testing.T) {
	registry := prometheus.NewRegistry()
	q := newQuotas(registry)
	topic := func(i int) *metapb.Topic { return &metapb.Topic{Namespace: "a/b", Name: strconv.Itoa(i)} }
	rejected := func() map[string]float64 {
		families, err := registry.Gather()
		if err != nil {
			t.Fatal(err)
		}
		byTopic := map[string]float64{}
		for _, m := range families[0].Metric {
			byTopic[m.Label[1].GetValue()] = m.Counter.GetValue()
		}
		return byTopic
	}
	for i := range 1000 {
		q.count(q.rejected, topic(i), 2)
	}
	if got := rejected(); len(got) != label.MaxNamed+1 || got["0"] != 2 || got[label.Other] != 2*(1000-label.MaxNamed) {
		t.Errorf("it counts %v", got)
	}
	q.forget(topic(0))
	q.count(q.rejected, topic(999), 1)
	if got := rejected(); len(got) != label.MaxNamed+1 || got["999"] != 1 {
		t.Errorf("a deleted topic has kept its place: %v", got)
	}
}
