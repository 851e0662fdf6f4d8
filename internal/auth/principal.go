package auth

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/quiremq/quire/internal/raftmeta"
)

// maxUserNameBytes has room for a certificate's subject.
const maxUserNameBytes = 1024

// CheckUserName says why no user can be given a name, or returns nil.
func CheckUserName(name string) error {
	switch {
	case name == "" || len(name) > maxUserNameBytes || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return fmt.Errorf("a user's name is 1 to %d bytes of UTF-8, with no control characters", maxUserNameBytes)
	case name == Anonymous.Name || name == Wildcard:
		return fmt.Errorf("the name %s is reserved", name)
	case strings.Count(name, "/") > 1:
		return errors.New("a user's name has at most one slash, as TENANT/NAMESPACE/NAME logs in to a namespace")
	}
	return nil
}

// Principal is a user. Equal names in two namespaces are two users.
type Principal struct{ Namespace, Name string }

// Anonymous is whoever uses a listener that asks for no login.
var Anonymous = Principal{Namespace: raftmeta.DefaultNamespace, Name: "ANONYMOUS"}

// ParseLogin reads TENANT/NAMESPACE/NAME. Anything with fewer slashes is a name in the default namespace.
func ParseLogin(login string) Principal {
	if parts := strings.SplitN(login, "/", 3); len(parts) == 3 {
		return Principal{Namespace: parts[0] + "/" + parts[1], Name: parts[2]}
	}
	return Principal{Namespace: raftmeta.DefaultNamespace, Name: login}
}

// String returns the shortest login that means this user.
func (p Principal) String() string {
	if p.Namespace == raftmeta.DefaultNamespace && strings.Count(p.Name, "/") < 2 {
		return p.Name
	}
	return p.Namespace + "/" + p.Name
}

// Caller is a user at an address. It is immutable.
type Caller struct {
	Principal
	// Host is an IP address, and Via the listener or port that it called.
	Host, Via string
	// inACLs is how ACLs spell the user, and javaHost how Java spells the address.
	inACLs, javaHost string
	address          netip.Addr
	// manager is set if a role in another namespace gives it charge of this one.
	manager bool
}

// NewCaller returns the caller behind a connection or a request.
func NewCaller(who Principal, address netip.Addr, via string) *Caller {
	address = address.Unmap().WithZone("")
	c := &Caller{Principal: who, Host: address.String(), Via: via, inACLs: userPrefix + who.Name, address: address}
	if c.javaHost = c.Host; address.Is6() {
		groups := strings.Split(address.StringExpanded(), ":")
		for i, group := range groups {
			groups[i] = cmp.Or(strings.TrimLeft(group, "0"), "0")
		}
		c.javaHost = strings.Join(groups, ":")
	}
	return c
}

// AsManagerOf returns the caller at work in another namespace, where Guard.Manages must have let it in. No ACL
// there counts for it, and its name has two slashes, so that it is not taken for a user of that namespace.
func (c *Caller) AsManagerOf(namespace string) *Caller {
	visitor := NewCaller(Principal{Namespace: namespace, Name: c.Namespace + "/" + c.Name}, c.address, c.Via)
	visitor.manager = true
	return visitor
}
