package kafkacompat

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/quiremq/quire/internal/txn"
)

var transactionCodes = codeTable{
	{txn.ErrConcurrent, kerr.ConcurrentTransactions},
	{txn.ErrFenced, kerr.ProducerFenced},
	{txn.ErrUnknownProducer, kerr.InvalidProducerIDMapping},
	{txn.ErrWrongState, kerr.InvalidTxnState},
	{txn.ErrInvalidTimeout, kerr.InvalidTransactionTimeout},
	{txn.ErrInvalid, kerr.InvalidRequest},
	{txn.ErrTooManyIDs, kerr.PolicyViolation},
	{txn.ErrNotCoordinator, kerr.NotCoordinator},
	{txn.ErrLoading, kerr.CoordinatorLoadInProgress},
}

// transactionCode maps an error of the transaction coordinator to Kafka's code,
// for a client that may be older than PRODUCER_FENCED. What is not listed passes by itself.
func transactionCode(err error, knowsFenced bool) int16 {
	if errors.Is(err, txn.ErrFenced) && !knowsFenced {
		return kerr.InvalidProducerEpoch.Code
	}
	return transactionCodes.codeOf(err, kerr.CoordinatorNotAvailable)
}

// enlistRefusal explains to a writer why the coordinator did not vouch for it, or
// is nil if it did. Trouble that passes gets the code given, which its clients retry.
func enlistRefusal(err error, missing, knowsAbortable bool, passing *kerr.Error) error {
	code := passing
	switch {
	case err == nil && !missing:
		return nil
	case err == nil:
		if code, err = kerr.InvalidTxnState, errors.New("it was not added to the transaction"); knowsAbortable {
			code = kerr.TransactionAbortable
		}
	case errors.Is(err, txn.ErrFenced):
		code = kerr.InvalidProducerEpoch
	case errors.Is(err, txn.ErrUnknownProducer):
		code = kerr.InvalidProducerIDMapping
	case errors.Is(err, txn.ErrInvalid):
		code = kerr.InvalidRequest
	}
	// The cause is only quoted, or it would be mapped as if it were the writer's own coordinator's.
	return fmt.Errorf("%w (%s)", code, err.Error())
}
