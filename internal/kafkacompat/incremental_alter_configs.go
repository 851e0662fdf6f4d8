package kafkacompat

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/protocol"
)

// incrementalAlterConfigs serves versions 0-1.
func (b *Broker) incrementalAlterConfigs(ctx context.Context, call *protocol.Call,
	req *kmsg.IncrementalAlterConfigsRequest,
) *kmsg.IncrementalAlterConfigsResponse {
	all := make([]alteration, len(req.Resources))
	for i, resource := range req.Resources {
		all[i] = alteration{configResource: configResource{resource.ResourceType, resource.ResourceName}, changes: resource.Configs}
	}
	resp := kmsg.NewPtrIncrementalAlterConfigsResponse()
	for i, r := range b.alterAll(ctx, call, all, req.ValidateOnly) {
		result := kmsg.NewIncrementalAlterConfigsResponseResource()
		result.ResourceType, result.ResourceName = all[i].kind, all[i].name
		result.ErrorCode, result.ErrorMessage = r.fields()
		resp.Resources = append(resp.Resources, result)
	}
	return resp
}
