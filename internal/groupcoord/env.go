package groupcoord

import (
	"net/netip"
	"time"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/groupcoord/internal/machine"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/settings"
)

// env is what a step may know of the world beyond its shard.
func (c *Coordinator) env() machine.Env {
	env := machine.Env{Now: time.Now(), Settings: c.settings.Values(), Topics: c.meta.View(), GroupSettings: c.groupSettings, HoldsData: c.holdsData}
	if c.guard != nil {
		env.Describable = c.describable
	}
	return env
}

func (c *Coordinator) describable(namespace string, who Subscriber) func(topic string) bool {
	address, _ := netip.ParseAddr(who.Address) // Without one, only the ACLs for every host count.
	caller := auth.NewCaller(auth.Principal{Namespace: namespace, Name: who.User}, address, "")
	return func(topic string) bool { return c.guard.Permits(caller, auth.Describe, auth.Topic(topic)) }
}

func (c *Coordinator) holdsData(topic *metapb.Topic) bool {
	return c.settings.Topic(topic).RetainUntilConsumed
}

func (c *Coordinator) groupSettings(id GroupID) *settings.Group {
	return c.settings.Group(c.meta.View().GroupSettings(id.Namespace, id.Name))
}
