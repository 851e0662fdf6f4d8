package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/config"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/settings"
)

type namespaceVerbs struct {
	Create   namespaceCreate   `cmd:"" help:"Make a namespace in a tenant."`
	List     namespaceList     `cmd:"" help:"List namespaces, with their sizes and limits."`
	Describe namespaceDescribe `cmd:"" help:"Show a namespace's usage, limits, topic defaults and shared topics."`
	Update   namespaceUpdate   `cmd:"" help:"Change a namespace's limits and topic defaults."`
	Delete   namespaceDelete   `cmd:"" help:"Delete a namespace that has no topic, with its users and ACLs."`
	Share    namespaceShare    `cmd:"" help:"Show a topic in another namespace."`
	Unshare  namespaceUnshare  `cmd:"" help:"Withdraw a shared topic, or give one up."`
}

// policyArgs name a namespace, and say what to set in it.
type policyArgs struct {
	Name           string           `arg:"" help:"The namespace, as TENANT/NAME."`
	Set            []config.Setting `sep:"none" placeholder:"KEY=VALUE" help:"A default for its topics, such as retention.ms=7d. Repeatable."`
	MaxPartitions  *int32           `placeholder:"N" help:"The most partitions in all of its topics. 0 is no limit."`
	MaxStoredBytes *config.Size     `placeholder:"SIZE" help:"The most that its topics may store, such as 100GiB. 0 is no limit."`
	MaxConnections *int32           `placeholder:"N" help:"The most connections of its users to each broker. 0 is no limit."`
}

func (a policyArgs) message(unset []string) (*adminpb.PolicyChange, error) {
	defaults, err := config.WithoutUnits(a.Set)
	if err != nil {
		return nil, usageError{err}
	}
	return &adminpb.PolicyChange{
		SetTopicDefaults: defaults, UnsetTopicDefaults: unset,
		MaxPartitions: a.MaxPartitions, MaxStoredBytes: (*int64)(a.MaxStoredBytes), MaxConnections: a.MaxConnections,
	}, nil
}

type namespaceCreate struct {
	Policy policyArgs `embed:""`
	Flags  apiFlags   `embed:""`
}

func (namespaceCreate) Help() string {
	return `To its users a namespace looks like a Kafka cluster of their own. This needs a superuser.

Examples:

  quire namespace create acme/prod
  quire namespace create acme/test --max-partitions 200 --max-stored-bytes 50GiB --set retention.ms=1d`
}

func (c *namespaceCreate) Run(t terminal) error {
	policy, err := c.Policy.message(nil)
	if err != nil {
		return err
	}
	created, err := call(c.Flags, client.CreateNamespace, &adminpb.CreateNamespaceRequest{Name: c.Policy.Name, Policy: policy})
	if err != nil {
		return err
	}
	return t.result(c.Flags, created, "Created namespace "+created.Name+".\n\n"+renderNamespace(created))
}

type namespaceList struct {
	Tenant string   `help:"Only this tenant's."`
	Flags  apiFlags `embed:""`
}

func (namespaceList) Help() string {
	return `A tenant's admin sees only its tenant's.

Examples:

  quire namespace list
  quire namespace list --tenant acme`
}

func (c *namespaceList) Run(t terminal) error {
	list, err := call(c.Flags, client.ListNamespaces, &adminpb.ListNamespacesRequest{Tenant: c.Tenant})
	if err != nil {
		return err
	}
	rows := [][]string{{"NAMESPACE", "TOPICS", "PARTITIONS", "USERS", "ACLS", "MAX-PARTITIONS", "MAX-STORED", "MAX-CONNECTIONS"}}
	for _, n := range list.Namespaces {
		rows = append(rows, append([]string{n.Name, number(n.Topics), number(n.Partitions), number(n.Users), number(n.Acls)}, limitCells(n.Policy)...))
	}
	return t.result(c.Flags, list, tableOr(rows, "There are no namespaces."))
}

type namespaceDescribe struct {
	Name  string   `arg:"" optional:"" help:"The namespace, as TENANT/NAME (default: your own)."`
	Flags apiFlags `embed:""`
}

func (namespaceDescribe) Help() string {
	return `This needs its tenant's admin, or a superuser.

Example:

  quire namespace describe acme/prod`
}

func (c *namespaceDescribe) Run(t terminal) error {
	described, err := call(c.Flags, client.DescribeNamespace, &adminpb.InNamespace{Namespace: c.Name})
	if err != nil {
		return err
	}
	return t.result(c.Flags, described, renderNamespace(described))
}

