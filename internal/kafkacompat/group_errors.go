package kafkacompat

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/quiremq/quire/internal/groupcoord"
)

var groupCodes = codeTable{
	{groupcoord.ErrRebalancing, kerr.RebalanceInProgress},
	{groupcoord.ErrUnknownMember, kerr.UnknownMemberID},
	{groupcoord.ErrStaleGeneration, kerr.IllegalGeneration},
	{groupcoord.ErrFencedInstance, kerr.FencedInstanceID},
	{groupcoord.ErrMemberIDRequired, kerr.MemberIDRequired},
	{groupcoord.ErrInconsistentProtocol, kerr.InconsistentGroupProtocol},
	{groupcoord.ErrInvalidSessionTimeout, kerr.InvalidSessionTimeout},
	{groupcoord.ErrInvalidGroupID, kerr.InvalidGroupID},
	{groupcoord.ErrNameTooLong, kerr.InvalidRequest},
	{groupcoord.ErrGroupFull, kerr.GroupMaxSizeReached},
	{groupcoord.ErrNoRoom, kerr.GroupMaxSizeReached},
	{groupcoord.ErrGroupNotFound, kerr.GroupIDNotFound},
	{groupcoord.ErrGroupNotEmpty, kerr.NonEmptyGroup},
	{groupcoord.ErrMetadataTooLarge, kerr.OffsetMetadataTooLarge},
	{groupcoord.ErrSubscribed, kerr.GroupSubscribedToTopic},
	{groupcoord.ErrOtherProtocol, kerr.GroupIDNotFound},
	{groupcoord.ErrWrongType, kerr.InconsistentGroupProtocol},
	{groupcoord.ErrInvalidHeartbeat, kerr.InvalidRequest},
	{groupcoord.ErrUnknownAssignor, kerr.UnsupportedAssignor},
	{groupcoord.ErrInvalidPattern, kerr.InvalidRegularExpression},
	{groupcoord.ErrUnreleasedInstance, kerr.UnreleasedInstanceID},
	{groupcoord.ErrFencedEpoch, kerr.FencedMemberEpoch},
	{groupcoord.ErrStaleEpoch, kerr.StaleMemberEpoch},
	{groupcoord.ErrClassicOnly, kerr.UnsupportedVersion},
	{groupcoord.ErrTransactionEnded, kerr.InvalidTxnState},
	// Kafka has no code for an assignment that is too large; a commit has its own.
	{groupcoord.ErrTooLarge, kerr.UnknownServerError},
	{groupcoord.ErrNotCoordinator, kerr.NotCoordinator},
	{groupcoord.ErrLoading, kerr.CoordinatorLoadInProgress},
}

// groupCode maps an error of the group coordinator to Kafka's code. What is not
// listed passes by itself, as when the server stops, and gets a code on which
// every client finds its coordinator again and retries.
func groupCode(err error) int16 { return groupCodes.codeOf(err, kerr.CoordinatorNotAvailable) }

// groupError is the code and message for a whole request to a coordinator.
func groupError(err error) (int16, *string) {
	if err == nil {
		return 0, nil
	}
	return groupCode(err), new(clip(err.Error()))
}
