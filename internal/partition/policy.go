package partition

import (
	"time"

	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/settings"
)

// Policies returns a ledger.Config's Policy. A coordinator's shards follow the cluster's defaults.
func Policies(broker *settings.Broker) func(*metapb.Topic) ledger.Policy {
	return func(topic *metapb.Topic) ledger.Policy {
		if topic.Namespace == raftmeta.SystemNamespace {
			return ledger.Policy{}
		}
		return policyOf(topic, broker.Topic(topic))
	}
}

func policyOf(record *metapb.Topic, topic *settings.Topic) ledger.Policy {
	const longestMs = int64(1<<63-1) / int64(time.Millisecond)
	rollMs := min(topic.SegmentMs, longestMs)
	if topic.Compact {
		rollMs = min(rollMs, topic.MaxCompactionLagMs)
	}
	return ledger.Policy{
		WriteQuorum:  int(record.WriteQuorum),
		MinAcks:      topic.MinInSyncReplicas,
		EnsembleSize: topic.EnsembleSize,
		RollBytes:    topic.SegmentBytes,
		RollAfter:    time.Duration(rollMs) * time.Millisecond,
		RollJitter:   time.Duration(min(topic.SegmentJitterMs, longestMs)) * time.Millisecond,
	}
}
