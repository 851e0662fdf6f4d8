package clients

import (
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/quiremq/quire/integration/compat/internal/target"
)

// subscriptionType is a value of quire.subscription.type.
type subscriptionType string

const (
	shared    subscriptionType = "shared"
	keyShared subscriptionType = "key_shared"
)

type shareLibrary struct {
	name  string
	start func(t *testing.T, addrs []string) *process
	// kafka42 is set if it has what Kafka 4.2 added: renewal and share.acquire.mode.
	kafka42 bool
	// fetchWait is its name for the time that a fetch waits for records.
	fetchWait string
}

var shareLibraries = []shareLibrary{
	{
		name: "java-4", kafka42: true, fetchWait: "fetch.max.wait.ms",
		start: func(t *testing.T, addrs []string) *process { return startJava(t, addrs, "4.4.0", "ShareDriver") },
	},
	{
		name: "confluent-kafka", fetchWait: "fetch.wait.max.ms",
		start: func(t *testing.T, addrs []string) *process { return startPython(t, addrs, "confluent_share_driver.py") },
	},
}

var shareScenarios = []struct {
	name string
	run  func(*shareScene)
	// The quick form leaves out the long ones.
	needsKafka42, long bool
}{
	{name: "implicit", run: acknowledgeImplicitly},
	{name: "verdicts", run: acknowledgeExplicitly},
	{name: "leave", run: leaveWithRecords},
	{name: "lock-ends", run: outstayLock},
	{name: "renew", run: renewLock, needsKafka42: true},
	{name: "record-limit", run: acquireToTheLimit, needsKafka42: true},
	{name: "batch-optimized", run: acquireWholeBatches},
	{name: "crowd", run: crowdThrough(nil), long: true},
	{name: "crowd-and-move", run: crowdThrough(movePartition), long: true},
	{name: "crowd-and-restart", run: crowdThrough(restartOwner), long: true},
	// This comes last, as it leaves a node dead.
	{name: "crowd-and-kill", run: crowdThrough(killOwner)},
}

func TestShareGroups(t *testing.T) {
	// Scenarios mostly wait for locks and fail-overs, so more run at once than there are cores.
	var running errgroup.Group
	for _, l := range shareLibraries {
		for _, kind := range []subscriptionType{shared, keyShared} {
			running.Go(func() error {
				t.Run(l.name+"/"+string(kind), func(t *testing.T) { testShareLibrary(t, l, kind) })
				return nil
			})
		}
	}
	must(t, running.Wait())
}

func testShareLibrary(t *testing.T, l shareLibrary, kind subscriptionType) {
	cluster := target.Start(t, 3, slices.Concat(target.QuickShares, []string{"--set", "quire.rebalance.delay.ms=3600000"})...)
	if cluster.Kafka && kind == keyShared {
		t.Skip("Kafka has no key_shared")
	}
	// A JVM takes longer to start than most scenarios take, so they share the drivers.
	drivers := []*process{l.start(t, cluster.Addrs), l.start(t, cluster.Addrs), l.start(t, cluster.Addrs)}
	warmUp(newShareScene(t, cluster, l, kind, drivers))
	for _, scenario := range shareScenarios {
		if scenario.needsKafka42 && !l.kafka42 || scenario.long && testing.Short() {
			continue
		}
		t.Run(scenario.name, func(t *testing.T) { scenario.run(newShareScene(t, cluster, l, kind, drivers)) })
	}
}

// warmUp has each driver consume a record. On a busy machine a JVM's first takes longer than a short lock lasts.
func warmUp(s *shareScene) {
	s.openGroup()
	w := s.batchWriter()
	for len(s.idle) > 0 {
		written, m := w.writeTogether(pairs("warm", 1)), s.join()
		want(s, "deliveries", m.take(), delivered(1, written...))
		want(s, "the commit's error code", m.commit(), 0)
		m.leave()
	}
}
