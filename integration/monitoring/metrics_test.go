package monitoring_test

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"connectrpc.com/connect"
	dto "github.com/prometheus/client_model/go"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/monitored"
	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/label"
	"github.com/quiremq/quire/internal/promise"
)

func trafficIsCounted(c monitored.Cluster) {
	const records = 30
	client := c.Client()
	c.CreateTopic("counted", -1)
	c.Must(c.Write(client, "counted", records))
	c.Read("counted", records)
	_, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: new("missing")}}}).RequestWith(c.Context(), client)
	c.Must(err)

	// Only a retry can make any of these more.
	m := c.Scrape()
	for _, want := range []struct {
		name   string
		labels []string
		least  float64
	}{
		{"quire_kafka_produced_records_total", nil, records},
		{"quire_kafka_produced_bytes_total", nil, records * monitored.RecordBytes},
		{"quire_kafka_fetched_records_total", nil, records},
		{"quire_kafka_fetched_bytes_total", nil, records * monitored.RecordBytes},
		{"quire_read_bytes_total", nil, records * monitored.RecordBytes},
		{"quire_kafka_requests_total", []string{"SASLAuthenticate"}, 2},
		{"quire_kafka_request_duration_seconds", []string{"Produce"}, 1},
		{"quire_kafka_request_duration_seconds", []string{"Fetch"}, 1},
		{"quire_kafka_request_errors_total", []string{"Metadata", "UNKNOWN_TOPIC_OR_PARTITION"}, 1},
		{"quire_kafka_connections", nil, 1},
		{"quire_bookie_synced_bytes_total", nil, 2 * records * monitored.RecordBytes},
		{"quire_bookie_sync_entries", nil, 2},
		{"quire_raft_commit_duration_seconds", nil, 2},
	} {
		if got := m.Sum(want.name, want.labels...); got < want.least {
			c.Errorf("%s%v is %v, want %v or more", want.name, want.labels, got, want.least)
		}
	}

	c.Await("a bookie relays the broker's traffic", func(m monitored.Metrics) bool {
		reply, err := c.API(c.Nodes[2]).GetTraffic(c.Context(), connect.NewRequest(&adminpb.TrafficRequest{}))
		c.Must(err)
		nodes := reply.Msg.Nodes
		return len(nodes) == 3 && nodes[0].Requests > 0 && nodes[1].Requests == 0 && nodes[1].UptimeMs > 0 &&
			float64(nodes[0].ProducedRecords) == m.Sum("quire_kafka_produced_records_total") && float64(nodes[0].FetchedBytes) == m.Sum("quire_kafka_fetched_bytes_total")
	})
}

var tableRow = regexp.MustCompile("(?m)^\\| `(quire_\\w+)(?:\\{(.*?)\\})?` \\| (\\w+) \\|")

// documented returns each metric's type and labels, by name.
func documented(tb testing.TB) map[string]string {
	metrics := map[string]string{}
	for _, row := range tableRow.FindAllStringSubmatch(monitored.File(tb, "docs/monitoring.md"), -1) {
		metrics[row[1]] = fmt.Sprint(row[3], slices.Sorted(strings.SplitSeq(row[2], ",")))
	}
	return metrics
}

func theManualHasWhatIsServed(c monitored.Cluster) {
	c.TouchEverything()
	manual, served := documented(c), monitored.Metrics{}
	c.Await("the surveys have their metrics", func(m monitored.Metrics) bool {
		maps.Copy(served, m)
		return served["quire_cluster_healthy"] != nil && served["quire_subscription_backlog_bytes"] != nil
	})
	for name, family := range served {
		for _, series := range family.Metric {
			if got := fmt.Sprint(strings.ToLower(family.GetType().String()), labelNames(series)); strings.HasPrefix(name, "quire_") && got != manual[name] {
				c.Errorf("%s is served as %s, and docs/monitoring.md has %q", name, got, manual[name])
				break
			}
		}
	}
	for name := range manual {
		if served[name] == nil {
			c.Errorf("docs/monitoring.md has %s, which is not served", name)
		}
	}
	if served.Sum("go_goroutines") == 0 || served.Sum("quire_read_bytes_total", "object_store")+served.Sum("quire_objectstore_bytes_total", "read") == 0 {
		c.Error("Go's own metrics, or the reads from the object store, are missing")
	}
	promise.Check(c, "metrics", metricFacts(served))
}

// metricFacts has all of a metric's labels in one fact, as a further label splits the series that queries match.
func metricFacts(served monitored.Metrics) (facts promise.Facts) {
	for name, family := range served {
		if strings.HasPrefix(name, "quire_") {
			facts.Add("%s{%s} is a %s", name, strings.Join(labelNames(family.Metric[0]), ","), strings.ToLower(family.GetType().String()))
		}
	}
	return facts
}

func labelNames(series *dto.Metric) (names []string) {
	for _, l := range series.Label {
		names = append(names, l.GetName())
	}
	return names
}

func seriesAreBounded(c monitored.Cluster) {
	const groups, records = label.MaxNamed + 20, 1000
	client := c.Client(kgo.ClientID("a-client-id"))
	c.CreateTopic("popular", -1)
	c.Must(c.Write(client, "popular", records))
	for i := range groups {
		c.Commit(kadm.NewClient(client), fmt.Sprint("group\xff\"\n", i), "popular", int64(i))
	}
	m := c.Await("the largest backlogs are named", func(m monitored.Metrics) bool {
		return m.Sum("quire_subscriptions") >= groups &&
			m.Sum("quire_subscription_backlog_records", "popular") == label.MaxNamed*records-label.MaxNamed*(label.MaxNamed-1)/2
	})
	if series := len(m["quire_subscription_backlog_records"].GetMetric()); series != label.MaxNamed+1 || m.Sum("quire_subscription_backlog_records", label.Other) == 0 {
		c.Errorf("%d groups have %d series", groups, series)
	}
	if strings.Contains(c.Get(c.Nodes[0], "/metrics"), "a-client-id") {
		c.Error("a client id is among the labels")
	}
}

func aNodeAnswersWithoutALeader(c monitored.Cluster) {
	c.Nodes[2].Kill()
	c.Await("the leader shows a node as down, and copies as missing", func(m monitored.Metrics) bool {
		return m.Sum("quire_cluster_node_up") == 2 && m.Sum("quire_cluster_node_up", "3") == 0 && m.Sum("quire_cluster_healthy") == 0 &&
			m.Sum("quire_cluster_missing_copies") > 0 && m.Sum("quire_cluster_under_replicated_partitions") > 0
	})
	c.Nodes[0].Kill()
	c.Await("the last node knows of no leader", func(m monitored.Metrics) bool {
		return m.Sum("quire_raft_has_leader") == 0 && m.Sum("quire_raft_voters") == 1 && m.Sum("quire_raft_applied_index") > 0
	})
	if levels := logLevels(c, c.Nodes[1], new(int32(1)), ""); levels[0].Failure == "" {
		c.Errorf("a dead node answers: %v", levels)
	}
}
