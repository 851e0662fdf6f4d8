package groupcoord

import (
	"errors"

	"github.com/quiremq/quire/internal/groupcoord/internal/machine"
	"github.com/quiremq/quire/internal/shard"
)

// Groups and their subscriptions.
type (
	// GroupID names a group within a namespace.
	GroupID = machine.GroupID
	// Subscription is a group's cursors and active consumers in one topic.
	Subscription = machine.Subscription
	// Partition names a partition by its topic's id.
	Partition = machine.Partition
	// Cursor is an offset, with its leader epoch and the client's metadata.
	Cursor = machine.Cursor
	// PartitionCursor is one cursor of a Commit.
	PartitionCursor = machine.PartitionCursor
	// Commit asks to move cursors.
	Commit = machine.Commit
	// Summary is a group's name, type, state and protocol type.
	Summary = machine.Summary
	// Description is a classic group's Summary with the members.
	Description = machine.Description
)

// The classic protocol, in which the members' leader computes the assignment.
type (
	// Identity is a member's id and, if it is static, its instance id.
	Identity = machine.Identity
	// Client is the program behind a member.
	Client = machine.Client
	// Protocol is a way of assigning that a member supports.
	Protocol = machine.Protocol
	// Join asks for a place in the next generation.
	Join = machine.Join
	// Joined answers a Join.
	Joined = machine.Joined
	// Sync asks for an assignment, and the leader's brings them all.
	Sync = machine.Sync
	// Synced answers a Sync.
	Synced = machine.Synced
	// Heartbeat says that a member is alive.
	Heartbeat = machine.Heartbeat
	// Leave asks to remove members.
	Leave = machine.Leave
	// Leaver is one member of a Leave.
	Leaver = machine.Leaver
)

// The consumer protocol, in which the coordinator computes the assignment.
type (
	// ConsumerHeartbeat is all that a member sends.
	ConsumerHeartbeat = machine.ConsumerHeartbeat
	// Subscriber is whose rights a member's pattern is matched under.
	Subscriber = machine.Subscriber
	// Standing answers a ConsumerHeartbeat.
	Standing = machine.Standing
	// ConsumerDescription is a consumer group's Summary with its epochs and members.
	ConsumerDescription = machine.ConsumerDescription
	// ConsumerMemberDescription is one member of a ConsumerDescription.
	ConsumerMemberDescription = machine.ConsumerMemberDescription
)

// NoCursor returns what a partition without a commit reads as.
func NoCursor() Cursor { return machine.NoCursor() }

// Errors that pass: find the coordinator again, and retry.
var (
	// ErrNotCoordinator leaves the outcome of a request unknown.
	ErrNotCoordinator = shard.ErrNotCoordinator
	ErrLoading        = shard.ErrLoading
	ErrUnavailable    = shard.ErrUnavailable
)

// Refusals of a request as it stands.
var (
	ErrTooLarge              = errors.New("the commit or assignment is too large to store")
	ErrInvalidGroupID        = machine.ErrInvalidGroupID
	ErrNameTooLong           = machine.ErrNameTooLong
	ErrInvalidSessionTimeout = machine.ErrInvalidSessionTimeout
	ErrInconsistentProtocol  = machine.ErrInconsistentProtocol
	ErrMemberIDRequired      = machine.ErrMemberIDRequired
	ErrUnknownMember         = machine.ErrUnknownMember
	ErrFencedInstance        = machine.ErrFencedInstance
	ErrStaleGeneration       = machine.ErrStaleGeneration
	ErrRebalancing           = machine.ErrRebalancing
	ErrGroupFull             = machine.ErrGroupFull
	ErrNoRoom                = machine.ErrNoRoom
	ErrGroupNotFound         = machine.ErrGroupNotFound
	ErrGroupNotEmpty         = machine.ErrGroupNotEmpty
	ErrMetadataTooLarge      = machine.ErrMetadataTooLarge
	ErrSubscribed            = machine.ErrSubscribed
	ErrOtherProtocol         = machine.ErrOtherProtocol
	ErrInvalidHeartbeat      = machine.ErrInvalidHeartbeat
	ErrUnknownAssignor       = machine.ErrUnknownAssignor
	ErrInvalidPattern        = machine.ErrInvalidPattern
	ErrUnreleasedInstance    = machine.ErrUnreleasedInstance
	ErrFencedEpoch           = machine.ErrFencedEpoch
	ErrStaleEpoch            = machine.ErrStaleEpoch
	ErrClassicOnly           = machine.ErrClassicOnly
	ErrTransactionEnded      = machine.ErrTransactionEnded
	ErrWrongType             = machine.ErrWrongType
	ErrNotSubscribed         = machine.ErrNotSubscribed
	ErrExists                = machine.ErrExists
	ErrUnclaimed             = machine.ErrUnclaimed
)
