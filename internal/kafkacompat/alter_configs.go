package kafkacompat

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/protocol"
)

// alterConfigs serves versions 0-2. What it is given replaces all of a resource's overrides.
func (b *Broker) alterConfigs(ctx context.Context, call *protocol.Call, req *kmsg.AlterConfigsRequest) *kmsg.AlterConfigsResponse {
	all := make([]alteration, len(req.Resources))
	for i, resource := range req.Resources {
		all[i] = alteration{configResource: configResource{resource.ResourceType, resource.ResourceName}, replace: true}
		for _, c := range resource.Configs {
			all[i].changes = append(all[i].changes, configChange{Op: kmsg.IncrementalAlterConfigOpSet, Name: c.Name, Value: c.Value})
		}
	}
	resp := kmsg.NewPtrAlterConfigsResponse()
	for i, r := range b.alterAll(ctx, call, all, req.ValidateOnly) {
		result := kmsg.NewAlterConfigsResponseResource()
		result.ResourceType, result.ResourceName = all[i].kind, all[i].name
		result.ErrorCode, result.ErrorMessage = r.fields()
		resp.Resources = append(resp.Resources, result)
	}
	return resp
}
