package topicadmin

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/settings"
)

// Overrides are to take the place of a topic's own settings.
type Overrides struct {
	Values map[string]string
	// Names reports whether the request names a setting, to set or to delete it.
	Names func(setting string) bool
	// Replace says that the request drops whatever it does not name.
	Replace bool
}

// PlanOverrides returns a change that is bound to the topic's revision. The topic
// may be nil: a bad setting is found before a missing topic, as in Kafka.
func (a Admin) PlanOverrides(view *raftmeta.View, topic *metapb.Topic, o Overrides) (*metapb.AlterTopic, error) {
	checked, err := a.Settings.CheckTopic(topic, o.Values)
	if err != nil {
		return nil, refuse(BadSetting, "%v", err)
	}
	if topic == nil {
		return nil, refuseMissing()
	}

	alter := &metapb.AlterTopic{TopicId: topic.Id, Set: checked, Revision: &topic.Revision}
	for name := range topic.Settings {
		if _, kept := checked[name]; !kept {
			alter.Delete = append(alter.Delete, name)
		}
	}
	// A reassignment may have changed the quorum since it was set, so only this request's word counts.
	if quorum, err := strconv.ParseInt(checked[settings.WriteQuorum], 10, 32); err == nil && o.Names(settings.WriteQuorum) {
		alter.WriteQuorum = new(int32(quorum))
	} else if slices.Contains(alter.Delete, settings.WriteQuorum) {
		// On Kafka, leaving a setting out of AlterConfigs never costs a topic copies.
		factor := a.Settings.DefaultWriteQuorum(topic)
		if !o.Replace || view.WriteQuorum(factor) >= view.WriteQuorum(topic.WriteQuorum) {
			alter.WriteQuorum = &factor
		}
	}
	if alter.WriteQuorum != nil || o.Names(settings.EnsembleSize) {
		return alter, CheckBookies(view, a.Settings, *cmp.Or(alter.WriteQuorum, &topic.WriteQuorum), checked)
	}
	return alter, nil
}
