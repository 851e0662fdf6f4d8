package kafkacompat

import (
	"context"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/raftmeta"
)

// resourceTypes are in the order in which Kafka lists them.
var resourceTypes = []kmsg.ConfigResourceType{
	kmsg.ConfigResourceTypeGroupConfig, kmsg.ConfigResourceTypeClientMetrics,
	kmsg.ConfigResourceTypeBrokerLogger, kmsg.ConfigResourceTypeBroker, kmsg.ConfigResourceTypeTopic,
}

// listConfigResources serves versions 0-1. Version 0 asks only for subscriptions
// to client metrics, of which there are none.
func (b *Broker) listConfigResources(ctx context.Context, call *protocol.Call, req *kmsg.ListConfigResourcesRequest) *kmsg.ListConfigResourcesResponse {
	resp := kmsg.NewPtrListConfigResourcesResponse()
	if err := b.authorize(call, auth.DescribeConfigs, auth.Cluster); err != nil {
		resp.ErrorCode = codeFor(err)
	} else if slices.ContainsFunc(req.ResourceTypes, func(t int8) bool { return !slices.Contains(resourceTypes, kmsg.ConfigResourceType(t)) }) {
		resp.ErrorCode = kerr.UnsupportedVersion.Code
	}
	if resp.ErrorCode != 0 || req.Version == 0 {
		return resp
	}
	b.catchUp(ctx)
	view := b.meta.View()
	for _, kind := range resourceTypes {
		if len(req.ResourceTypes) > 0 && !slices.Contains(req.ResourceTypes, int8(kind)) {
			continue
		}
		for _, name := range b.resourceNames(view, call, kind) {
			resource := kmsg.NewListConfigResourcesResponseConfigResource()
			resource.Name, resource.Type = name, int8(kind)
			resp.ConfigResources = append(resp.ConfigResources, resource)
		}
	}
	return resp
}

func (b *Broker) resourceNames(view *raftmeta.View, call *protocol.Call, kind kmsg.ConfigResourceType) (names []string) {
	switch kind {
	case kmsg.ConfigResourceTypeGroupConfig:
		for group := range view.GroupsWithSettings(b.namespace(call)) {
			names = append(names, group.Group)
		}
	case kmsg.ConfigResourceTypeBroker, kmsg.ConfigResourceTypeBrokerLogger:
		for _, broker := range b.reachableBrokers(view, call) {
			names = append(names, strconv.Itoa(int(broker.NodeID)))
		}
	case kmsg.ConfigResourceTypeTopic:
		for topic := range view.Topics(b.namespace(call)) {
			names = append(names, topic.Name)
		}
	default:
	}
	return names
}
