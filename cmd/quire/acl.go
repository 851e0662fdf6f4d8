package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/web"
)

const (
	userPrefix = "User:"
	// aclsPerCall of any size fit in a request.
	aclsPerCall = web.MaxBodyBytes/raftmeta.MaxAccessRecordBytes - 1
)

type aclVerbs struct {
	Add    aclAdd    `cmd:"" help:"Allow or deny operations to users."`
	List   aclList   `cmd:"" help:"List a namespace's ACLs."`
	Delete aclDelete `cmd:"" help:"Delete the ACLs that a filter selects."`
}

// principal is a user as ACLs spell it.
type principal string

// UnmarshalText parses NAME or User:NAME.
func (p *principal) UnmarshalText(text []byte) error {
	name, spelledOut := strings.CutPrefix(string(text), userPrefix)
	switch {
	case name == "":
		return errors.New("the user's name is empty")
	case !spelledOut && auth.ParseLogin(name).Name != name:
		// Stored as it is, it would never match.
		return fmt.Errorf("an ACL names a user of its own namespace: write %s, and give --namespace", printable(auth.ParseLogin(name).Name))
	}
	*p = principal(userPrefix + name)
	return nil
}

type aclAdd struct {
	Allow           []principal   `sep:"none" placeholder:"USER" help:"A user to allow, or * for all. Repeatable."`
	Deny            []principal   `sep:"none" placeholder:"USER" help:"A user to deny, whatever else allows. Repeatable."`
	Operation       []operation   `required:"" placeholder:"NAME" choices:"read,write,create,delete,alter,describe,describe-configs,alter-configs,all" help:"read, write, create, delete, alter, describe, describe-configs, alter-configs or all."`
	Topic           []string      `sep:"none" placeholder:"NAME" help:"A topic, or * for all. Repeatable."`
	Group           []string      `sep:"none" placeholder:"NAME" help:"A group, likewise."`
	TransactionalID []string      `name:"transactional-id" sep:"none" placeholder:"NAME" help:"A transactional id, likewise."`
	Cluster         bool          `help:"The namespace as a whole."`
	Prefixed        bool          `help:"Cover every name that starts with those given."`
	Host            string        `default:"*" placeholder:"IP" help:"Only for clients at this address, or in a network such as 192.0.2.0/24."`
	In              namespaceFlag `embed:""`
	Flags           apiFlags      `embed:""`
}

func (aclAdd) Help() string {
	return `This adds an ACL for each user, operation and resource. They are Kafka's, and kafka-acls.sh shows the same ones. What none allows is denied, and an admin needs none.

Examples:

  quire acl add --allow shop --operation write --topic orders
  quire acl add --allow billing --operation read --topic orders --group billing --namespace acme/prod
  quire acl add --allow '*' --operation read,write --topic test- --prefixed
  quire acl add --deny intern --operation all --topic salaries`
}

func (c *aclAdd) validate() error {
	switch {
	case len(c.Allow)+len(c.Deny) == 0:
		return errors.New("say for whom: --allow or --deny")
	case len(c.resources()) == 0:
		return errors.New("say on what: --topic, --group, --transactional-id or --cluster")
	case c.Prefixed && slices.ContainsFunc(c.resources(), func(r auth.Resource) bool { return strings.HasSuffix(r.Name, auth.Wildcard) }):
		return errors.New("a prefix needs no *, and with one would cover only names that have it: leave it out")
	case slices.ContainsFunc(c.Topic, func(name string) bool { return name != auth.Wildcard && strings.Contains(name, auth.Wildcard) }):
		return errors.New("* stands only alone: for the topics that start alike, give that start and --prefixed")
	}
	return nil
}

func (c *aclAdd) resources() (all []auth.Resource) {
	add := func(names []string, resource func(string) auth.Resource) {
		for _, name := range names {
			all = append(all, resource(name))
		}
	}
	add(c.Topic, auth.Topic)
	add(c.Group, auth.Group)
	add(c.TransactionalID, auth.TransactionalID)
	if c.Cluster {
		all = append(all, auth.Cluster)
	}
	return all
}

func (c *aclAdd) Run(t terminal) error {
	request := &adminpb.AclList{Namespace: c.In.Namespace}
	for i, who := range slices.Concat(c.Deny, c.Allow) {
		for _, r := range c.resources() {
			for _, op := range c.Operation {
				request.Acls = append(request.Acls, &metapb.Acl{
					ResourceType: r.Type, Resource: r.Name, Prefixed: c.Prefixed && r != auth.Cluster,
					Principal: string(who), Host: c.Host, Operation: auth.Operation(op), Deny: i < len(c.Deny),
				})
			}
		}
	}
	added, err := call(c.Flags, client.AddAcls, request)
	if err != nil {
		return err
	}
	return t.result(c.Flags, added, fmt.Sprintf("Added %s.\n\n%s", countedACLs(added), table(aclRows(added))))
}

