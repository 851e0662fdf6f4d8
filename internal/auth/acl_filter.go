package auth

import (
	"strings"

	"github.com/quiremq/quire/internal/metapb"
)

// PatternFilter says how a filter's resource is compared with an ACL's.
type PatternFilter uint8

const (
	// AnyPattern takes ACLs with that very name, literal or prefixed.
	AnyPattern PatternFilter = iota
	// Literal takes the literal ones of those.
	Literal
	// Prefixed takes the prefixed ones.
	Prefixed
	// Match takes all ACLs that bear on a resource of that name.
	Match
)

// ACLFilter selects ACLs. A zero or nil field takes any value.
type ACLFilter struct {
	ResourceType              metapb.Acl_ResourceType
	Resource, Principal, Host *string
	Pattern                   PatternFilter
	Operation                 Operation
	Deny                      *bool
}

// Takes reports whether the filter selects an ACL.
func (f *ACLFilter) Takes(acl *metapb.Acl) bool {
	return (f.ResourceType == 0 || f.ResourceType == acl.ResourceType) && (f.Operation == 0 || f.Operation == acl.Operation) &&
		unsetOr(f.Principal, acl.Principal) && unsetOr(f.Host, acl.Host) && unsetOr(f.Deny, acl.Deny) && f.takesPattern(acl)
}

func (f *ACLFilter) takesPattern(acl *metapb.Acl) bool {
	switch {
	case f.Pattern == Literal && acl.Prefixed, f.Pattern == Prefixed && !acl.Prefixed:
		return false
	case f.Pattern != Match || f.Resource == nil:
		return unsetOr(f.Resource, acl.Resource)
	case acl.Prefixed:
		return strings.HasPrefix(*f.Resource, acl.Resource)
	}
	return acl.Resource == *f.Resource || acl.Resource == Wildcard
}

func unsetOr[T comparable](wanted *T, value T) bool { return wanted == nil || *wanted == value }
