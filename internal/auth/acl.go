package auth

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// Operation is something that can be done to a resource.
type Operation = metapb.Acl_Operation

// The operations that requests need.
const (
	Read            = metapb.Acl_READ
	Write           = metapb.Acl_WRITE
	Create          = metapb.Acl_CREATE
	Delete          = metapb.Acl_DELETE
	Alter           = metapb.Acl_ALTER
	Describe        = metapb.Acl_DESCRIBE
	ClusterAction   = metapb.Acl_CLUSTER_ACTION
	DescribeConfigs = metapb.Acl_DESCRIBE_CONFIGS
	AlterConfigs    = metapb.Acl_ALTER_CONFIGS
	IdempotentWrite = metapb.Acl_IDEMPOTENT_WRITE
)

const (
	userPrefix = "User:"
	// Wildcard is every resource, user or host.
	Wildcard = "*"
)

// operationsOn has the operations that mean something for a type of resource.
var operationsOn = map[metapb.Acl_ResourceType][]Operation{
	metapb.Acl_TOPIC:   {Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs},
	metapb.Acl_GROUP:   {Read, Delete, Describe, DescribeConfigs, AlterConfigs},
	metapb.Acl_CLUSTER: {Create, Alter, Describe, ClusterAction, DescribeConfigs, AlterConfigs, IdempotentWrite},
}

// Resource is something in a caller's namespace, which need not exist.
type Resource struct {
	Type metapb.Acl_ResourceType
	Name string
}

// Cluster is the caller's namespace as a whole, by the name that Kafka gives it.
var Cluster = Resource{metapb.Acl_CLUSTER, "kafka-cluster"}

// Topic returns the topic with a name.
func Topic(name string) Resource { return Resource{metapb.Acl_TOPIC, name} }

// Group returns the group with a name.
func Group(name string) Resource { return Resource{metapb.Acl_GROUP, name} }

// TransactionalID returns the transactional id with a name.
func TransactionalID(name string) Resource { return Resource{metapb.Acl_TRANSACTIONAL_ID, name} }

func (r Resource) String() string { return r.Type.String() + ":" + r.Name }

func (c *Caller) scopes(kind metapb.Acl_ResourceType) [2]raftmeta.ACLScope {
	return [...]raftmeta.ACLScope{
		{Namespace: c.Namespace, Type: kind, Principal: c.inACLs},
		{Namespace: c.Namespace, Type: kind, Principal: userPrefix + Wildcard},
	}
}

func (c *Caller) isAt(host string) bool {
	if strings.Contains(host, "/") {
		network, err := netip.ParsePrefix(host)
		return err == nil && network.Contains(c.address)
	}
	return host == Wildcard || host == c.Host || host == c.javaHost
}

func names(acl *metapb.Acl, op Operation) bool {
	return acl.Operation == op || acl.Operation == metapb.Acl_ALL
}

// implies says what an ACL that allows one operation also allows. A denial implies nothing.
func implies(granted, op Operation) bool {
	return op == Describe && (granted == Read || granted == Write || granted == Delete || granted == Alter) ||
		op == DescribeConfigs && granted == AlterConfigs
}

func aclsAllow(view *raftmeta.View, c *Caller, op Operation, r Resource) bool {
	var allowed, denied bool
	for _, scope := range c.scopes(r.Type) {
		view.VisitACLsOn(scope, r.Name, func(acl *metapb.Acl) {
			switch {
			case !c.isAt(acl.Host):
			case acl.Deny:
				denied = denied || names(acl, op)
			default:
				allowed = allowed || names(acl, op) || implies(acl.Operation, op)
			}
		})
	}
	return allowed && !denied
}

// aclsAllowSome looks for a grant that no single denial covers, as Kafka does.
func aclsAllowSome(view *raftmeta.View, c *Caller, op Operation, kind metapb.Acl_ResourceType) bool {
	isWildcard := func(acl *metapb.Acl) bool { return !acl.Prefixed && acl.Resource == Wildcard }
	covered := func(grant *metapb.Acl) (found bool) {
		for _, scope := range c.scopes(kind) {
			view.VisitACLsOn(scope, grant.Resource, func(acl *metapb.Acl) {
				covers := isWildcard(acl) || !isWildcard(grant) && (acl.Prefixed || !grant.Prefixed)
				found = found || covers && acl.Deny && c.isAt(acl.Host) && names(acl, op)
			})
		}
		return found
	}
	for _, scope := range c.scopes(kind) {
		for acl := range view.ACLsIn(scope) {
			if !acl.Deny && c.isAt(acl.Host) && names(acl, op) && !covered(acl) {
				return true
			}
		}
	}
	return false
}

// CheckACL says why an ACL cannot be stored, or returns nil.
func CheckACL(acl *metapb.Acl) error {
	// The namespace, which is filled in later, needs room too.
	const mostBytes = raftmeta.MaxAccessRecordBytes - 256
	switch {
	case acl.ResourceType <= 0 || metapb.Acl_ResourceType_name[int32(acl.ResourceType)] == "":
		return fmt.Errorf("there is no resource type %d", acl.ResourceType)
	case acl.Operation <= 0 || metapb.Acl_Operation_name[int32(acl.Operation)] == "":
		return fmt.Errorf("there is no operation %d", acl.Operation)
	case acl.Resource == "":
		return errors.New("the resource needs a name")
	case acl.ResourceType == Cluster.Type && acl.Resource != Cluster.Name:
		return fmt.Errorf("the only name for the cluster is %s", Cluster.Name)
	case !strings.Contains(acl.Principal, ":"):
		return errors.New("a principal is written with its type, as User:NAME")
	case acl.Host == "":
		return errors.New("the host is an IP address, a network such as 192.0.2.0/24, or *")
	case slices.ContainsFunc([]string{acl.Resource, acl.Principal, acl.Host}, func(s string) bool { return !utf8.ValidString(s) }):
		return errors.New("a name is not UTF-8")
	case proto.Size(acl) > mostBytes:
		return fmt.Errorf("an ACL's names take at most %d bytes together", mostBytes)
	case strings.Contains(acl.Host, "/"):
		if network, err := netip.ParsePrefix(acl.Host); err != nil || network.Addr().Is4In6() {
			return fmt.Errorf("%q is not a network such as 192.0.2.0/24 or 2001:db8::/32", acl.Host)
		}
	}
	return nil
}

// DescribeACL spells an ACL on one line.
func DescribeACL(acl *metapb.Acl) string {
	verdict, pattern := "ALLOW", "LITERAL"
	if acl.Deny {
		verdict = "DENY"
	}
	if acl.Prefixed {
		pattern = "PREFIXED"
	}
	return strings.Join([]string{verdict, acl.Principal, "from", acl.Host, acl.Operation.String(), "on", acl.ResourceType.String(), pattern, acl.Resource}, " ")
}
