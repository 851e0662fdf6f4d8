package kafkacompat

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/protocol"
)

var denialCodes = map[metapb.Acl_ResourceType]*kerr.Error{
	metapb.Acl_TOPIC: kerr.TopicAuthorizationFailed, metapb.Acl_GROUP: kerr.GroupAuthorizationFailed,
	metapb.Acl_CLUSTER: kerr.ClusterAuthorizationFailed, metapb.Acl_TRANSACTIONAL_ID: kerr.TransactionalIDAuthorizationFailed,
}

// authorize returns Kafka's error for the resource unless the caller may do that. It comes
// before any look at the resource, so that a denial says nothing of whether it exists.
func (b *Broker) authorize(call *protocol.Call, op auth.Operation, r auth.Resource) error {
	if b.guard.Authorize(callerOf(call), op, r) {
		return nil
	}
	return denialCodes[r.Type]
}

// denial is authorize for an admin request.
func (b *Broker) denial(call *protocol.Call, op auth.Operation, r auth.Resource) *rejection {
	if b.authorize(call, op, r) == nil {
		return nil
	}
	return rejectDenied(r.Type)
}

// denialOnBrokers is denial on the cluster, for what would reach beyond the caller's namespace.
func (b *Broker) denialOnBrokers(call *protocol.Call, op auth.Operation) *rejection {
	if b.guard.AuthorizeOnBrokers(callerOf(call), op) {
		return nil
	}
	return rejectDenied(metapb.Acl_CLUSTER)
}

func rejectDenied(kind metapb.Acl_ResourceType) *rejection {
	return reject(denialCodes[kind], "Authorization failed.")
}

// permits leaves no trace in the audit log.
func (b *Broker) permits(call *protocol.Call, op auth.Operation, r auth.Resource) bool {
	return b.guard.Permits(callerOf(call), op, r)
}

// sees reports whether a list may name a resource.
func (b *Broker) sees(call *protocol.Call, r auth.Resource) bool {
	return b.permits(call, auth.Describe, r)
}

// authorizeTopics is authorize for each of several names, all or none.
func (b *Broker) authorizeTopics(call *protocol.Call, op auth.Operation, names []string) error {
	for _, name := range names {
		if err := b.authorize(call, op, auth.Topic(name)); err != nil {
			return err
		}
	}
	return nil
}

// denialOfCreation takes a grant on the cluster for one on every topic.
func (b *Broker) denialOfCreation(call *protocol.Call, name string) *rejection {
	if b.permits(call, auth.Create, auth.Cluster) {
		return nil
	}
	return b.denial(call, auth.Create, auth.Topic(name))
}

func (b *Broker) operations(call *protocol.Call, r auth.Resource) int32 {
	return b.guard.Operations(callerOf(call), r)
}

// clusterOperations tells nothing to a caller who may not describe the cluster.
func (b *Broker) clusterOperations(call *protocol.Call) int32 {
	if !b.sees(call, auth.Cluster) {
		return 0
	}
	return b.operations(call, auth.Cluster)
}

// audit records an admin's change that was made, or whose outcome is unknown.
func (b *Broker) audit(call *protocol.Call, code int16, action string, r auth.Resource, details ...zap.Field) {
	switch code {
	case 0:
	case kerr.RequestTimedOut.Code, kerr.KafkaStorageError.Code, kerr.CoordinatorNotAvailable.Code:
		details = append(details, zap.Bool("unconfirmed", true))
	default:
		return
	}
	b.guard.Audit().Changed(callerOf(call), action, r.String(), details...)
}
