package raftmeta

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/internal/metapb"
)

// Every node holds all of these in memory. A namespace has a limit of its own, so that one cannot use up the cluster's.
const (
	maxNamespaces = 10_000

	maxUsers, maxUsersInNamespace   = 200_000, 50_000
	maxACLs, maxACLsInNamespace     = 500_000, 100_000
	maxQuotas, maxQuotasInNamespace = 200_000, 50_000
	maxAliasesOfTopic               = 1000

	// MaxAccessRecordBytes bounds a user, an ACL or a client quota.
	MaxAccessRecordBytes = 2 << 10
	// AccessRecordsPerChange of any size fit in one command.
	AccessRecordsPerChange = 200
	maxDefaultsBytes       = 4 << 10
)

// changeNamespace works on a copy of the state, which is cheap, and keeps it if all is well.
func (s *state) changeNamespace(c *metapb.ChangeNamespace) error {
	stored := s.Namespace(c.Namespace)
	switch {
	case c.Token == 0:
		return refuse(ErrInvalid, "it has no token")
	case c.Token == stored.GetLastToken(), stored == nil && c.Delete:
		return nil
	case c.Revision != stored.GetRevision():
		return refuse(ErrConflict, "namespace %q has been changed meanwhile", c.Namespace)
	case stored == nil && c.SetPolicy == nil:
		return refuse(ErrNotFound, "namespace %q", c.Namespace)
	}
	draft := &state{*s.freeze()}
	steps := []func(*metapb.ChangeNamespace) error{draft.putNamespace, draft.changeUsers, draft.changeACLs, draft.changeQuotas, draft.changeAliases}
	if c.Delete {
		steps = append(steps[:0], draft.deleteNamespace)
	}
	for _, step := range steps {
		if err := step(c); err != nil {
			return err
		}
	}
	draft.accessIndex = s.index
	*s = *draft
	return nil
}

func (s *state) putNamespace(c *metapb.ChangeNamespace) error {
	stored := s.Namespace(c.Namespace)
	policy := cmp.Or(c.SetPolicy, stored.GetPolicy())
	switch tenant, name, _ := strings.Cut(c.Namespace, "/"); {
	case !partName.MatchString(name):
		return refuse(ErrInvalid, "a namespace is named TENANT/NAME, where NAME %s", partNameRule)
	case s.Tenant(tenant) == nil:
		return refuse(ErrNotFound, "tenant %q", tenant)
	case stored == nil && s.namespaces.len() >= maxNamespaces:
		return refuse(ErrInvalid, "a cluster has at most %d namespaces", maxNamespaces)
	case policy.GetMaxPartitions() < 0 || policy.GetMaxStoredBytes() < 0 || policy.GetMaxConnections() < 0:
		return refuse(ErrInvalid, "a limit cannot be negative")
	case settingsBytes(policy.GetTopicDefaults()) > maxDefaultsBytes:
		return refuse(ErrInvalid, "a namespace's topic defaults take at most %d bytes", maxDefaultsBytes)
	}
	changed := &metapb.Namespace{Name: c.Namespace, Revision: s.index, LastToken: c.Token, Policy: policy, Incarnation: s.index}
	if stored != nil {
		changed.Incarnation = stored.Incarnation
	}
	s.storeNamespace(changed)
	return nil
}

// storeNamespace hands a new policy down to the namespace's topics.
func (s *state) storeNamespace(namespace *metapb.Namespace) {
	before := s.Namespace(namespace.Name).GetPolicy()
	s.namespaces.set(namespace.Name, namespace)
	if proto.Equal(before, namespace.Policy) {
		return
	}
	for _, topic := range slices.Collect(s.OwnTopics(namespace.Name)) {
		s.putTopic(copyTopic(topic))
	}
}

func (s *state) deleteNamespace(c *metapb.ChangeNamespace) error {
	name := c.Namespace
	if name == DefaultNamespace {
		return refuse(ErrInvalid, "the default namespace cannot be deleted")
	}
	if n := count(s.OwnTopics(name)); n > 0 {
		return refuse(ErrInvalid, "namespace %q still has %d topic(s)", name, n)
	}
	for _, topic := range slices.Collect(s.Topics(name)) {
		s.deleteAlias(s.Alias(name, topic.ID()))
	}
	for _, user := range slices.Collect(s.Users(name)) {
		s.users.delete(scopedName{name, user.Name})
	}
	for _, acl := range slices.Collect(s.ACLs(name)) {
		s.acls.delete(keyOfACL(name, acl))
	}
	for _, quota := range slices.Collect(s.ClientQuotas(name)) {
		s.quotas.delete(quotaKey{name, quota.Entity()})
	}
	for _, group := range slices.Collect(s.GroupsWithSettings(name)) {
		s.groups.delete(scopedName{name, group.Group})
	}
	s.deleteRegistry(name)
	s.namespaces.delete(name)
	return nil
}

func (s *state) changeUsers(c *metapb.ChangeNamespace) error {
	before := s.users.len()
	for _, name := range c.DeleteUsers {
		s.users.delete(scopedName{c.Namespace, name})
	}
	for _, user := range c.PutUsers {
		switch {
		case user.Name == "":
			return refuse(ErrInvalid, "a user needs a name")
		case metapb.User_Role_name[int32(user.Role)] == "":
			return refuse(ErrInvalid, "there is no role %d", user.Role)
		case user.Role == metapb.User_SUPERUSER && c.Namespace != DefaultNamespace:
			// Else a tenant's admin would share a namespace with one who outranks all.
			return refuse(ErrInvalid, "superusers belong to %s", DefaultNamespace)
		}
		user.Namespace, user.Incarnation = c.Namespace, cmp.Or(s.User(c.Namespace, user.Name).GetIncarnation(), c.Token)
		s.users.set(scopedName{c.Namespace, user.Name}, user)
	}
	return checkRecords("users", c.PutUsers, s.users.len()-before, s.users.len(), maxUsers, s.Users(c.Namespace), maxUsersInNamespace)
}

