package kafkacompat

import (
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
)

// configResource is something that has settings.
type configResource struct {
	kind kmsg.ConfigResourceType
	name string
}

// allBrokers is the name of the broker resource that holds the cluster's defaults.
const allBrokers = ""

// checkResource says whether this broker can answer for a resource, which need not exist.
// A broker's own settings are valid only together with those given at its start,
// which no other knows, so as in Kafka it must be asked itself.
func (b *Broker) checkResource(resource configResource) *rejection {
	switch resource.kind {
	case kmsg.ConfigResourceTypeTopic:
		return checkTopicName(resource.name)
	case kmsg.ConfigResourceTypeBroker, kmsg.ConfigResourceTypeBrokerLogger:
		if resource.kind == kmsg.ConfigResourceTypeBroker && resource.name == allBrokers {
			return nil
		}
		if id, err := strconv.ParseInt(resource.name, 10, 32); err != nil || int32(id) != b.nodeID {
			return reject(kerr.InvalidRequest, "This is broker %d, and cannot answer for broker %q.", b.nodeID, resource.name)
		}
	case kmsg.ConfigResourceTypeGroupConfig, kmsg.ConfigResourceTypeClientMetrics:
		if resource.name == "" {
			return rejectNameless()
		}
	default:
		return rejectResourceType(resource.kind)
	}
	return nil
}

func rejectNameless() *rejection {
	return reject(kerr.InvalidRequest, "This kind of resource needs a name.")
}

func rejectResourceType(kind kmsg.ConfigResourceType) *rejection {
	return reject(kerr.InvalidRequest, "This request takes no resource of type %d.", kind)
}

// inACLs returns what a resource counts as. Those of brokers and clients are the cluster.
func (r configResource) inACLs() auth.Resource {
	switch r.kind {
	case kmsg.ConfigResourceTypeTopic:
		return auth.Topic(r.name)
	case kmsg.ConfigResourceTypeGroupConfig:
		return auth.Group(r.name)
	default:
		return auth.Cluster
	}
}
