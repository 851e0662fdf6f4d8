package kafkacompat

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/protocol"
)

// What the key of a FindCoordinator request names.
const (
	groupKey       = 0
	transactionKey = 1
	shareKey       = 2
)

// findCoordinator serves versions 0-6. Version 1 adds the key's type, and 4
// takes many keys.
func (b *Broker) findCoordinator(_ context.Context, call *protocol.Call, req *kmsg.FindCoordinatorRequest) *kmsg.FindCoordinatorResponse {
	resp := kmsg.NewPtrFindCoordinatorResponse()
	if req.Version < 4 {
		found := b.locate(call, req.CoordinatorType, req.CoordinatorKey)
		resp.ErrorCode, resp.ErrorMessage = found.ErrorCode, found.ErrorMessage
		resp.NodeID, resp.Host, resp.Port = found.NodeID, found.Host, found.Port
		return resp
	}
	for _, key := range req.CoordinatorKeys {
		resp.Coordinators = append(resp.Coordinators, b.locate(call, req.CoordinatorType, key))
	}
	return resp
}

func (b *Broker) locate(call *protocol.Call, keyType int8, key string) kmsg.FindCoordinatorResponseCoordinator {
	found := kmsg.NewFindCoordinatorResponseCoordinator()
	found.Key = key
	refuse := func(e *kerr.Error, message string) kmsg.FindCoordinatorResponseCoordinator {
		found.ErrorCode, found.ErrorMessage, found.NodeID, found.Port = e.Code, &message, -1, -1
		return found
	}
	switch keyType {
	case groupKey:
	case transactionKey:
		// librdkafka takes only an authorization failure as final here. On any
		// other code it asks again until it times out, and never says why.
		return refuse(kerr.TransactionalIDAuthorizationFailed, "this broker does not support transactions")
	case shareKey:
		return refuse(kerr.InvalidRequest, "this broker does not support share groups")
	default:
		return refuse(kerr.InvalidRequest, "unknown coordinator key type")
	}

	node, err := b.groups.Locate(b.groupID(call, key))
	if err != nil {
		return refuse(kerr.CoordinatorNotAvailable, err.Error())
	}
	listener := b.address(node, call)
	if listener == nil {
		return refuse(kerr.CoordinatorNotAvailable, "the group's coordinator has no listener named "+call.Listener)
	}
	found.NodeID, found.Host, found.Port = node.Id, listener.Host, listener.Port
	return found
}
