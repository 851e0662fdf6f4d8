package groupcoord

import (
	"errors"

	"github.com/quiremq/quire/internal/groupcoord/internal/machine"
	"github.com/quiremq/quire/internal/shard"
)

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
