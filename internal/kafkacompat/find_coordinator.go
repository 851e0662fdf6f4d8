package kafkacompat

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/protocol"
)

// What the key of a FindCoordinator request names.
const (
	groupKey       = 0
	transactionKey = 1
	shareKey       = 2
)

// findCoordinator serves versions 0-6. Version 1 adds the key's type, and 4
// takes many keys.
func (b *Broker) findCoordinator(ctx context.Context, call *protocol.Call, req *kmsg.FindCoordinatorRequest) *kmsg.FindCoordinatorResponse {
	ctx, cancel := context.WithTimeout(ctx, implicitTimeout)
	defer cancel()
	resp := kmsg.NewPtrFindCoordinatorResponse()
	if req.Version < 4 {
		found := b.locate(ctx, call, req, req.CoordinatorKey)
		resp.ErrorCode, resp.ErrorMessage = found.ErrorCode, found.ErrorMessage
		resp.NodeID, resp.Host, resp.Port = found.NodeID, found.Host, found.Port
		return resp
	}
	for _, key := range req.CoordinatorKeys {
		resp.Coordinators = append(resp.Coordinators, b.locate(ctx, call, req, key))
	}
	return resp
}

func (b *Broker) locate(ctx context.Context, call *protocol.Call, req *kmsg.FindCoordinatorRequest, key string) kmsg.FindCoordinatorResponseCoordinator {
	found := kmsg.NewFindCoordinatorResponseCoordinator()
	found.Key = key
	refuse := func(e *kerr.Error, message string) kmsg.FindCoordinatorResponseCoordinator {
		found.ErrorCode, found.ErrorMessage, found.NodeID, found.Port = e.Code, &message, -1, -1
		return found
	}
	if denial, ok := errors.AsType[*kerr.Error](b.authorizeKey(call, req, key)); ok {
		return refuse(denial, denial.Description)
	}
	var node *metapb.Node
	var err error
	switch req.CoordinatorType {
	case groupKey:
		node, err = b.groups.Locate(b.groupID(call, key))
	case transactionKey:
		node, err = b.transactions.Locate(ctx, b.transactionalID(call, key))
	case shareKey:
		return refuse(kerr.InvalidRequest, "a share group's state is kept by its group coordinator")
	default:
		return refuse(kerr.InvalidRequest, "unknown coordinator key type")
	}
	if err != nil {
		return refuse(kerr.CoordinatorNotAvailable, err.Error())
	}
	listener := b.address(node, call)
	if listener == nil {
		return refuse(kerr.CoordinatorNotAvailable, "the coordinator has no listener named "+call.Listener)
	}
	found.NodeID, found.Host, found.Port = node.Id, listener.Host, listener.Port
	return found
}

func (b *Broker) authorizeKey(call *protocol.Call, req *kmsg.FindCoordinatorRequest, key string) error {
	switch req.CoordinatorType {
	case groupKey:
		return b.authorize(call, auth.Describe, auth.Group(key))
	case transactionKey:
		return b.authorize(call, auth.Describe, auth.TransactionalID(key))
	case shareKey:
		if req.Version >= 6 { // Before that, the type is invalid whoever asks.
			return b.authorize(call, auth.ClusterAction, auth.Cluster)
		}
	}
	return nil
}
