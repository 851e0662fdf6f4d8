package kafkacompat

import (
	"context"
	"encoding/binary"
	"net/netip"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/quota"
)

// strictSince has the version from which a request over controller_mutation_rate is refused, and not held (KIP-599).
var strictSince = map[kmsg.Key]int16{kmsg.CreateTopics: 6, kmsg.CreatePartitions: 3, kmsg.DeleteTopics: 5}

// Arrive holds a new connection to connection_creation_rate, for a protocol.Server.
func (b *Broker) Arrive(ctx context.Context, from netip.Addr) error {
	return b.quotas.Arrive(ctx, from)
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
