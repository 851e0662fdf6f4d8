package kafkacompat

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/quiremq/quire/internal/groupcoord"
	"github.com/quiremq/quire/internal/share"
	"github.com/quiremq/quire/internal/subscription"
)

var shareCodes = append(codeTable{
	{share.ErrMalformed, kerr.InvalidRequest},
	{share.ErrNotHeld, kerr.InvalidRecordState},
	{share.ErrUnknownTopic, kerr.UnknownTopicID},
	{share.ErrTopicDeleted, kerr.UnknownTopicOrPartition},
	{share.ErrNoSession, kerr.ShareSessionNotFound},
	{share.ErrSessionEpoch, kerr.InvalidShareSessionEpoch},
	{share.ErrTooManySessions, kerr.ShareSessionLimitReached},
	{share.ErrUnconfirmed, kerr.RequestTimedOut},
	{groupcoord.ErrGroupNotFound, kerr.UnknownTopicOrPartition},
	{groupcoord.ErrOtherProtocol, kerr.UnknownTopicOrPartition},
	{groupcoord.ErrNotSubscribed, kerr.UnknownTopicOrPartition},
}, partitionCodes...)

// shareError is the code and message for a request, or for its acknowledgements in one partition.
func shareError(err error) (int16, *string) {
	if err == nil {
		return 0, nil
	}
	return shareCodes.codeOf(err, kerr.UnknownServerError), new(clip(err.Error()))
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