type namespaceUpdate struct {
	Policy policyArgs `embed:""`
	Unset  []string   `placeholder:"KEY" help:"A topic default to take away."`
	Sure   sureFlag   `embed:""`
	Flags  apiFlags   `embed:""`
}

func (namespaceUpdate) Help() string {
	return `What is not named stays as it is. A lower limit deletes nothing. A default also reaches the topics that exist, so it asks first if they can lose records. This needs a superuser.

Examples:

  quire namespace update acme/prod --max-partitions 500
  quire namespace update acme/prod --set min.insync.replicas=2 --unset retention.ms`
}

func (c *namespaceUpdate) validate() error {
	if p := c.Policy; len(p.Set)+len(c.Unset) == 0 && p.MaxPartitions == nil && p.MaxStoredBytes == nil && p.MaxConnections == nil {
		return errors.New("say what to change: a limit, --set or --unset")
	}
	return nil
}

func (c *namespaceUpdate) Run(t terminal) error {
	if c.Policy.Name == "" {
		return errNoNamespace
	}
	policy, err := c.Policy.message(c.Unset)
	if err != nil {
		return err
	}
	if !c.Sure.Yes {
		preview, err := call(c.Flags, client.UpdateNamespace, &adminpb.UpdateNamespaceRequest{Namespace: c.Policy.Name, Policy: policy, ValidateOnly: true})
		if err != nil {
			return err
		}
		if err := t.agreeTo(preview.Losses, "", "Update namespace "+preview.Name+"?"); err != nil {
			return err
		}
	}
	updated, err := call(c.Flags, client.UpdateNamespace, &adminpb.UpdateNamespaceRequest{Namespace: c.Policy.Name, Policy: policy})
	if err != nil {
		return err
	}
	return t.result(c.Flags, updated, renderNamespace(updated))
}

// errNoNamespace keeps a script's unset variable from meaning the caller's own namespace.
var errNoNamespace = errors.New("the namespace's name is empty: write TENANT/NAME")

type namespaceDelete struct {
	Name  string   `arg:"" help:"The namespace, as TENANT/NAME."`
	Sure  sureFlag `embed:""`
	Flags apiFlags `embed:""`
}

func (namespaceDelete) Help() string {
	return `Its own topics must be deleted first. Its users, ACLs, quotas and aliases go with it. This needs a superuser.

Example:

  quire namespace delete acme/test`
}

func (c *namespaceDelete) Run(t terminal) error {
	if c.Name == "" {
		return errNoNamespace
	}
	target := &adminpb.InNamespace{Namespace: c.Name}
	n, err := call(c.Flags, client.DescribeNamespace, target)
	if err != nil {
		return err
	}
	if err := c.Sure.toDelete(t, fmt.Sprintf("namespace %s, with %s and %s", n.Name, counted(n.Users, "user"), counted(n.Acls, "ACL"))); err != nil {
		return err
	}
	deleted, err := call(c.Flags, client.DeleteNamespace, target)
	if err != nil {
		return err
	}
	return t.result(c.Flags, deleted, "Deleted namespace "+deleted.Namespace+".")
}

// limitCells has the partitions, stored bytes and connections.
func limitCells(p *metapb.NamespacePolicy) []string {
	most := func(n int32) string {
		if n == 0 {
			return nothing
		}
		return number(n)
	}
	return []string{most(p.GetMaxPartitions()), byteLimit(p.GetMaxStoredBytes(), ""), most(p.GetMaxConnections())}
}

func renderNamespace(n *adminpb.Namespace) string {
	limits, defaults := limitCells(n.Policy), [][]string{{"KEY", "VALUE"}}
	for _, key := range slices.Sorted(maps.Keys(n.Policy.GetTopicDefaults())) {
		defaults = append(defaults, []string{key, printable(settings.WithUnits(key, n.Policy.TopicDefaults[key]))})
	}
	rows := [][]string{
		{"Namespace", n.Name},
		{"Holds", fmt.Sprintf("%s with %s, %s, %s", counted(n.Topics, "topic"), counted(n.Partitions, "partition"), counted(n.Users, "user"), counted(n.Acls, "ACL"))},
	}
	if n.StoredBytes != nil {
		stored := humanize.IBytes(uint64(*n.StoredBytes))
		if n.StoredBytesIncomplete {
			stored += " or more: a broker did not answer"
		}
		rows = append(rows, []string{"Stores", stored})
	}
	rows = append(rows, []string{"Max partitions", limits[0]}, []string{"Max stored bytes", limits[1]}, []string{"Max connections", limits[2]})
	return table(rows) + section("TOPIC DEFAULTS", defaults) + renderShares(n)
}
