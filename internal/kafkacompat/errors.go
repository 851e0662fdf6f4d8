package kafkacompat

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/partition"
	"github.com/quiremq/quire/internal/protocol/batch"
	"github.com/quiremq/quire/internal/schema"
)

// codeTable maps the core's errors to Kafka's. The first match wins.
type codeTable []struct {
	cause error
	kafka *kerr.Error
}

// codeOf returns 0 for nil, and the error's own code if it wraps a *kerr.Error.
func (t codeTable) codeOf(err error, unlisted *kerr.Error) int16 {
	if err == nil {
		return 0
	}
	if known, ok := errors.AsType[*kerr.Error](err); ok {
		return known.Code
	}
	for _, row := range t {
		if errors.Is(err, row.cause) {
			return row.kafka.Code
		}
	}
	return unlisted.Code
}

var partitionCodes = codeTable{
	// Clients take the other passing errors to mean "not written".
	{ledger.ErrOutcomeUnknown, kerr.RequestTimedOut},
	{ledger.ErrNotOwner, kerr.NotLeaderForPartition},
	{ledger.ErrNoSpace, kerr.KafkaStorageError},
	{ledger.ErrBusy, kerr.KafkaStorageError},
	{ledger.ErrUnavailable, kerr.KafkaStorageError},
	{ledger.ErrTooLarge, kerr.MessageTooLarge},
	{ledger.ErrOutOfRange, kerr.OffsetOutOfRange},
	{partition.ErrUnknownPartition, kerr.UnknownTopicOrPartition},
	{partition.ErrFencedEpoch, kerr.FencedLeaderEpoch},
	{partition.ErrUnknownEpoch, kerr.UnknownLeaderEpoch},
	{partition.ErrOutOfOrder, kerr.OutOfOrderSequenceNumber},
	{partition.ErrStaleProducer, kerr.InvalidProducerEpoch},
	{partition.ErrNoTransaction, kerr.InvalidTxnState},
	{partition.ErrCompactOnly, kerr.PolicyViolation},
	{partition.ErrOverQuota, kerr.PolicyViolation},
	{partition.ErrNamespaceFull, kerr.PolicyViolation},
	{partition.ErrStaleMarker, kerr.TransactionCoordinatorFenced},
	{schema.ErrSlow, kerr.KafkaStorageError},
	{batch.ErrNewerFormat, kerr.KafkaStorageError},
	{batch.ErrCorrupt, kerr.CorruptMessage},
	{batch.ErrInvalid, kerr.InvalidRecord},
	{batch.ErrTooLarge, kerr.MessageTooLarge},
	{batch.ErrTimestamp, kerr.InvalidTimestamp},
	{batch.ErrCodec, kerr.UnsupportedCompressionType},
}

// codeFor returns Kafka's code for an error of a partition.
func codeFor(err error) int16 { return partitionCodes.codeOf(err, kerr.UnknownServerError) }

// partitionCodeFor is codeFor for a client that may be too old to know that a storage error passes.
func partitionCodeFor(err error, knowsStorageError bool) int16 {
	code := codeFor(err)
	if code == kerr.KafkaStorageError.Code && !knowsStorageError {
		return kerr.NotLeaderForPartition.Code
	}
	return code
}
