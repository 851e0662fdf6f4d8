package login

import (
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base32"
	"encoding/binary"
	"fmt"
	"hash"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// Kafka's bounds on a credential's iterations. Clients refuse fewer.
const (
	MinIterations = 4096
	MaxIterations = 16384
)

const (
	saltBytes        = 26
	maxPasswordBytes = 1024
)

var hashes = map[metapb.Credential_Mechanism]func() hash.Hash{
	metapb.Credential_SCRAM_SHA_256: sha256.New,
	metapb.Credential_SCRAM_SHA_512: sha512.New,
}

// KnowsMechanism reports whether there can be a credential for a mechanism.
func KnowsMechanism(mechanism metapb.Credential_Mechanism) bool { return hashes[mechanism] != nil }

func sign(h func() hash.Hash, key []byte, message string) []byte {
	mac := hmac.New(h, key)
	mac.Write([]byte(message))
	return mac.Sum(nil)
}

func digest(h func() hash.Hash, data []byte) []byte {
	sum := h()
	sum.Write(data)
	return sum.Sum(nil)
}

// CredentialOf turns a salted password, with which one could log in, into keys with which one cannot.
func CredentialOf(mechanism metapb.Credential_Mechanism, iterations int32, salt, saltedPassword []byte) *metapb.Credential {
	h := hashes[mechanism]
	return &metapb.Credential{
		Mechanism: mechanism, Iterations: iterations, Salt: bytes.Clone(salt),
		StoredKey: digest(h, sign(h, saltedPassword, "Client Key")), ServerKey: sign(h, saltedPassword, "Server Key"),
	}
}

// derive takes the password's bytes as they are, as Kafka does, without SASLprep.
func derive(mechanism metapb.Credential_Mechanism, iterations int32, salt []byte, password string) (*metapb.Credential, error) {
	h := hashes[mechanism]
	salted, err := pbkdf2.Key(h, password, salt, int(iterations), h().Size())
	return CredentialOf(mechanism, iterations, salt, salted), err
}

// Credentials returns a password's for every mechanism.
func Credentials(password string) (all []*metapb.Credential, err error) {
	if password == "" || len(password) > maxPasswordBytes || !utf8.ValidString(password) || strings.ContainsRune(password, 0) {
		return nil, fmt.Errorf("a password is 1 to %d bytes of UTF-8 text", maxPasswordBytes)
	}
	for _, mechanism := range [...]metapb.Credential_Mechanism{metapb.Credential_SCRAM_SHA_256, metapb.Credential_SCRAM_SHA_512} {
		c, err := derive(mechanism, MinIterations, []byte(rand.Text()), password)
		if err != nil {
			return nil, err
		}
		all = append(all, c)
	}
	return all, nil
}

var blankLines = regexp.MustCompile(`^\s*[\r\n]|[\r\n]\s*$`)

// credential returns the user's, or a decoy that no password matches and that is the same each time.
func (a *Authenticator) credential(view *raftmeta.View, who auth.Principal, mechanism metapb.Credential_Mechanism) *metapb.Credential {
	// It is made in either case, so that the time does not tell.
	salt := base32.StdEncoding.EncodeToString(sign(hashes[mechanism], a.saltKey(view), who.String()))[:saltBytes]
	return cmp.Or(view.User(who.Namespace, who.Name).Credential(mechanism), CredentialOf(mechanism, MinIterations, []byte(salt), a.decoyKey))
}

// saltKey returns a secret that all nodes have. A salt that changed with the node would show that it is a decoy's.
// Nothing made from a password will do, as strangers could test guesses against the salts.
func (a *Authenticator) saltKey(view *raftmeta.View) []byte {
	if known := a.salting.Load(); known != nil && known.accessIndex == view.AccessIndex() {
		return known.key
	}
	found := &salting{accessIndex: view.AccessIndex(), key: fmt.Append(nil, view.ClusterID(), FirstSuperuser(view).GetIncarnation())}
	a.salting.Store(found)
	return found.key
}

type salting struct {
	accessIndex uint64
	key         []byte
}

// FirstSuperuser returns nil if there is none.
func FirstSuperuser(view *raftmeta.View) *metapb.User {
	for user := range view.Users(raftmeta.DefaultNamespace) {
		if user.Role == metapb.User_SUPERUSER {
			return user
		}
	}
	return nil
}

// Password checks a password that was sent as it is.
func (a *Authenticator) Password(ctx context.Context, who auth.Principal, password string) (Identity, error) {
	view, mechanism := a.view(), metapb.Credential_SCRAM_SHA_256
	user := view.User(who.Namespace, who.Name)
	if len(user.GetCredentials()) == 1 {
		mechanism = user.Credentials[0].Mechanism
	}
	stored := a.credential(view, who, mechanism)
	select {
	case a.hashing <- struct{}{}:
		defer func() { <-a.hashing }()
	case <-ctx.Done():
		return Identity{}, ctx.Err()
	}
	if !a.matches(stored, password) {
		return Identity{}, errWrongPassword
	}
	return byPassword(who, user), nil
}

// matches hashes a right password only once, as HTTP sends it with every request. It
// runs in a turn at hashing all the same, so that guesses are answered no faster.
func (a *Authenticator) matches(stored *metapb.Credential, password string) bool {
	proof := sign(sha256.New, a.proofKey, string(stored.StoredKey)+password)
	slot := &a.proved[int(binary.BigEndian.Uint16(proof))%len(a.proved)]
	if known := slot.Load(); known != nil && hmac.Equal(*known, proof) {
		return true
	}
	given, err := derive(stored.Mechanism, stored.Iterations, stored.Salt, password)
	if err != nil || !hmac.Equal(given.StoredKey, stored.StoredKey) {
		return false
	}
	slot.Store(&proof)
	return true
}
