package kafkacompat

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/protocol"
)

// describeUserSCRAMCredentials serves version 0. No names means all users that have a password.
func (b *Broker) describeUserSCRAMCredentials(ctx context.Context, call *protocol.Call,
	req *kmsg.DescribeUserSCRAMCredentialsRequest,
) *kmsg.DescribeUserSCRAMCredentialsResponse {
	resp := kmsg.NewPtrDescribeUserSCRAMCredentialsResponse()
	if resp.ErrorCode, resp.ErrorMessage = b.denial(call, auth.Describe, auth.Cluster).fields(); resp.ErrorCode != 0 {
		for range req.Users {
			resp.Results = append(resp.Results, kmsg.DescribeUserSCRAMCredentialsResponseResult{ErrorCode: resp.ErrorCode, ErrorMessage: resp.ErrorMessage})
		}
		return resp
	}
	b.catchUp(ctx)
	view, namespace := b.meta.View(), b.namespace(call)
	wanted, repeated := distinct(req.Users, func(u kmsg.DescribeUserSCRAMCredentialsRequestUser) string { return u.Name })
	if len(wanted) == 0 {
		for user := range view.Users(namespace) {
			if len(user.Credentials) > 0 {
				wanted = append(wanted, kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: user.Name})
			}
		}
	}
	for _, u := range wanted {
		result := kmsg.DescribeUserSCRAMCredentialsResponseResult{User: u.Name}
		switch credentials := view.User(namespace, u.Name).GetCredentials(); {
		case repeated[u.Name]:
			result.ErrorCode, result.ErrorMessage = reject(kerr.DuplicateResource, "The request names this user more than once.").fields()
		case len(credentials) == 0:
			result.ErrorCode, result.ErrorMessage = rejectNoCredential().fields()
		default:
			for _, c := range credentials {
				result.CredentialInfos = append(result.CredentialInfos,
					kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo{Mechanism: int8(c.Mechanism), Iterations: c.Iterations})
			}
		}
		resp.Results = append(resp.Results, result)
	}
	return resp
}

func rejectNoCredential() *rejection {
	return reject(kerr.ResourceNotFound, "The user has no such credential.")
}
