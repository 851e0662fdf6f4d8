package kafkacompat

import (
	"strings"

	"github.com/quiremq/quire/internal/metapb"
)

// quotaEntityTypes are Kafka's names for the parts of an entity.
var quotaEntityTypes = []string{"user", "client-id", "ip"}

// partOf returns nil for a type that is unknown.
func partOf(entity *metapb.QuotaEntity, entityType string) *metapb.QuotaName {
	switch entityType {
	case "user":
		return &entity.User
	case "client-id":
		return &entity.ClientID
	case "ip":
		return &entity.IP
	}
	return nil
}

func mixesAddressWithClient(e metapb.QuotaEntity) bool {
	return e.IP.Present && (e.User.Present || e.ClientID.Present)
}

// spellEntity is for the audit log.
func spellEntity(entity metapb.QuotaEntity) string {
	var parts []string
	for _, entityType := range quotaEntityTypes {
		switch part := partOf(&entity, entityType); {
		case part.Name != "":
			parts = append(parts, entityType+"="+part.Name)
		case part.Present:
			parts = append(parts, "default "+entityType)
		}
	}
	return strings.Join(parts, ", ")
}
