package kafkacompat

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/protocol"
)

// rejectACLs is what Kafka says without an authorizer. UIs take it to mean
// that there are no ACLs to show, and fail if the request is not served at all.
func rejectACLs() *rejection {
	return reject(kerr.SecurityDisabled, "No Authorizer is configured on the broker.")
}

func (*Broker) describeACLs(context.Context, *protocol.Call, *kmsg.DescribeACLsRequest) *kmsg.DescribeACLsResponse {
	resp := kmsg.NewPtrDescribeACLsResponse()
	resp.ErrorCode, resp.ErrorMessage = rejectACLs().fields()
	return resp
}

func (*Broker) createACLs(_ context.Context, _ *protocol.Call, req *kmsg.CreateACLsRequest) *kmsg.CreateACLsResponse {
	resp, result := kmsg.NewPtrCreateACLsResponse(), kmsg.NewCreateACLsResponseResult()
	result.ErrorCode, result.ErrorMessage = rejectACLs().fields()
	for range req.Creations {
		resp.Results = append(resp.Results, result)
	}
	return resp
}

func (*Broker) deleteACLs(_ context.Context, _ *protocol.Call, req *kmsg.DeleteACLsRequest) *kmsg.DeleteACLsResponse {
	resp, result := kmsg.NewPtrDeleteACLsResponse(), kmsg.NewDeleteACLsResponseResult()
	result.ErrorCode, result.ErrorMessage = rejectACLs().fields()
	for range req.Filters {
		resp.Results = append(resp.Results, result)
	}
	return resp
}
