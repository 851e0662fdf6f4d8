package differential

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// feature is something that Kafka serves and Quire does not.
type feature struct {
	name     string
	requests []kmsg.Key
	usersSee string
}

// unserved has every request that Kafka advertises and Quire does not.
var unserved = []feature{
	{
		name: "The share coordinator (KIP-932)",
		requests: []kmsg.Key{
			kmsg.InitializeShareGroupState, kmsg.ReadShareGroupState, kmsg.WriteShareGroupState, kmsg.DeleteShareGroupState,
			kmsg.ReadShareGroupStateSummary,
		},
		usersSee: "Nothing: share groups work, and only Kafka's brokers send these. FindCoordinator refuses a share key with INVALID_REQUEST.",
	},
	{
		name:     "Streams groups (KIP-1071)",
		requests: []kmsg.Key{kmsg.StreamsGroupHeartbeat, kmsg.StreamsGroupDescribe, kmsg.StreamsGroupTopologyDescriptionUpdate},
		usersSee: "Kafka Streams fails with `group.protocol=streams`, and works with its default, `classic`.",
	},
	{
		name:     "Kerberos",
		usersSee: "SaslHandshake refuses GSSAPI with UNSUPPORTED_SASL_MECHANISM. See [security](security.md) for the mechanisms.",
	},
	{
		name:     "Delegation tokens",
		requests: []kmsg.Key{kmsg.CreateDelegationToken, kmsg.RenewDelegationToken, kmsg.ExpireDelegationToken, kmsg.DescribeDelegationToken},
		usersSee: "The admin calls fail.",
	},
	{
		name: "Client telemetry (KIP-714)",
		usersSee: "Clients push no metrics, as to a Kafka without a telemetry plug-in. " +
			"No subscription is listed, and making one gets INVALID_REQUEST.",
	},
	{
		name:     "Changing feature levels",
		requests: []kmsg.Key{kmsg.UpdateFeatures},
		usersSee: "`kafka-features.sh` describes the levels, and cannot change them.",
	},
	{
		name:     "Changing KRaft's membership",
		requests: []kmsg.Key{kmsg.UnregisterBroker, kmsg.AddRaftVoter, kmsg.RemoveRaftVoter, kmsg.UnregisterController},
		usersSee: "The admin calls fail. Nodes join with `--join` and leave with [`quire node decommission`](operations.md).",
	},
}

func isUnserved(key kmsg.Key) bool {
	return slices.ContainsFunc(unserved, func(f feature) bool { return slices.Contains(f.requests, key) })
}
