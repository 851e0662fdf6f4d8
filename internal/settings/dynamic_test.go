package settings

import (
	"testing"
	"time"

	"github.com/quiremq/quire/internal/metapb"
)

func TestValuesMoveToANewAddressOnlyWhenTheStoredOnesChange(t *testing.T) {
	b := mustBroker(t, map[string]string{"max.connections": "1"})
	var stored *metapb.BrokerSettings
	b.Follow(7, func() *metapb.BrokerSettings { return stored })
	before := b.Values()
	stored = &metapb.BrokerSettings{
		// Another release may have stored what this one does not know, or takes only at its start.
		Defaults: map[string]string{"max.connections": "2", "log.retention.ms": "3", "no.such": "1", "num.partitions": "9"},
		Nodes: []*metapb.NodeSettings{
			{Node: 6, Values: map[string]string{"log.retention.ms": "4"}},
			{Node: 7, Values: map[string]string{"max.connections": "5", "log.retention.ms": "soon"}},
		},
	}
	after := b.Values()
	if before == after || after != b.Values() || before.MaxConnections != 1 {
		t.Error("want the old values left alone, and one new address")
	}
	if after.MaxConnections != 5 || after.NumPartitions != 1 || b.Topic(nil).HeldFor != "log.retention.ms" {
		t.Errorf("got %+v and %+v", after, b.Topic(nil))
	}
	stored = &metapb.BrokerSettings{Defaults: map[string]string{"log.retention.ms": "3"}, Nodes: stored.Nodes[:1]}
	if got := b.Topic(nil); got.RetentionMs != 3 || got.HeldFor != "" {
		t.Errorf("with only another node's own value, got %+v", got)
	}
}

func TestAGroupsOverrideIsKeptWithinLimitsThatHaveNarrowed(t *testing.T) {
	b := mustBroker(t, map[string]string{"group.consumer.max.session.timeout.ms": "50000"})
	got := *b.Group(map[string]string{"consumer.session.timeout.ms": "60000", "consumer.assignment.interval.ms": "7"})
	want := *b.Group(nil)
	if want.ConsumerSessionTimeout, want.ConsumerAssignmentInterval = 50*time.Second, 7*time.Millisecond; got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestAGroupsHeartbeatMustComeWithinItsSession(t *testing.T) {
	b := mustBroker(t, map[string]string{"group.consumer.min.session.timeout.ms": "1"})
	for timeout, valid := range map[string]bool{"5000": false, "5001": true} {
		if _, err := b.CheckGroup(map[string]string{"consumer.session.timeout.ms": timeout}); (err == nil) != valid {
			t.Errorf("a session of %s ms: got %v", timeout, err)
		}
	}
}

func TestEveryDynamicNameIsASetting(t *testing.T) {
	for _, name := range dynamicNames {
		if brokerSettings[name] == nil {
			t.Errorf("there is no setting %s", name)
		}
	}
}

func TestAShareGroupsResetTakesAnISODuration(t *testing.T) {
	b := mustBroker(t, nil)
	for text, want := range map[string]time.Duration{"P2DT3H4M5.5S": 51*time.Hour + 245500*time.Millisecond, "pt1m": time.Minute, "P": -1, "P1DT": -1, "PT-1S": -1, "1h": -1} {
		checked, err := b.CheckGroup(map[string]string{"share.auto.offset.reset": "by_duration:" + text})
		if (err != nil) != (want < 0) || err == nil && b.Group(checked).ResetBack != want {
			t.Errorf("%s gives %v, %v", text, b.Group(checked).ResetBack, err)
		}
	}
}
