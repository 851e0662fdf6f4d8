package kafkacompat

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/groupcoord"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/share"
	"github.com/quiremq/quire/internal/subscription"
)

// maxShareMemberIDBytes is Kafka's limit for a session, which takes a UUID in any spelling.
const maxShareMemberIDBytes = 36

var shareCodes = []struct {
	err  error
	code *kerr.Error
}{
	{share.ErrMalformed, kerr.InvalidRequest},
	{share.ErrNotHeld, kerr.InvalidRecordState},
	{share.ErrUnknownTopic, kerr.UnknownTopicID},
	{share.ErrTopicDeleted, kerr.UnknownTopicOrPartition},
	{share.ErrNoSession, kerr.ShareSessionNotFound},
	{share.ErrSessionEpoch, kerr.InvalidShareSessionEpoch},
	{share.ErrTooManySessions, kerr.ShareSessionLimitReached},
	{share.ErrUnconfirmed, kerr.RequestTimedOut},
}

// shareError is the code and message for a request, or for its acknowledgements in one partition.
func shareError(err error) (int16, *string) {
	if err == nil {
		return 0, nil
	}
	message := new(clip(err.Error()))
	for _, c := range shareCodes {
		if errors.Is(err, c.err) {
			return c.code.Code, message
		}
	}
	if errors.Is(err, groupcoord.ErrGroupNotFound) || errors.Is(err, groupcoord.ErrOtherProtocol) || errors.Is(err, groupcoord.ErrNotSubscribed) {
		return kerr.UnknownTopicOrPartition.Code, message
	}
	return codeFor(err), message
}

// shareFetchError keeps to the codes that the Java client expects of a partition: it fails on any other.
func shareFetchError(err error) (int16, *string) {
	code, message := shareError(err)
	switch {
	case subscription.IsRefusal(err):
		code = kerr.UnknownServerError.Code
	case code == kerr.RequestTimedOut.Code:
		code = kerr.KafkaStorageError.Code
	}
	return code, message
}

func (b *Broker) shareMember(call *protocol.Call, group, member *string) (share.Member, error) {
	switch {
	case group == nil || len(*group) > maxStringBytes:
		return share.Member{}, fmt.Errorf("%w: it has no valid group id", kerr.InvalidRequest)
	case b.authorize(call, auth.Read, auth.Group(*group)) != nil:
		return share.Member{}, kerr.GroupAuthorizationFailed
	case member == nil || *member == "" || len(*member) > maxShareMemberIDBytes:
		return share.Member{}, fmt.Errorf("%w: it has no valid member id", kerr.InvalidRequest)
	}
	return share.Member{Group: b.groupID(call, *group), ID: *member}, nil
}

// shareAccess is asked at each use of a topic, as a session outlasts the request that added it.
func (b *Broker) shareAccess(call *protocol.Call) func(metapb.TopicID) error {
	return func(id metapb.TopicID) error {
		if ref := b.topicNamedOrWithID(call, auth.Read, true, "", id); ref.denied() {
			return ref.err
		}
		return nil
	}
}

const maxStringBytes = 1<<15 - 1

// groupError is the code and message for a whole request to a coordinator.
func groupError(err error) (int16, *string) {
	if err == nil {
		return 0, nil
	}
	return groupCode(err), new(err.Error())
}
