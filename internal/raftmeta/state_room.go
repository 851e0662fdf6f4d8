package raftmeta

import "github.com/quiremq/quire/internal/metapb"

// A tenant's namespace may have four fifths of what the cluster may, so that it cannot use all
// of that up. The default namespace is the operator's, and in many clusters the only one.
const (
	maxChainsInNamespace             = MaxChains / 5 * 4
	maxGroupsWithSettingsInNamespace = maxGroupsWithSettings / 5 * 4

	// What the settings of a namespace's topics have beyond plainSettingsBytes each is limited in all.
	plainSettingsBytes    = 1 << 10
	maxBulkySettingsBytes = 32 << 20
)

// checkPartitionShare gives way to a limit that the namespace's policy sets.
func (v *View) checkPartitionShare(namespace string, added int) error {
	if v.chains.len()+added <= maxChainsInNamespace || namespace == DefaultNamespace || v.Namespace(namespace).GetPolicy().GetMaxPartitions() > 0 {
		return nil
	}
	if total := v.Partitions(namespace) + added; total > maxChainsInNamespace {
		return refuse(ErrInvalid, "the namespace would have %d partitions, and without a limit of its own the most is %d", total, maxChainsInNamespace)
	}
	return nil
}

func (v *View) hasItsShareOfGroupSettings(namespace string) bool {
	return v.groups.len() >= maxGroupsWithSettingsInNamespace && namespace != DefaultNamespace &&
		count(v.GroupsWithSettings(namespace)) >= maxGroupsWithSettingsInNamespace
}

// checkSettingsRoom takes a topic as it is to be stored.
func (v *View) checkSettingsRoom(topic *metapb.Topic) error {
	bulk := func(t *metapb.Topic) int { return max(settingsBytes(t.GetSettings())-plainSettingsBytes, 0) }
	total := bulk(topic) - bulk(v.Topic(topic.ID()))
	if total <= 0 {
		return nil
	}
	for other := range v.OwnTopics(topic.Namespace) {
		total += bulk(other)
	}
	if total > maxBulkySettingsBytes {
		return refuse(ErrInvalid, "beyond %d bytes each, the settings of a namespace's topics take at most %d in all", plainSettingsBytes, maxBulkySettingsBytes)
	}
	return nil
}
