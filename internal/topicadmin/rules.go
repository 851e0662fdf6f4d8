package topicadmin

import (
	"slices"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/settings"
	"github.com/quiremq/quire/internal/topicname"
)

// CheckName applies Kafka's rules for spelling a topic.
func CheckName(name string) error {
	if fault := topicname.Fault(name); fault != "" {
		return refuse(BadName, "%s", fault)
	}
	return nil
}

// CheckNewName says whether a topic of this name may be created.
func CheckNewName(view *raftmeta.View, namespace, name string) error {
	if err := CheckName(name); err != nil {
		return err
	}
	if name != topicname.Offsets && topicname.IsReserved(name) {
		return refuse(BadRequest, "The name %s is reserved.", name)
	}
	if view.TopicByName(namespace, name) != nil {
		return refuseExisting(name)
	}
	if twin := topicname.Lookalike(view, namespace, name); twin != nil {
		return refuse(BadName, "Topic '%s' collides with topic '%s': names may not differ only in '.' and '_'.", name, twin.Name)
	}
	return nil
}

// CheckNewPartitions bounds the partitions that one request adds.
func CheckNewPartitions(added int64) error {
	if added > settings.MaxNewPartitions {
		return refuse(TooMany, "One request may create at most %d partitions.", settings.MaxNewPartitions)
	}
	return nil
}

// CheckReplicas checks one partition of a manual assignment. It chooses only
// among owners: the copies are placed on bookies.
func CheckReplicas(view *raftmeta.View, replicas []int32, want int) error {
	if len(replicas) == 0 {
		return refuse(BadAssignment, "A partition is assigned to no broker.")
	}
	for i, id := range replicas {
		if !view.Node(id).GetBroker() {
			return refuse(BadAssignment, "A partition is assigned to broker %d, which is not registered.", id)
		}
		if slices.Contains(replicas[:i], id) {
			return refuse(BadAssignment, "A partition is assigned to broker %d twice.", id)
		}
	}
	if len(replicas) != want {
		return refuse(BadAssignment, "A partition is assigned to %d broker(s), and the others have %d.", len(replicas), want)
	}
	return nil
}

// CheckBookies refuses a write quorum or an ensemble above the bookies registered, up or down.
// An inherited ensemble is no reason to refuse a topic: it is brought down to the bookies there are.
func CheckBookies(view *raftmeta.View, defaults *settings.Broker, writeQuorum int32, overrides map[string]string) error {
	bookies := len(view.Bookies())
	if quorum := view.WriteQuorum(writeQuorum); int(quorum) > bookies {
		return refuse(BadReplicas, "A replication factor of %d needs that many bookies, and the cluster has %d.", quorum, bookies)
	}
	if ensemble := defaults.Topic(&metapb.Topic{Settings: overrides}).EnsembleSize; ensemble > bookies {
		return refuse(BadSetting, "%s=%d needs that many bookies, and the cluster has %d", settings.EnsembleSize, ensemble, bookies)
	}
	return nil
}
