// Package login finds out who a client is: by a password, a token or a certificate.
//
// Invariants:
//   - No password is kept, nor anything that could be used in its place.
//   - No error quotes a password, a proof or a token.
//   - A client is not told whether its user exists. The reason for a refusal is for the audit log.
//
// Start with sasl.go. Passwords are checked in password.go and scram.go, and tokens in issuer.go;
// rules.go turns a token or a certificate into a user.
package login

import (
	"crypto/rand"
	"errors"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// FailureDelay is how long the answer to a failed login should wait, to slow guessing.
const FailureDelay = 100 * time.Millisecond

var (
	errMalformed     = errors.New("the message is malformed")
	errWrongPassword = errors.New("the user or the password is wrong")
	errImpersonation = errors.New("it asks to act as another user")
)

// Identity is who a client has proved to be.
type Identity struct {
	auth.Principal
	// Expires is when the proof ends, or zero for never.
	Expires time.Time
	// ByPassword says that the user has a record, and ceases to be without it.
	ByPassword bool
	// incarnation tells that record, or else the namespace, from a later one of the same name.
	incarnation uint64
}

func byPassword(who auth.Principal, record *metapb.User) Identity {
	return Identity{Principal: who, ByPassword: true, incarnation: record.GetIncarnation()}
}

// Exists reports whether the user, or at least its namespace, is still there.
func (id Identity) Exists(view *raftmeta.View) bool {
	if id.ByPassword {
		user := view.User(id.Namespace, id.Name)
		return user != nil && user.Incarnation == id.incarnation
	}
	namespace := view.Namespace(id.Namespace)
	return namespace != nil && namespace.Incarnation == id.incarnation
}

// Authenticator serves all of a node's ports.
type Authenticator struct {
	view   func() *raftmeta.View
	issuer *Issuer
	// hashing bounds the passwords that are checked at once, so that guesses leave cores for records.
	hashing chan struct{}
	// decoyKey makes up the credentials of users that do not exist.
	decoyKey []byte
	// proved has digests, under proofKey, of passwords together with the credentials that they have matched.
	proved   [1024]atomic.Pointer[[]byte]
	proofKey []byte
	nonce    func() string
	salting  atomic.Pointer[salting]
	rules    atomic.Pointer[compiledRules]
}

// New returns an authenticator. Without an issuer it takes no tokens.
func New(view func() *raftmeta.View, issuer *Issuer) *Authenticator {
	return &Authenticator{
		view: view, issuer: issuer, hashing: make(chan struct{}, max(runtime.NumCPU()/4, 1)),
		decoyKey: []byte(rand.Text()), proofKey: []byte(rand.Text()), nonce: rand.Text,
	}
}
