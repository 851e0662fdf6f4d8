package raftmeta

import (
	"iter"
	"regexp"

	"github.com/quiremq/quire/internal/metapb"
)

const (
	maxTenants       = 10_000
	maxIdentityRules = 1000
)

// partName is how a tenant, and a namespace within it, is spelled. A log-in joins them with slashes.
var partName = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,62}$`)

const partNameRule = "takes 1 to 63 of a-z, 0-9, '.', '_' and '-', and starts with a letter or digit"

func (s *state) changeTenancy(c *metapb.ChangeTenancy) error {
	stored := s.cluster.Tenancy
	switch {
	case c.Token == 0:
		return refuse(ErrInvalid, "it has no token")
	case c.Token == stored.GetLastToken():
		return nil
	case c.Revision != stored.GetRevision():
		return refuse(ErrConflict, "the tenants or rules have been changed meanwhile")
	case len(c.SetRules.GetRules()) > maxIdentityRules:
		return refuse(ErrInvalid, "a cluster has at most %d identity rules", maxIdentityRules)
	}
	if err := s.checkTenantChange(c); err != nil {
		return err
	}

	s.tenants.delete(c.DeleteTenant)
	if c.PutTenant != nil {
		s.tenants.set(c.PutTenant.Name, c.PutTenant)
	}
	changed := &metapb.Tenancy{Revision: s.index, LastToken: c.Token, Rules: stored.GetRules()}
	if c.SetRules != nil {
		changed.Rules = c.SetRules.Rules
	}
	s.cluster = copyCluster(s.cluster)
	s.cluster.Tenancy, s.accessIndex = changed, s.index
	return nil
}

func (v *View) checkTenantChange(c *metapb.ChangeTenancy) error {
	switch name := c.DeleteTenant; {
	case name == "":
	case v.Tenant(name) == nil:
		return refuse(ErrNotFound, "tenant %q", name)
	case count(v.Namespaces(name)) > 0:
		return refuse(ErrInvalid, "tenant %q still has namespaces", name)
	}
	switch t := c.PutTenant; {
	case t == nil:
	case !partName.MatchString(t.Name):
		return refuse(ErrInvalid, "a tenant's name %s", partNameRule)
	case t.Name == metapb.TenantOf(SystemNamespace):
		return refuse(ErrInvalid, "the name %q is reserved", t.Name)
	case t.ProduceBytesPerSecond < 0 || t.FetchBytesPerSecond < 0:
		return refuse(ErrInvalid, "a rate cannot be negative")
	case v.Tenant(t.Name) == nil && v.tenants.len() >= maxTenants:
		return refuse(ErrInvalid, "a cluster has at most %d tenants", maxTenants)
	}
	return nil
}

func count[T any](items iter.Seq[T]) (n int) {
	for range items {
		n++
	}
	return n
}
