package machine

import (
	"errors"
	"fmt"
)

// The refusals that a step can give.
var (
	ErrInvalidGroupID        = errors.New("the group id is empty or too long")
	ErrNameTooLong           = errors.New("an instance id or protocol name is too long")
	ErrInvalidSessionTimeout = errors.New("the session timeout is outside group.min.session.timeout.ms and group.max.session.timeout.ms")
	ErrInconsistentProtocol  = errors.New("the member has no protocol in common with the group")
	ErrMemberIDRequired      = errors.New("the member must join again with the id it was given")
	ErrUnknownMember         = errors.New("the group has no such member")
	ErrFencedInstance        = errors.New("another member has taken over this instance id")
	ErrStaleGeneration       = errors.New("the generation is not the group's current one")
	ErrRebalancing           = errors.New("the group is rebalancing")
	ErrGroupFull             = errors.New("the group has as many members as it may")
	ErrGroupNotFound         = errors.New("the group does not exist")
	ErrGroupNotEmpty         = errors.New("the group still has members")
	ErrMetadataTooLarge      = errors.New("the cursor's metadata is longer than offset.metadata.max.bytes")
	ErrSubscribed            = errors.New("a member of the group subscribes to the topic")
	ErrTransactionEnded      = errors.New("the transaction ended before its cursors were stored")
)

// The refusals that come with subscriptions and their types.
var (
	ErrWrongType     = errors.New("the subscription's type does not fit the client's protocol")
	ErrNotSubscribed = errors.New("the group has no subscription to the topic")
	ErrExists        = errors.New("the group already has a subscription to the topic")
	ErrUnclaimed     = errors.New("the cursor has been moved, or is another broker's to change")

	errShareGroup    = fmt.Errorf("%w: it is a share group", ErrOtherProtocol)
	errNotShareGroup = fmt.Errorf("%w: it is not a share group", ErrOtherProtocol)
	errExclusive     = fmt.Errorf("%w: its subscription is exclusive", ErrGroupFull)
)

// The refusals that come with the consumer protocol.
var (
	ErrOtherProtocol      = errors.New("the group uses another protocol")
	ErrInvalidHeartbeat   = errors.New("the heartbeat is invalid")
	ErrUnknownAssignor    = errors.New("the assignor is not among group.consumer.assignors")
	ErrInvalidPattern     = errors.New("the subscription's regular expression is invalid")
	ErrUnreleasedInstance = errors.New("the instance id is in use")
	ErrFencedEpoch        = errors.New("the member must give up its partitions and join again, as its epoch is wrong")
	ErrStaleEpoch         = errors.New("the member's epoch is not its current one")
	ErrClassicOnly        = errors.New("the request is too old for a member of the consumer protocol")
)
