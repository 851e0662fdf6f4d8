package kafkacompat

import (
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/quota"
)

// describeClientQuotas serves versions 0-1. It shows the quotas of the caller's namespace.
func (b *Broker) describeClientQuotas(ctx context.Context, call *protocol.Call, req *kmsg.DescribeClientQuotasRequest) *kmsg.DescribeClientQuotasResponse {
	resp := kmsg.NewPtrDescribeClientQuotasResponse()
	r := b.denial(call, auth.DescribeConfigs, auth.Cluster)
	if r == nil {
		r = checkQuotaFilter(req.Components)
	}
	if r != nil {
		resp.ErrorCode, resp.ErrorMessage = r.fields()
		return resp
	}
	b.catchUp(ctx)
	resp.ErrorMessage, resp.Entries = new(""), []kmsg.DescribeClientQuotasResponseEntry{}
	for stored := range b.meta.View().ClientQuotas(b.namespace(call)) {
		if matchesQuotaFilter(stored.Entity(), req) {
			resp.Entries = append(resp.Entries, describeQuota(stored))
		}
	}
	return resp
}

// checkQuotaFilter also gives an address the spelling under which it is stored.
func checkQuotaFilter(components []kmsg.DescribeClientQuotasRequestComponent) *rejection {
	var seen metapb.QuotaEntity
	for _, c := range components {
		switch part := partOf(&seen, c.EntityType); {
		case c.EntityType == "":
			return reject(kerr.InvalidRequest, "A part of the filter has no entity type.")
		case part == nil:
			return reject(kerr.UnsupportedVersion, "There is no entity type %q: use user, client-id or ip.", c.EntityType)
		case part.Present:
			return reject(kerr.InvalidRequest, "The filter has %s more than once.", c.EntityType)
		case c.MatchType < kmsg.QuotasMatchTypeExact || c.MatchType > kmsg.QuotasMatchTypeAny:
			return reject(kerr.InvalidRequest, "There is no match type %d.", c.MatchType)
		case (c.MatchType == kmsg.QuotasMatchTypeExact) != (c.Match != nil):
			return reject(kerr.InvalidRequest, "An exact match needs a name, and no other may have one.")
		default:
			if part.Present = true; part == &seen.IP && c.Match != nil {
				*c.Match, _ = quota.SpellAddress(*c.Match) // What is no address matches nothing.
			}
		}
	}
	if mixesAddressWithClient(seen) {
		return reject(kerr.InvalidRequest, "A filter with ip can have no user or client-id.")
	}
	return nil
}

func matchesQuotaFilter(entity metapb.QuotaEntity, req *kmsg.DescribeClientQuotasRequest) bool {
	for _, c := range req.Components {
		part := partOf(&entity, c.EntityType)
		switch {
		case !part.Present,
			c.MatchType == kmsg.QuotasMatchTypeExact && (part.Name == "" || part.Name != *c.Match),
			c.MatchType == kmsg.QuotasMatchTypeDefault && part.Name != "":
			return false
		}
		*part = metapb.QuotaName{}
	}
	// What is left are the parts that the filter does not name.
	return !req.Strict || entity == metapb.QuotaEntity{}
}

func describeQuota(stored *metapb.ClientQuota) (entry kmsg.DescribeClientQuotasResponseEntry) {
	entity := stored.Entity()
	for _, entityType := range quotaEntityTypes {
		switch part := partOf(&entity, entityType); {
		case part.Name != "":
			entry.Entity = append(entry.Entity, kmsg.DescribeClientQuotasResponseEntryEntity{Type: entityType, Name: &part.Name})
		case part.Present:
			entry.Entity = append(entry.Entity, kmsg.DescribeClientQuotasResponseEntryEntity{Type: entityType})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(stored.Values)) {
		entry.Values = append(entry.Values, kmsg.DescribeClientQuotasResponseEntryValue{Key: key, Value: stored.Values[key]})
	}
	return entry
}
