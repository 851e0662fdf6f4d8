package quota

import (
	"hash/maphash"
	"net/netip"
	"time"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// fastestRate is as good as no limit, and keeps a bucket's totals finite.
const fastestRate = 1e12

// limit is a rate, and the bucket that keeps it. The zero limit is none.
type limit struct {
	key bucketKey
	// source is the hash of the stored quota's entity. Unless that is a default, it is the key's too.
	source    uint64
	perSecond float64
	burst     time.Duration
	// label names the quota in metrics.
	label string
}

func (l limit) isSet() bool { return l.perSecond > 0 }

// A client's own quota is met before its tenant's, so that what the first holds back takes no place in the second's line.
const (
	own = iota
	tenant
	levels
)

// limits are those of a user with a client id.
type limits [Connects][levels]limit

var byDefault = metapb.QuotaName{Present: true}

func named(name string) metapb.QuotaName { return metapb.QuotaName{Present: true, Name: name} }

// precedence lists the entities whose quotas may apply, in Kafka's order.
func precedence(user, clientID metapb.QuotaName) [8]metapb.QuotaEntity {
	return [...]metapb.QuotaEntity{
		{User: user, ClientID: clientID}, {User: user, ClientID: byDefault}, {User: user},
		{User: byDefault, ClientID: clientID}, {User: byDefault, ClientID: byDefault}, {User: byDefault},
		{ClientID: clientID}, {ClientID: byDefault},
	}
}

// limitsOf takes each kind from the first entity that has it. The bucket is shared by
// all who have the same names in the parts that this entity has.
func (m *Manager) limitsOf(view *raftmeta.View, who auth.Principal, clientID string) (all limits) {
	for _, entity := range precedence(named(who.Name), named(clientID)) {
		stored := view.ClientQuota(who.Namespace, entity)
		if stored == nil {
			continue
		}
		var sharers metapb.QuotaEntity
		if entity.User.Present {
			sharers.User = named(who.Name)
		}
		if entity.ClientID.Present {
			sharers.ClientID = named(clientID)
		}
		for kind := range Connects {
			if !all[kind][own].isSet() {
				all[kind][own] = m.storedLimit(who.Namespace, kind, stored, sharers)
			}
		}
	}
	t := view.Tenant(metapb.TenantOf(who.Namespace))
	all[Produce][tenant] = tenantLimit(t, Produce, t.GetProduceBytesPerSecond(), "tenant_produce_rate")
	all[Fetch][tenant] = tenantLimit(t, Fetch, t.GetFetchBytesPerSecond(), "tenant_fetch_rate")
	return all
}

func (m *Manager) storedLimit(scope string, kind Kind, stored *metapb.ClientQuota, sharers metapb.QuotaEntity) limit {
	rate := stored.GetValues()[kind.String()]
	if !(rate > 0) {
		return limit{}
	}
	return limit{
		key: bucketKey{scope, kind, maphash.Comparable(m.seed, sharers)}, source: maphash.Comparable(m.seed, stored.Entity()),
		perSecond: min(rate, fastestRate), burst: kinds[kind].burst, label: kind.String(),
	}
}

func tenantLimit(t *metapb.Tenant, kind Kind, rate int64, label string) limit {
	if rate <= 0 {
		return limit{}
	}
	return limit{key: bucketKey{scope: t.Name, kind: kind}, perSecond: min(float64(rate), fastestRate), burst: tenantBurst, label: label}
}

// limitOfAddress looks in the default namespace, as a new connection belongs to none.
func (m *Manager) limitOfAddress(from netip.Addr) limit {
	view, entity := m.view(), metapb.QuotaEntity{IP: named(spell(from))}
	stored := view.ClientQuota(raftmeta.DefaultNamespace, entity)
	if stored == nil {
		stored = view.ClientQuota(raftmeta.DefaultNamespace, metapb.QuotaEntity{IP: byDefault})
	}
	return m.storedLimit("", Connects, stored, entity)
}

func spell(address netip.Addr) string { return address.Unmap().WithZone("").String() }
