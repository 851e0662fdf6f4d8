package partition

import (
	"testing"
	"time"

	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/settings"
)

func TestATopicsSettingsReachItsLedgers(t *testing.T) {
	broker, err := settings.NewBroker(nil)
	if err != nil {
		t.Fatal(err)
	}
	topic := &metapb.Topic{Namespace: raftmeta.DefaultNamespace, WriteQuorum: 3, Settings: map[string]string{
		"min.insync.replicas": "2", "quire.ensemble.size": "4", "segment.bytes": "2000000",
		"segment.ms": "60000", "segment.jitter.ms": "5000", "max.compaction.lag.ms": "30000",
	}}
	want := ledger.Policy{WriteQuorum: 3, MinAcks: 2, EnsembleSize: 4, RollBytes: 2_000_000, RollAfter: time.Minute, RollJitter: 5 * time.Second}
	if got := Policies(broker)(topic); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}

	topic.Settings["cleanup.policy"], want.RollAfter = "compact", 30*time.Second
	if got := Policies(broker)(topic); got != want {
		t.Errorf("when compacted: got %+v, want %+v", got, want)
	}
}
