package subscription

import (
	"context"
	"errors"

	"connectrpc.com/connect"

	"github.com/quiremq/quire/internal/groupcoord"
)

const refusalHeader = "Quire-Refusal"

// ErrUnfit says that a topic will never take a batch as it is.
var ErrUnfit = errors.New("the topic refuses the batch")

// refusals are the errors that callers tell apart, by their names between nodes. Any other may pass.
var refusals = map[string]error{
	"invalid-group":  groupcoord.ErrInvalidGroupID,
	"no-group":       groupcoord.ErrGroupNotFound,
	"other-protocol": groupcoord.ErrOtherProtocol,
	"not-empty":      groupcoord.ErrGroupNotEmpty,
	"subscribed":     groupcoord.ErrSubscribed,
	"not-subscribed": groupcoord.ErrNotSubscribed,
	"exists":         groupcoord.ErrExists,
	"unclaimed":      groupcoord.ErrUnclaimed,
	"no-room":        groupcoord.ErrNoRoom,
	"unfit":          ErrUnfit,
}

// IsRefusal reports whether asking again would be of no use.
func IsRefusal(err error) bool { return nameOf(err) != "" }

func nameOf(err error) string {
	for name, refusal := range refusals {
		if errors.Is(err, refusal) {
			return name
		}
	}
	return ""
}

var nameRefusals = connect.UnaryInterceptorFunc(func(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, req connect.AnyRequest) (connect.AnyResponse, error) {
		resp, err := next(ctx, req)
		if err == nil {
			return resp, nil
		}
		named := connect.NewError(connect.CodeUnavailable, err)
		named.Meta().Set(refusalHeader, nameOf(err))
		return nil, named
	}
})

var recogniseRefusals = connect.UnaryInterceptorFunc(func(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, req connect.AnyRequest) (connect.AnyResponse, error) {
		resp, err := next(ctx, req)
		if named, ok := errors.AsType[*connect.Error](err); ok {
			if refusal := refusals[named.Meta().Get(refusalHeader)]; refusal != nil {
				return nil, remoteError{refusal, named.Message()}
			}
		}
		return resp, err
	}
})

type remoteError struct {
	refusal error
	message string
}

func (e remoteError) Error() string { return e.message }
func (e remoteError) Unwrap() error { return e.refusal }
