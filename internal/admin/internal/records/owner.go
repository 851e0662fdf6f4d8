package records

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"connectrpc.com/connect"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

const (
	// These versions name topics, and know storage errors and every codec.
	produceVersion, fetchVersion, listOffsetsVersion = 9, 12, 7

	viewPatience   = 2 * time.Second
	produceTimeout = 15 * time.Second
)

// owner answers for the partitions that this node owns.
type owner struct {
	meta   *raftmeta.Store
	kafka  Kafka
	memory memory
}

// catchUp waits for metadata as new as the sender's, or a new topic or ACL would be unknown here.
func (o *owner) catchUp(ctx context.Context, errand *adminpb.Errand) error {
	if o.kafka == nil {
		return fail(connect.CodeAborted, "the partition's owner is no longer a broker: %s", seeStatus)
	}
	ctx, cancel := context.WithTimeout(ctx, viewPatience)
	defer cancel()
	for changed := o.meta.Changed(); o.meta.View().Index() < errand.GetViewIndex(); changed = o.meta.Changed() {
		select {
		case <-changed:
		case <-ctx.Done():
			return fail(connect.CodeAborted, "the metadata at the partition's owner is behind: %s", seeStatus)
		}
	}
	return nil
}

func (o *owner) request(ctx context.Context, errand *adminpb.Errand, req kmsg.Request, take func(kmsg.Response)) error {
	if err := o.kafka(ctx, callerOf(errand), req, take); err != nil {
		return fail(connect.CodeResourceExhausted, "%w: try again later", err)
	}
	return nil
}

func (o *owner) Write(ctx context.Context, call *connect.Request[adminpb.OwnerWriteRequest]) (*connect.Response[adminpb.OwnerWriteResponse], error) {
	errand := call.Msg.Errand
	if err := o.catchUp(ctx, errand); err != nil {
		return nil, err
	}
	topic := kmsg.ProduceRequestTopic{Topic: errand.GetTopic()}
	for _, p := range call.Msg.Partitions {
		topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: p.Index, Records: p.Batch})
	}
	req := &kmsg.ProduceRequest{Version: produceVersion, Acks: -1, TimeoutMillis: int32(produceTimeout.Milliseconds()), Topics: []kmsg.ProduceRequestTopic{topic}}
	reply := &adminpb.OwnerWriteResponse{}
	err := o.request(ctx, errand, req, func(resp kmsg.Response) {
		for _, p := range resp.(*kmsg.ProduceResponse).Topics[0].Partitions {
			reply.Partitions = append(reply.Partitions, outcomeOf(&p))
		}
	})
	if err != nil {
		return nil, err
	}
	return connect.NewResponse(reply), nil
}

func outcomeOf(p *kmsg.ProduceResponseTopicPartition) *adminpb.OwnerWriteResponse_Partition {
	out := &adminpb.OwnerWriteResponse_Partition{Offset: p.BaseOffset}
	if p.ErrorCode == 0 {
		return out
	}
	reason := p.ErrorMessage
	if len(p.ErrorRecords) > 0 {
		out.Culprit, reason = p.ErrorRecords[0].RelativeOffset, p.ErrorRecords[0].ErrorMessage
	}
	out.Failure, out.Passing = explain(p.ErrorCode)
	reason = cmp.Or(reason, &out.Failure)
	// The record's place in its batch means nothing to the caller.
	text := strings.TrimPrefix(strings.TrimPrefix(*reason, fmt.Sprintf("record %d: ", out.Culprit)), "invalid record batch: ")
	switch text = strings.ToValidUTF8(text, "\uFFFD"); kerr.TypedErrorForCode(p.ErrorCode) {
	case kerr.NotLeaderForPartition, kerr.UnknownTopicOrPartition, kerr.TopicAuthorizationFailed:
	case kerr.RequestTimedOut, kerr.UnknownServerError:
		out.Failure, out.Passing, out.Unconfirmed = text+": "+seeStatus, false, true
	case kerr.KafkaStorageError:
		out.Failure = text + ": " + seeStatus
	case kerr.MessageTooLarge:
		out.Failure = text + ": see the topic's max.message.bytes"
	case kerr.InvalidTopicException:
		out.Failure = "only the brokers may write to this topic"
	default:
		out.Failure = text
	}
	return out
}

// explain puts one of Kafka's codes into words, and says whether it may pass.
func explain(code int16) (failure string, passing bool) {
	switch err := kerr.TypedErrorForCode(code); err {
	case kerr.NotLeaderForPartition, kerr.UnknownTopicOrPartition:
		return "the partition is on its way to another broker: try again, or " + seeStatus, true
	case kerr.KafkaStorageError, kerr.RequestTimedOut:
		return "the partition's storage is unavailable: " + seeStatus, true
	case kerr.TopicAuthorizationFailed:
		return "the permission has just been taken away: see quire acl list", false
	default:
		return "the partition's owner says " + err.Message + ": see its log", false
	}
}

// isOverQuota holds for a refusal that asking again at once would only prolong.
func isOverQuota(err error) bool { return connect.CodeOf(err) == connect.CodeResourceExhausted }

// whyUnanswered puts the failure of a call to an owner into words.
func whyUnanswered(node *metapb.Node, err error) (failure string, refused bool) {
	if known, ok := errors.AsType[*connect.Error](err); ok && (isOverQuota(err) || known.Code() == connect.CodeAborted) {
		return known.Message(), true
	}
	// The cause has the node's cluster address in it, which is no tenant's to know.
	return fmt.Sprintf("the partition's owner, node %d, did not answer (%s): %s", node.Id, connect.CodeOf(err), seeStatus), false
}