func (s *state) changeACLs(c *metapb.ChangeNamespace) error {
	before := s.acls.len()
	for _, acl := range c.RemoveAcls {
		s.acls.delete(keyOfACL(c.Namespace, acl))
	}
	for _, acl := range c.AddAcls {
		if acl.ResourceType <= 0 || acl.Operation <= 0 || acl.Resource == "" || acl.Principal == "" {
			return refuse(ErrInvalid, "an ACL needs a resource, a principal and an operation")
		}
		acl.Namespace = c.Namespace
		s.acls.set(keyOfACL(c.Namespace, acl), acl)
	}
	return checkRecords("ACLs", c.AddAcls, s.acls.len()-before, s.acls.len(), maxACLs, s.ACLs(c.Namespace), maxACLsInNamespace)
}

func (s *state) changeQuotas(c *metapb.ChangeNamespace) error {
	before := s.quotas.len()
	for _, quota := range c.PutQuotas {
		quota.Namespace = c.Namespace
		if key := (quotaKey{c.Namespace, quota.Entity()}); len(quota.Values) == 0 {
			s.quotas.delete(key)
		} else {
			s.quotas.set(key, quota)
		}
	}
	return checkRecords("client quotas", c.PutQuotas, s.quotas.len()-before, s.quotas.len(), maxQuotas, s.ClientQuotas(c.Namespace), maxQuotasInNamespace)
}

// checkRecords holds the records that were put, and a table that they may have grown, to their limits.
func checkRecords[M proto.Message](what string, put []M, grownBy, total, most int, inNamespace iter.Seq[M], mostInNamespace int) error {
	switch {
	case slices.ContainsFunc(put, func(record M) bool { return proto.Size(record) > MaxAccessRecordBytes }):
		return refuse(ErrInvalid, "%s take at most %d bytes each", what, MaxAccessRecordBytes)
	case grownBy <= 0:
	case total > most:
		return refuse(ErrInvalid, "a cluster has at most %d %s", most, what)
	case total > mostInNamespace && count(inNamespace) > mostInNamespace:
		return refuse(ErrInvalid, "a namespace has at most %d %s", mostInNamespace, what)
	}
	return nil
}

func (s *state) changeAliases(c *metapb.ChangeNamespace) error {
	if c.DeleteAlias != "" {
		alias := s.AliasNamed(c.Namespace, c.DeleteAlias)
		if alias == nil {
			return refuse(ErrNotFound, "alias %q", c.DeleteAlias)
		}
		s.deleteAlias(alias)
	}
	alias := c.PutAlias
	if alias == nil {
		return nil
	}
	topic, err := s.existingTopic(alias.TopicId)
	if err != nil {
		return err
	}
	switch former, namesake := s.Alias(c.Namespace, topic.ID()), s.TopicByName(c.Namespace, alias.Name); {
	case alias.Name == "" || len(alias.Name) > maxNameBytes:
		return refuse(ErrInvalid, "an alias takes 1 to %d bytes", maxNameBytes)
	case topic.Namespace == c.Namespace || topic.Namespace == SystemNamespace:
		return refuse(ErrInvalid, "only a topic of another namespace can have an alias")
	case former != nil && former.Name != alias.Name:
		return refuse(ErrExists, "the topic's alias %q", former.Name)
	case former == nil && namesake != nil:
		return refuse(ErrExists, "topic %q", alias.Name)
	case former == nil && count(s.AliasesOf(topic.ID())) >= maxAliasesOfTopic:
		return refuse(ErrInvalid, "a topic has at most %d aliases", maxAliasesOfTopic)
	}
	alias.Namespace = c.Namespace
	s.putAlias(alias, topic)
	return nil
}

// putAlias also enters a likeness of the topic under the alias's name, so that look-ups by name need not know of aliases.
func (s *state) putAlias(alias *metapb.Alias, topic *metapb.Topic) {
	likeness := copyTopic(topic)
	likeness.Namespace, likeness.Name = alias.Namespace, alias.Name
	s.topicsIndex = s.index
	s.aliases.set(aliasKey{topic.ID(), alias.Namespace}, alias)
	s.names.set(scopedName{alias.Namespace, alias.Name}, likeness)
}

func (s *state) deleteAlias(alias *metapb.Alias) {
	s.topicsIndex = s.index
	s.aliases.delete(aliasKey{metapb.TopicID(alias.TopicId), alias.Namespace})
	s.names.delete(scopedName{alias.Namespace, alias.Name})
}

// CheckRoom refuses partitions in a namespace that is gone, or at its limit.
func (v *View) CheckRoom(name string, added int) error {
	namespace := v.Namespace(name)
	if namespace == nil && name != SystemNamespace {
		return refuse(ErrInvalid, "there is no namespace %q", name)
	}
	if most := int(namespace.GetPolicy().GetMaxPartitions()); most > 0 {
		if total := v.Partitions(name) + added; total > most {
			return refuse(ErrInvalid, "the namespace would have %d partitions, and its limit is %d", total, most)
		}
	}
	return nil
}
