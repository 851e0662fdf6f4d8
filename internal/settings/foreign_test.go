package settings

import (
	"math"
	"testing"

	"github.com/quiremq/quire/internal/metapb"
)

func TestTopicKeepsEverythingWhileASettingIsFromANewerRelease(t *testing.T) {
	type values = map[string]string
	brief := values{"retention.bytes": "1"}
	for name, c := range map[string]struct {
		own, inherited, cluster values
		heldFor                 string
	}{
		"all known":                 {own: brief, cluster: values{"log.retention.ms": "5"}},
		"a topic's value":           {own: values{"retention.ms": "forever", "retention.bytes": "1"}, heldFor: "retention.ms"},
		"a topic's name":            {own: values{"quire.legal.hold": "true"}, heldFor: "quire.legal.hold"},
		"a namespace's value":       {own: brief, inherited: values{"cleanup.policy": "archive"}, heldFor: "cleanup.policy"},
		"the cluster's value":       {cluster: values{"log.retention.ms": "forever"}, heldFor: "log.retention.ms"},
		"that, and the topic's own": {own: brief, cluster: values{"log.retention.ms": "forever"}, heldFor: "log.retention.ms"},
	} {
		b, err := NewBroker(nil)
		if err != nil {
			t.Fatal(err)
		}
		stored := &metapb.BrokerSettings{Defaults: c.cluster}
		b.Follow(1, func() *metapb.BrokerSettings { return stored })
		got := b.Topic(&metapb.Topic{Settings: c.own, Policy: &metapb.NamespacePolicy{TopicDefaults: c.inherited}})
		keeps := got.RetentionMs == -1 && got.RetentionBytes == -1 && got.MinCompactionLagMs == math.MaxInt64
		if got.HeldFor != c.heldFor || keeps != (c.heldFor != "") {
			t.Errorf("%s: %+v", name, got)
		}
	}
}
