package kafkacompat

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/raftmeta"
)

const (
	brokerEndpoint     = 1
	controllerEndpoint = 2
)

func (b *Broker) describeCluster(_ context.Context, call *protocol.Call, req *kmsg.DescribeClusterRequest) *kmsg.DescribeClusterResponse {
	resp := kmsg.NewPtrDescribeClusterResponse()
	if req.EndpointType != brokerEndpoint {
		r := reject(kerr.UnsupportedEndpointType, "There is no endpoint type %d.", req.EndpointType)
		if req.EndpointType == controllerEndpoint {
			r = reject(kerr.MismatchedEndpointType, "Quire has no controller endpoints: any broker takes admin requests.")
		}
		resp.ErrorCode, resp.ErrorMessage = r.fields()
		return resp
	}
	view := b.meta.View()
	resp.ClusterID, resp.ControllerID = view.ClusterID(), b.controllerID()
	for _, reachable := range b.reachableBrokers(view, call) {
		broker := kmsg.NewDescribeClusterResponseBroker()
		broker.NodeID, broker.Host, broker.Port, broker.Rack = reachable.NodeID, reachable.Host, reachable.Port, reachable.Rack
		resp.Brokers = append(resp.Brokers, broker)
	}
	if req.IncludeClusterAuthorizedOperations {
		resp.ClusterAuthorizedOperations = b.clusterOperations(call)
	}
	return resp
}

// controllerID names the broker that clients send admin requests to. Any broker
// takes them, and the client is known to reach this one.
func (b *Broker) controllerID() int32 { return b.nodeID }

// reachableBrokers lists the brokers that are up, at their addresses on the call's listener.
func (b *Broker) reachableBrokers(view *raftmeta.View, call *protocol.Call) []kmsg.MetadataResponseBroker {
	var brokers []kmsg.MetadataResponseBroker
	for node := range view.Nodes() {
		e, ok := b.endpointOf(node, call)
		// This one is listed even if wrongly taken for down, as it is named the controller.
		if !ok || node.Down && node.Id != b.nodeID {
			continue
		}
		broker := kmsg.NewMetadataResponseBroker()
		broker.NodeID, broker.Host, broker.Port, broker.Rack = e.id, e.host, e.port, e.rack
		brokers = append(brokers, broker)
	}
	return brokers
}
