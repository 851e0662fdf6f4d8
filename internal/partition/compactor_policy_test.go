package partition

import (
	"errors"
	"testing"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/pace"
	"github.com/quiremq/quire/internal/settings"
)

func TestAPassEndsOnceTheDefaultPolicyNoLongerCompacts(t *testing.T) {
	o := newOwners(t)
	broker, err := settings.NewBroker(map[string]string{"log.cleanup.policy": "compact"})
	o.must(err)
	var stored *metapb.BrokerSettings
	broker.Follow(1, func() *metapb.BrokerSettings { return stored })
	c := compactor{Manager: &Manager{cfg: Config{Meta: o.meta, Settings: broker}}, limiter: pace.New(0)}
	pay := c.payer(o.hold(0))
	o.must(pay(t.Context(), 1))
	stored = &metapb.BrokerSettings{Defaults: map[string]string{"log.cleanup.policy": "delete"}}
	if err := pay(t.Context(), 1); !errors.Is(err, errCalledOff) {
		t.Fatalf("the pass got %v, want it called off", err)
	}
}

func TestNoPassRunsWhileASettingIsFromANewerRelease(t *testing.T) {
	o := newOwners(t)
	broker, err := settings.NewBroker(map[string]string{"log.cleanup.policy": "compact"})
	o.must(err)
	var stored *metapb.BrokerSettings
	broker.Follow(1, func() *metapb.BrokerSettings { return stored })
	c := compactor{Manager: &Manager{cfg: Config{Meta: o.meta, Settings: broker}}, limiter: pace.New(0)}
	pay := c.payer(o.hold(0))
	if err := pay(t.Context(), 1); err != nil || !c.compacts(broker.Topic(nil)) {
		t.Fatalf("with known settings no pass begins, or it gets %v", err)
	}
	stored = &metapb.BrokerSettings{Defaults: map[string]string{"quire.legal.hold": "true"}}
	if err := pay(t.Context(), 1); !errors.Is(err, errCalledOff) {
		t.Errorf("the pass under way got %v, want it called off", err)
	}
	if c.compacts(broker.Topic(nil)) {
		t.Error("another pass may begin, and would remove expired tombstones")
	}
}
