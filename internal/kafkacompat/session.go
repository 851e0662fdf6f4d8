package kafkacompat

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/auth/login"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/quota"
)

var (
	errNotLoggedIn = errors.New("the client must log in with SASL first")
	errExpired     = errors.New("the login has expired")
	errUserGone    = errors.New("the user or its namespace has been deleted")
)

// session is who is behind a connection. Only the goroutine that starts its requests changes it.
type session struct {
	broker   *Broker
	listener string
	address  netip.Addr
	// mechanisms are the listener's. With none, there is no SASL.
	mechanisms []string

	// caller is nil until the login, and never changes after it: a later login must be the same user's.
	caller   *auth.Caller
	identity login.Identity
	// checked is the AccessIndex at which the user was last seen to exist.
	checked uint64
	sasl    saslState

	// quotas comes with caller.
	quotas *quota.Client
	// Of the request under way: whether it has any quota, and is too old to be refused for its mutations.
	metered, lenient bool
	mutationRefused  atomic.Bool
	// readAt is when it was read.
	readAt time.Time
}

// Open starts a connection's session, for a protocol.Server.
func (b *Broker) Open(call *protocol.Call, secured *tls.ConnectionState) (protocol.Session, error) {
	remote, _ := call.Remote.(*net.TCPAddr)
	s := &session{broker: b, listener: call.Listener, address: remote.AddrPort().Addr(), mechanisms: b.mechanisms[call.Listener]}
	id := login.Identity{Principal: auth.Anonymous}
	switch {
	case len(s.mechanisms) > 0:
		b.traffic.Connected()
		return s, nil
	case secured != nil && len(secured.VerifiedChains) > 0:
		var err error
		if id, err = b.logins.Certificate(secured.PeerCertificates[0]); err != nil {
			s.noteFailure(id.Principal, "certificate", err)
			return nil, err
		}
	}
	if err := s.become(id); err != nil {
		s.noteFailure(id.Principal, "", err)
		return nil, err
	}
	b.traffic.Connected()
	return s, nil
}

// become ends a login.
func (s *session) become(id login.Identity) (err error) {
	if s.caller == nil {
		if s.quotas, err = s.broker.quotas.Connect(id.Principal); err != nil {
			return err
		}
		s.caller = auth.NewCaller(id.Principal, s.address, s.listener)
	} else if s.caller.Principal != id.Principal {
		return errors.New("the connection is another user's")
	}
	s.identity, s.checked = id, 0
	return nil
}

func (s *session) noteFailure(claimed auth.Principal, mechanism string, reason error) {
	s.broker.guard.Audit().LoginFailed(auth.NewCaller(claimed, s.address, s.listener), mechanism, reason.Error())
}

// Party is the caller's namespace, where there can be more than one.
func (s *session) Party() string {
	if !s.broker.guard.Enforcing() {
		return ""
	}
	return s.caller.Namespace
}

func (s *session) LoggedIn() bool { return s.caller != nil }

func (s *session) Admit(ctx context.Context, head protocol.Head) error {
	if err := s.checkLogin(head.Key); err != nil {
		return err
	}
	if !s.LoggedIn() {
		s.readAt = time.Now() // Prepare, which marks the others, does not see a login.
	}
	return s.awaitQuotas(ctx, head)
}

// checkLogin lets nothing but a login through until there has been one, so no handler can forget to ask.
func (s *session) checkLogin(key int16) error {
	switch request := kmsg.Key(key); {
	case s.sasl.exchange != nil && request != kmsg.SASLAuthenticate:
		return errNotLoggedIn
	case s.caller == nil && (request == kmsg.ApiVersions || request == kmsg.SASLHandshake || request == kmsg.SASLAuthenticate):
		return nil
	case s.caller == nil:
		s.noteFailure(auth.Principal{}, "", errNotLoggedIn)
		return errNotLoggedIn
	case request == kmsg.SASLHandshake, s.sasl.exchange != nil: // A login that has expired may be renewed.
	case !s.identity.Expires.IsZero() && time.Now().After(s.identity.Expires):
		return errExpired
	}
	if view := s.broker.meta.View(); view.AccessIndex() != s.checked {
		if !s.identity.Exists(view) {
			return errUserGone
		}
		s.checked = view.AccessIndex()
	}
	return nil
}

func (s *session) Close() {
	s.broker.traffic.Disconnected()
	if s.quotas != nil {
		s.quotas.Close()
	}
}

var anonymous = auth.NewCaller(auth.Anonymous, netip.Addr{}, "")

// callerOf returns who makes a call. One that came by no session is anonymous.
func callerOf(call *protocol.Call) *auth.Caller {
	if s, ok := call.Session.(*session); ok {
		return s.caller
	}
	return anonymous
}
