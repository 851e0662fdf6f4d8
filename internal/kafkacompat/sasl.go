package kafkacompat

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/auth/login"
	"github.com/quiremq/quire/internal/pace"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/quota"
)

const (
	// leastReauthInterval keeps a client that is logged in from spending the cores on hashing.
	leastReauthInterval = time.Second
	// longestLifetime is the most that a client is told. Clients add it to a clock in nanoseconds, which could overflow.
	longestLifetime = 365 * 24 * time.Hour
)

// saslState is how far a connection's SASL has come.
type saslState struct {
	mechanism string
	// exchange is set from a handshake until its login ends. With bare, its tokens have no header.
	exchange *login.Exchange
	bare     bool
	// refused is set once the login has failed and been audited. The client may have a token yet to send.
	refused error
	// renewed is when the last login but the first began.
	renewed time.Time
}

// saslHandshake serves versions 0-1. After version 0 the tokens travel bare. On a connection
// that is logged in, it begins a re-authentication (KIP-368).
func (b *Broker) saslHandshake(_ context.Context, call *protocol.Call, req *kmsg.SASLHandshakeRequest) protocol.Reply {
	resp := kmsg.NewPtrSASLHandshakeResponse()
	s, ok := call.Session.(*session)
	if !ok || len(s.mechanisms) == 0 || time.Since(s.sasl.renewed) < leastReauthInterval {
		resp.ErrorCode = kerr.IllegalSaslState.Code
		return protocol.Reply{Body: resp}
	}
	if resp.SupportedMechanisms = s.mechanisms; !slices.Contains(s.mechanisms, req.Mechanism) {
		s.noteFailure(auth.Principal{}, req.Mechanism, errors.New("the listener does not take the mechanism"))
		resp.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		return protocol.Reply{Body: resp, Hangup: true}
	}
	if s.LoggedIn() {
		if s.sasl.renewed = time.Now(); req.Mechanism != s.sasl.mechanism {
			s.sasl.refused = errors.New("the connection logged in by another mechanism")
			s.noteFailure(s.identity.Principal, req.Mechanism, s.sasl.refused)
		}
	}
	s.sasl.mechanism, s.sasl.exchange, s.sasl.bare = req.Mechanism, b.logins.Begin(req.Mechanism), req.Version == 0
	return protocol.Reply{Body: resp}
}

// saslAuthenticate serves versions 0-2. Version 1 tells how long the login lasts.
func (b *Broker) saslAuthenticate(ctx context.Context, call *protocol.Call, req *kmsg.SASLAuthenticateRequest) protocol.Reply {
	resp := kmsg.NewPtrSASLAuthenticateResponse()
	s, ok := call.Session.(*session)
	if !ok || s.sasl.exchange == nil {
		resp.ErrorCode, resp.ErrorMessage = reject(kerr.IllegalSaslState, "No SASL handshake has come before this request.").fields()
		return protocol.Reply{Body: resp, Hangup: ok && !s.LoggedIn()}
	}
	var err error
	if resp.SASLAuthBytes, err = s.Token(ctx, req.SASLAuthBytes); err != nil {
		resp.ErrorCode, resp.ErrorMessage = rejectLogin(err).fields()
		return protocol.Reply{Body: resp, Hangup: true}
	}
	resp.ErrorMessage = new("") // As Kafka sends it.
	if expires := s.identity.Expires; s.sasl.exchange == nil && !expires.IsZero() {
		resp.SessionLifetimeMillis = max(min(time.Until(expires), longestLifetime).Milliseconds(), 1)
	}
	return protocol.Reply{Body: resp}
}

func (s *session) WantsToken() bool { return s.sasl.exchange != nil && s.sasl.bare }

// Token takes the next step of a login. Its error is the same whatever was wrong. The
// exchange then stays, so that nothing else is admitted while the connection closes.
func (s *session) Token(ctx context.Context, token []byte) ([]byte, error) {
	exchange, err := s.sasl.exchange, s.sasl.refused
	var reply []byte
	if err == nil {
		reply, err = exchange.Step(ctx, token)
	}
	if err == nil && exchange.Proved != nil {
		if err = s.become(s.bounded(*exchange.Proved)); err == nil {
			s.sasl.exchange = nil
		}
	}
	if err == nil {
		return reply, nil
	}
	if s.sasl.refused == nil {
		s.noteFailure(exchange.Claimed, s.sasl.mechanism, err)
	}
	if s.sasl.refused = err; len(reply) > 0 && exchange.Proved == nil {
		return reply, nil
	}
	if pace.Sleep(ctx, login.FailureDelay); errors.Is(err, quota.ErrNamespaceFull) {
		return nil, err // The client has proved who it is, and may know.
	}
	return nil, fmt.Errorf("Authentication failed: invalid credentials with SASL mechanism %s", s.sasl.mechanism) //nolint:staticcheck // Clients show it as it is.
}

// bounded ends a login no later than connections.max.reauth.ms allows.
func (s *session) bounded(id login.Identity) login.Identity {
	if most := s.broker.settings.Values().ConnectionsMaxReauth; most > 0 && (id.Expires.IsZero() || time.Until(id.Expires) > most) {
		id.Expires = time.Now().Add(most)
	}
	return id
}

// rejectLogin has a code of its own for a full namespace, as Java's clients never retry a failed authentication.
func rejectLogin(err error) *rejection {
	if errors.Is(err, quota.ErrNamespaceFull) {
		return reject(kerr.ThrottlingQuotaExceeded, "The login is refused: %v.", err)
	}
	return reject(kerr.SaslAuthenticationFailed, "%v", err)
}
