// Package monitor turns what a node's parts know into Prometheus metrics.
// docs/monitoring.md lists them, with those that other packages count themselves.
//
// Invariants:
//   - A scrape reads counters and the results of surveys. It asks no other node,
//     needs no metadata leader, and visits no partition.
//   - Surveys do that work in the background, and only while someone scrapes.
//   - The number of series does not grow with topics, groups, tenants or clients.
package monitor

import (
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/certs"
	"github.com/quiremq/quire/internal/groupcoord"
	"github.com/quiremq/quire/internal/label"
	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/ledger/bookie"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/settings"
	"github.com/quiremq/quire/internal/subscription"
	"github.com/quiremq/quire/internal/traffic"
	"github.com/quiremq/quire/internal/version"
)

var (
	buildInfo         = describe("quire_build_info", "Always 1. The labels say which build is running.", "version", "commit", "go_version")
	nodeInfo          = describe("quire_node_info", "Always 1. The labels say which node this is.", "cluster_id", "node_id", "rack")
	certificateExpiry = describe("quire_certificate_expiry_timestamp_seconds", "When the certificate that a port shows expires.", "port")
	connectionLimit   = describe("quire_kafka_connections_limit", "Connections beyond which new clients wait.")
)

// Parts are what a running node has.
type Parts struct {
	Node     int32
	Meta     *raftmeta.Store
	Settings *settings.Broker
	// Status judges the whole cluster, and may wait for other nodes.
	Status func(context.Context) *adminpb.StatusResponse
	// Certificates has a source for each port that has TLS.
	Certificates map[string]*certs.Source
	// Bookie and Broker are nil without that role.
	Bookie *bookie.Bookie
	Broker *Broker
	Log    *zap.Logger
}

// Broker is the parts of that role.
type Broker struct {
	Traffic         *traffic.Meter
	ConnectionLimit func() int
	Ledgers         *ledger.Client
	HasObjectStore  bool
	Groups          *groupcoord.Coordinator
	Subscriptions   *subscription.Cluster
}

// Monitor exists before the parts, as some of them report to it.
type Monitor struct {
	proposals prometheus.Histogram
	syncs     syncMeters
	surveys   []*survey
}

// New returns a monitor that serves nothing until Watch.
func New() *Monitor { return &Monitor{proposals: newProposalMeter(), syncs: newSyncMeters()} }

// Watch registers the metrics of all parts. It is called once, before Run.
func (m *Monitor) Watch(registry prometheus.Registerer, p Parts) {
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		collector(p.collectNode), collector(p.collectRaft), m.proposals)
	m.surveys = append(m.surveys, newSurvey("cluster", clusterRestFactor, p.surveyCluster, p.Log))
	if p.Bookie != nil {
		registry.MustRegister(collector(p.collectDisk), m.syncs.duration, m.syncs.entries, m.syncs.bytes)
	}
	if b := p.Broker; b != nil {
		registry.MustRegister(b.Traffic, collector(p.collectBroker))
		backlogs := backlogSurvey{view: p.Meta.View, cursors: b.Groups.AllCursors, measure: b.Subscriptions.Measure}
		m.surveys = append(m.surveys, newSurvey("backlog", backlogRestFactor, backlogs.take, p.Log))
	}
	for _, s := range m.surveys {
		registry.MustRegister(collector(s.collect))
	}
}

// Run takes the surveys until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, s := range m.surveys {
		running.Go(func() { s.run(ctx) })
	}
	running.Wait()
}

func (p Parts) collectNode(out *series) {
	build := version.Get()
	out.gauge(buildInfo, 1, build.Version, build.Commit, build.Go)
	view := p.Meta.View()
	out.gauge(nodeInfo, 1, view.ClusterID(), nodeLabel(p.Node), label.Of(view.Node(p.Node).GetRack()))
	for port, source := range p.Certificates {
		out.gauge(certificateExpiry, float64(source.Expiry().Unix()), port)
	}
}

func (p Parts) collectBroker(out *series) {
	out.gauge(connectionLimit, float64(p.Broker.ConnectionLimit()))
	collectLedgers(out, p.Broker.Ledgers.Stats(), p.Settings.Values().RepairBytesPerSecond)
	if p.Broker.HasObjectStore {
		collectTiers(out, p.Broker.Ledgers.TierStats())
	}
}

func nodeLabel(id int32) string { return strconv.Itoa(int(id)) }

func newHistogram(name, help string, buckets ...float64) prometheus.Histogram {
	return prometheus.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets})
}

func secondsSince(t time.Time) float64 { return max(time.Since(t).Seconds(), 0) }
