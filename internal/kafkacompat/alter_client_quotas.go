package kafkacompat

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/quota"
	"github.com/quiremq/quire/internal/raftmeta"
)

const (
	// maxQuotasAltered is Kafka's bound on the records that one request writes.
	maxQuotasAltered = 10_000
	// maxQuotaNameBytes leaves room in a record for the values.
	maxQuotaNameBytes = raftmeta.MaxAccessRecordBytes - 512
)

// quotaChange is what a request does to one entity.
type quotaChange struct {
	asked   *kmsg.AlterClientQuotasRequestEntry
	entity  metapb.QuotaEntity
	outcome *rejection
}

// alterClientQuotas serves versions 0-1. Each entity is changed whole or not at all. The reply
// comes once every broker that is up obeys the changes.
func (b *Broker) alterClientQuotas(ctx context.Context, call *protocol.Call, req *kmsg.AlterClientQuotasRequest) *kmsg.AlterClientQuotasResponse {
	ctx, cancel := context.WithTimeout(ctx, implicitTimeout)
	defer cancel()
	whole := b.denial(call, auth.AlterConfigs, auth.Cluster)
	if whole == nil && len(req.Entries) > maxQuotasAltered {
		whole = reject(kerr.PolicyViolation, "One request may alter the quotas of at most %d entities.", maxQuotasAltered)
	}
	changes := b.planQuotaChanges(call, req, whole)
	valid := slices.DeleteFunc(slices.Clone(changes), func(c *quotaChange) bool { return c.outcome != nil })
	if !req.ValidateOnly && len(valid) > 0 {
		for some := range slices.Chunk(valid, raftmeta.AccessRecordsPerChange) {
			b.changeQuotas(ctx, call, some)
		}
		b.awaitPeers(ctx)
	}
	resp := kmsg.NewPtrAlterClientQuotasResponse()
	for _, c := range changes {
		entry := kmsg.NewAlterClientQuotasResponseEntry()
		entry.ErrorCode, entry.ErrorMessage = c.outcome.fields()
		for _, part := range c.asked.Entity {
			entry.Entity = append(entry.Entity, kmsg.AlterClientQuotasResponseEntryEntity{Type: part.Type, Name: part.Name})
		}
		resp.Entries = append(resp.Entries, entry)
	}
	return resp
}

// planQuotaChanges answers once for an entity that is named twice, as Kafka does.
func (b *Broker) planQuotaChanges(call *protocol.Call, req *kmsg.AlterClientQuotasRequest, whole *rejection) (changes []*quotaChange) {
	first := map[metapb.QuotaEntity]*quotaChange{}
	for i := range req.Entries {
		c := &quotaChange{asked: &req.Entries[i], outcome: whole}
		if whole == nil {
			c.entity, c.outcome = entityOf(c.asked.Entity)
		}
		if c.outcome == nil {
			if earlier := first[c.entity]; earlier != nil {
				earlier.outcome = reject(kerr.InvalidRequest, "The request names this entity more than once.")
				continue
			}
			first[c.entity] = c
			// An address's connections belong to no namespace yet, so its quota affects every tenant.
			if c.entity.IP.Present {
				c.outcome = b.denialOnBrokers(call, auth.AlterConfigs)
			}
			c.outcome = cmp.Or(c.outcome, c.checkOps())
		}
		changes = append(changes, c)
	}
	return changes
}

func entityOf(parts []kmsg.AlterClientQuotasRequestEntryEntity) (entity metapb.QuotaEntity, r *rejection) {
	for _, asked := range parts {
		switch part := partOf(&entity, asked.Type); {
		case part == nil:
			return entity, reject(kerr.InvalidRequest, "There is no entity type %q: use user, client-id or ip.", asked.Type)
		case asked.Name == nil:
			*part = metapb.QuotaName{Present: true}
		case *asked.Name == "":
			return entity, reject(kerr.InvalidRequest, "The name of the %s is empty: null stands for the default.", asked.Type)
		default:
			*part = metapb.QuotaName{Present: true, Name: *asked.Name}
		}
	}
	var err error
	if entity.IP.Name != "" {
		entity.IP.Name, err = quota.SpellAddress(entity.IP.Name)
	}
	switch names := entity.User.Name + "/" + entity.ClientID.Name; {
	case len(parts) == 0 || mixesAddressWithClient(entity):
		return entity, reject(kerr.InvalidRequest, "An entity is a user, a client-id, both, or an ip.")
	case err != nil:
		return entity, reject(kerr.InvalidRequest, "The entity is invalid: %v.", err)
	case len(names) > maxQuotaNameBytes || !utf8.ValidString(names):
		return entity, reject(kerr.InvalidRequest, "An entity's names are UTF-8, and shorter than %d bytes together.", maxQuotaNameBytes)
	}
	return entity, nil
}

// checkOps lets any key be removed, as Kafka does.
func (c *quotaChange) checkOps() *rejection {
	seen := map[string]bool{}
	for _, op := range c.asked.Ops {
		if seen[op.Key] {
			return reject(kerr.InvalidRequest, "The request has %s more than once for this entity.", op.Key)
		}
		if seen[op.Key] = true; op.Remove {
			continue
		}
		if err := quota.CheckValue(c.entity, op.Key, op.Value); err != nil {
			return reject(kerr.InvalidRequest, "The quota is invalid: %v.", err)
		}
	}
	return nil
}

func (b *Broker) changeQuotas(ctx context.Context, call *protocol.Call, changes []*quotaChange) {
	namespace := b.namespace(call)
	var records []*metapb.ClientQuota
	r := proposalRejection(b.meta.ChangeNamespace(ctx, namespace, func(view *raftmeta.View) (*metapb.ChangeNamespace, error) {
		records = nil
		for _, c := range changes {
			records = append(records, c.applyTo(view.ClientQuota(namespace, c.entity)))
		}
		return &metapb.ChangeNamespace{PutQuotas: records}, nil
	}))
	for i, c := range changes {
		if c.outcome = r; records != nil {
			b.audit(call, r.errorCode(), "alter client quota", auth.Cluster,
				zap.String("entity", spellEntity(c.entity)), zap.String("values", spellQuotaValues(records[i].Values)))
		}
	}
}

// applyTo returns the record that takes the place of stored, which may be nil.
func (c *quotaChange) applyTo(stored *metapb.ClientQuota) *metapb.ClientQuota {
	field := func(part metapb.QuotaName) *string {
		if !part.Present {
			return nil
		}
		return &part.Name
	}
	record := &metapb.ClientQuota{User: field(c.entity.User), ClientId: field(c.entity.ClientID), Ip: field(c.entity.IP), Values: map[string]float64{}}
	maps.Copy(record.Values, stored.GetValues())
	for _, op := range c.asked.Ops {
		if op.Remove {
			delete(record.Values, op.Key)
		} else {
			record.Values[op.Key] = op.Value
		}
	}
	return record
}

func spellQuotaValues(values map[string]float64) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		pairs = append(pairs, key+"="+strconv.FormatFloat(values[key], 'f', -1, 64))
	}
	return strings.Join(pairs, ", ")
}
