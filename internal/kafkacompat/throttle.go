package kafkacompat

import (
	"context"
	"encoding/binary"
	"errors"
	"net/netip"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/pace"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/quota"
)

// strictSince has the version from which a request over controller_mutation_rate is refused, and not held (KIP-599).
var strictSince = map[kmsg.Key]int16{kmsg.CreateTopics: 6, kmsg.CreatePartitions: 3, kmsg.DeleteTopics: 5}

// Arrive holds a new connection to connection_creation_rate, for a protocol.Server.
func (b *Broker) Arrive(ctx context.Context, from netip.Addr) error {
	return b.quotas.Arrive(ctx, from)
}

// rejectLogin has a code of its own for a full namespace, as Java's clients never retry a failed authentication.
func rejectLogin(err error) *rejection {
	if errors.Is(err, quota.ErrNamespaceFull) {
		return reject(kerr.ThrottlingQuotaExceeded, "The login is refused: %v.", err)
	}
	return reject(kerr.SaslAuthenticationFailed, "%v", err)
}

// awaitQuotas holds a request until it is its turn, whether or not the client heeds throttle times.
func (s *session) awaitQuotas(ctx context.Context, head protocol.Head) error {
	key := kmsg.Key(head.Key)
	// A client must be able to connect, and to renew its login, in time.
	s.metered = key != kmsg.ApiVersions && key != kmsg.SASLHandshake && key != kmsg.SASLAuthenticate && s.quotas.Identify(head.ClientID)
	if !s.metered {
		return nil
	}
	since, mutates := strictSince[key]
	s.lenient = mutates && head.Version < since
	s.mutationRefused.Store(false)
	switch err := s.quotas.AwaitRequest(ctx); {
	case err != nil:
		return err
	case key == kmsg.Produce:
		return s.quotas.AwaitProduce(ctx, head.Size)
	case key == kmsg.Fetch, key == kmsg.ShareFetch:
		return s.quotas.AwaitFetch(ctx)
	case s.lenient:
		return s.quotas.AwaitMutations(ctx)
	}
	return nil
}

// throttle charges for a fetch's reply, and puts the throttle time in any reply.
func (s *session) throttle(key int16, reply protocol.Reply) {
	if !s.metered {
		return
	}
	cause := quota.Requests
	switch _, mutates := strictSince[kmsg.Key(key)]; {
	case kmsg.Key(key) == kmsg.Fetch, kmsg.Key(key) == kmsg.ShareFetch:
		size := 0
		for _, segment := range reply.Segments {
			size += len(segment)
		}
		s.quotas.Fetched(size)
		cause = quota.Fetch
	case mutates && (s.lenient || s.mutationRefused.Load()):
		cause = quota.Mutations
	}
	millis := throttleMillis(s.quotas.Terms(), cause)
	if body, ok := reply.Body.(kmsg.SetThrottleResponse); ok {
		body.SetThrottle(millis)
	} else if cause == quota.Fetch {
		// The replies to both fetches come encoded, and start with the throttle time.
		binary.BigEndian.PutUint32(reply.Segments[0], uint32(millis))
	}
}

// throttleMillis rounds down: what is left of the wait is spent before the next request is read.
func throttleMillis(terms *quota.Terms, cause quota.Kind) int32 {
	return int32(terms.Throttle(quota.Requests, cause).Milliseconds())
}

// termsOf returns the quotas of a call, while its handler runs.
func termsOf(call *protocol.Call) *quota.Terms {
	if s, ok := call.Session.(*session); ok {
		return s.quotas.Terms()
	}
	return nil
}

// chargeMutation comes before partitions are created or deleted, and reports whether they may be.
func chargeMutation(call *protocol.Call, partitions int32) bool {
	s, ok := call.Session.(*session)
	if !ok || s.quotas.Terms().Mutate(int(partitions), !s.lenient) {
		return true
	}
	s.mutationRefused.Store(true)
	return false
}

// spreadStepBytes are stored between two pauses. Less would only cost more syncs.
const spreadStepBytes = 256 << 10

// spreader stores the batches of a tenant that is over its rate a few at a time. Others'
// writes would else queue behind all of a large request, and wait for its sync.
type spreader struct {
	began time.Time
	span  time.Duration
	// Of all the request's bytes, so many had been started at the last pause, and have been by now.
	all, paused, started int
}

func newSpreader(terms *quota.Terms, call *protocol.Call, now time.Time) spreader {
	if terms == nil || call.Frame == nil || len(call.Frame.Bytes) <= spreadStepBytes {
		return spreader{}
	}
	return spreader{began: now, span: terms.Spread(len(call.Frame.Bytes)), all: len(call.Frame.Bytes)}
}

// before returns when a batch of that size may be started.
func (s *spreader) before(pr *production, bytes int) {
	if s.span > 0 && s.started-s.paused >= spreadStepBytes {
		pr.askCoordinator()
		s.paused = s.started
		pace.Sleep(pr.ctx, time.Until(s.began.Add(s.span*time.Duration(s.started)/time.Duration(s.all))))
	}
	s.started += bytes
}