// aclFilter selects ACLs by the flags that added them. Pointers keep an empty name from meaning any.
type aclFilter struct {
	Allow           *principal    `xor:"who" placeholder:"USER" help:"Only those that allow this user."`
	Deny            *principal    `xor:"who" placeholder:"USER" help:"Only those that deny this user."`
	Principal       *principal    `xor:"who" placeholder:"USER" help:"Only those that allow or deny this user."`
	Operation       []operation   `placeholder:"NAME" choices:"read,write,create,delete,alter,describe,describe-configs,alter-configs,all" help:"Only those for these operations."`
	Topic           *string       `xor:"what" placeholder:"NAME" help:"Only those on this topic."`
	Group           *string       `xor:"what" placeholder:"NAME" help:"Only those on this group."`
	TransactionalID *string       `xor:"what" name:"transactional-id" placeholder:"NAME" help:"Only those on this transactional id."`
	Cluster         bool          `xor:"what" help:"Only those on the namespace as a whole."`
	Literal         bool          `xor:"how" help:"Only those on a whole name."`
	Prefixed        bool          `xor:"how" help:"Only those on a prefix."`
	Matching        bool          `xor:"how" help:"Also the prefixes and wildcards that cover the name."`
	Host            *string       `placeholder:"IP" help:"Only those for this address."`
	In              namespaceFlag `embed:""`
}

func (f *aclFilter) message() *adminpb.ListAclsRequest {
	request := &adminpb.ListAclsRequest{
		Namespace: f.In.Namespace, Principal: (*string)(cmp.Or(f.Allow, f.Deny, f.Principal)), Host: f.Host, Resource: cmp.Or(f.Topic, f.Group, f.TransactionalID),
	}
	if f.Allow != nil || f.Deny != nil {
		request.Deny = new(f.Deny != nil)
	}
	for _, op := range f.Operation {
		request.Operations = append(request.Operations, auth.Operation(op))
	}
	switch {
	case f.Topic != nil:
		request.ResourceType = metapb.Acl_TOPIC
	case f.Group != nil:
		request.ResourceType = metapb.Acl_GROUP
	case f.TransactionalID != nil:
		request.ResourceType = metapb.Acl_TRANSACTIONAL_ID
	case f.Cluster:
		request.ResourceType = metapb.Acl_CLUSTER
	}
	switch {
	case f.Literal:
		request.Pattern = adminpb.ListAclsRequest_LITERAL
	case f.Prefixed:
		request.Pattern = adminpb.ListAclsRequest_PREFIXED
	case f.Matching:
		request.Pattern = adminpb.ListAclsRequest_MATCH
	}
	return request
}

type aclList struct {
	Filter aclFilter `embed:""`
	Flags  apiFlags  `embed:""`
}

func (aclList) Help() string {
	return `Examples:

  quire acl list --namespace acme/prod
  quire acl list --principal billing
  quire acl list --topic orders --matching`
}

func (c *aclList) Run(t terminal) error {
	list, err := call(c.Flags, client.ListAcls, c.Filter.message())
	if err != nil {
		return err
	}
	return t.result(c.Flags, list, tableOr(aclRows(list), "There are no such ACLs in "+list.Namespace+"."))
}

type aclDelete struct {
	Filter aclFilter `embed:""`
	All    bool      `help:"Delete all of the namespace's, if no filter is given."`
	Sure   sureFlag  `embed:""`
	Flags  apiFlags  `embed:""`
}

func (aclDelete) Help() string {
	return `This shows the ACLs that the filter selects, asks, and deletes just those.

Examples:

  quire acl delete --allow shop --operation write --topic orders
  quire acl delete --principal billing --namespace acme/prod --yes`
}

func (c *aclDelete) validate() error {
	f := c.Filter.message()
	if !c.All && f.Principal == nil && f.ResourceType == 0 && f.Host == nil && len(f.Operations) == 0 {
		return errors.New("say which: give a user, a resource, an operation or a host, or else --all")
	}
	return nil
}

func (c *aclDelete) Run(t terminal) error {
	list, err := call(c.Flags, client.ListAcls, c.Filter.message())
	if err != nil {
		return err
	}
	if len(list.Acls) == 0 {
		return fmt.Errorf("no ACL in %s fits, so nothing was deleted: see quire acl list", list.Namespace)
	}
	fmt.Fprintf(t.notes, "%s\n\n", table(aclRows(list)))
	if err := c.Sure.toDelete(t, countedACLs(list)); err != nil {
		return err
	}
	// Denials go last, so that what lies between two calls allows no more than both ends do.
	isDenial := func(acl *metapb.Acl) bool { return acl.Deny }
	grants := slices.DeleteFunc(slices.Clone(list.Acls), isDenial)
	denials := slices.DeleteFunc(slices.Clone(list.Acls), func(acl *metapb.Acl) bool { return !isDenial(acl) })
	deleted := 0
	for some := range slices.Chunk(slices.Concat(grants, denials), aclsPerCall) {
		if _, err := call(c.Flags, client.DeleteAcls, &adminpb.AclList{Namespace: list.Namespace, Acls: some}); err != nil {
			return fmt.Errorf("after %d of %d were deleted: %w", deleted, len(list.Acls), err)
		}
		deleted += len(some)
	}
	return t.result(c.Flags, list, "Deleted "+countedACLs(list)+".")
}

func countedACLs(list *adminpb.AclList) string {
	return counted(int32(len(list.Acls)), "ACL") + " in " + list.Namespace
}

func aclRows(list *adminpb.AclList) [][]string {
	rows := [][]string{{"USER", "PERMISSION", "OPERATION", "TYPE", "NAME", "PATTERN", "HOST"}}
	for _, acl := range list.Acls {
		permission, pattern := "allow", "literal"
		if acl.Deny {
			permission = "deny"
		}
		if acl.Prefixed {
			pattern = "prefixed"
		}
		rows = append(rows, []string{
			printable(strings.TrimPrefix(acl.Principal, userPrefix)), permission, word(acl.Operation), word(acl.ResourceType), printable(acl.Resource), pattern, printable(acl.Host),
		})
	}
	return rows
}
