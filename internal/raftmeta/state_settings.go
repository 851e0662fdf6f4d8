package raftmeta

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/quiremq/quire/internal/metapb"
)

// Every node holds all settings in memory. A node's own go when the node does,
// and a topic's with the topic, but a group's need no group, so they are counted.
const (
	maxGroupsWithSettings = 20_000
	maxGroupSettingsBytes = 2 << 10
)

// BrokerSettings returns the broker settings that were changed at run time, or
// nil if none ever was. The pointer is the same until one changes.
func (v *View) BrokerSettings() *metapb.BrokerSettings { return v.cluster.BrokerSettings }

// GroupSettings returns a group's own settings, or nil if it has none.
func (v *View) GroupSettings(namespace, group string) map[string]string {
	return v.GroupRecord(namespace, group).GetValues()
}

// GroupRecord returns a group's own settings with their revision.
func (v *View) GroupRecord(namespace, group string) *metapb.GroupSettings {
	return v.groups.get(scopedName{namespace, group})
}

// GroupsWithSettings yields, by name, a namespace's groups that have settings of their own.
func (v *View) GroupsWithSettings(namespace string) iter.Seq[*metapb.GroupSettings] {
	return v.groups.span(scopedName{namespace: namespace}, func(n scopedName) bool { return n.namespace == namespace })
}

func (s *state) setBrokerSettings(c *metapb.SetBrokerSettings) error {
	stored := s.BrokerSettings()
	present := stored.GetDefaults()
	if c.Node != nil {
		if s.Node(*c.Node) == nil {
			return refuse(ErrNotFound, "node %d", *c.Node)
		}
		present = stored.Of(*c.Node)
	}
	switch size := settingsBytes(c.Values); {
	case size > maxSettingsBytes:
		return refuse(ErrInvalid, "a broker's settings take at most %d bytes, not %d", maxSettingsBytes, size)
	case maps.Equal(present, c.Values):
		return nil
	case c.Revision != stored.GetRevision():
		return refuse(ErrConflict, "the brokers' settings have been changed meanwhile")
	case c.Node == nil:
		s.putBrokerSettings(c.Values, stored.GetNodes())
	default:
		s.putNodeSettings(*c.Node, c.Values)
	}
	return nil
}

func (s *state) putNodeSettings(node int32, values map[string]string) {
	stored := s.BrokerSettings()
	nodes := slices.DeleteFunc(slices.Clone(stored.GetNodes()), func(n *metapb.NodeSettings) bool { return n.Node == node })
	if len(values) > 0 {
		nodes = append(nodes, &metapb.NodeSettings{Node: node, Values: values})
		slices.SortFunc(nodes, func(a, b *metapb.NodeSettings) int { return cmp.Compare(a.Node, b.Node) })
	}
	s.putBrokerSettings(stored.GetDefaults(), nodes)
}

func (s *state) putBrokerSettings(defaults map[string]string, nodes []*metapb.NodeSettings) {
	s.cluster = copyCluster(s.cluster)
	s.cluster.BrokerSettings = &metapb.BrokerSettings{Revision: s.index, Defaults: defaults, Nodes: nodes}
}

func (s *state) setGroupSettings(c *metapb.SetGroupSettings) error {
	key := scopedName{c.Namespace, c.Group}
	stored := s.groups.get(key)
	switch size := len(c.Group) + settingsBytes(c.Values); {
	case s.Namespace(c.Namespace) == nil || c.Group == "":
		return refuse(ErrInvalid, "a group needs a name, and a namespace that exists")
	case maps.Equal(stored.GetValues(), c.Values):
	case size > maxGroupSettingsBytes:
		return refuse(ErrInvalid, "a group's name and settings take at most %d bytes, not %d", maxGroupSettingsBytes, size)
	case c.Revision != stored.GetRevision():
		return refuse(ErrConflict, "the settings of group %q have been changed meanwhile", c.Group)
	case len(c.Values) == 0:
		s.groups.delete(key)
	case stored == nil && s.groups.len() >= maxGroupsWithSettings:
		return refuse(ErrInvalid, "at most %d groups can have settings of their own", maxGroupsWithSettings)
	case stored == nil && s.hasItsShareOfGroupSettings(c.Namespace):
		return refuse(ErrInvalid, "at most %d groups of a namespace can have settings of their own", maxGroupsWithSettingsInNamespace)
	default:
		s.groups.set(key, &metapb.GroupSettings{Namespace: c.Namespace, Group: c.Group, Values: c.Values, Revision: s.index})
	}
	return nil
}

func settingsBytes(values map[string]string) (size int) {
	for key, value := range values {
		size += len(key) + len(value)
	}
	return size
}
