package kafkacompat

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/quiremq/quire/internal/raftmeta"
)

// maxRejectionBytes clips an error message, which may quote what a client sent.
const maxRejectionBytes = 1024

// rejection is the answer for one item of an admin request that was not carried out.
type rejection struct {
	code    int16
	message string
}

func reject(kind *kerr.Error, format string, args ...any) *rejection {
	return &rejection{kind.Code, clip(fmt.Sprintf(format, args...))}
}

func clip(message string) string {
	if len(message) > maxRejectionBytes {
		return strings.ToValidUTF8(message[:maxRejectionBytes], "") + "..."
	}
	return message
}

// fields returns the error code and message of a reply. A nil rejection is success.
func (r *rejection) fields() (int16, *string) {
	if r == nil {
		return 0, nil
	}
	return r.code, &r.message
}

func (r *rejection) errorCode() int16 {
	code, _ := r.fields()
	return code
}

// proposalRejection explains why a change to a topic failed, or is nil if it did not.
func proposalRejection(err error) *rejection {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, raftmeta.ErrNotFound):
		return rejectMissing()
	case errors.Is(err, raftmeta.ErrInvalid):
		return reject(kerr.PolicyViolation, "The change is refused: %v.", err)
	case errors.Is(err, raftmeta.ErrDiskFull):
		return reject(kerr.KafkaStorageError, "The disk that holds the metadata is full.")
	default:
		return reject(kerr.RequestTimedOut, "The change was not confirmed, and may yet take effect: %v.", err)
	}
}

// expired rejects an item whose request ran out of time before its turn.
func expired(ctx context.Context) *rejection {
	if ctx.Err() == nil {
		return nil
	}
	return reject(kerr.RequestTimedOut, "The request's time-out passed before the change was tried.")
}

func rejectMissing() *rejection {
	return reject(kerr.UnknownTopicOrPartition, "The topic does not exist.")
}

func rejectMissingPartition() *rejection {
	return reject(kerr.UnknownTopicOrPartition, "The topic or the partition does not exist.")
}

func rejectRepeat() *rejection {
	return reject(kerr.InvalidRequest, "The request names this topic more than once.")
}
