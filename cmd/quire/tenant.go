package main

import (
	"errors"

	"github.com/dustin/go-humanize"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/config"
)

type tenantVerbs struct {
	Create tenantCreate `cmd:"" help:"Make a tenant."`
	List   tenantList   `cmd:"" help:"List tenants, with their rates."`
	Update tenantUpdate `cmd:"" help:"Change a tenant's rates."`
	Delete tenantDelete `cmd:"" help:"Delete a tenant that has no namespace."`
}

// tenantArgs name a tenant, and say what to set in it.
type tenantArgs struct {
	Name        string       `arg:"" help:"The tenant."`
	ProduceRate *config.Size `placeholder:"SIZE" help:"What all its clients may send to each broker in a second, such as 10MiB. 0 is no limit."`
	FetchRate   *config.Size `placeholder:"SIZE" help:"What they may fetch from each broker in a second. 0 is no limit."`
}

func (a tenantArgs) message() *adminpb.TenantRequest {
	return &adminpb.TenantRequest{Name: a.Name, ProduceBytesPerSecond: (*int64)(a.ProduceRate), FetchBytesPerSecond: (*int64)(a.FetchRate)}
}

type tenantCreate struct {
	Tenant tenantArgs `embed:""`
	Flags  apiFlags   `embed:""`
}

func (tenantCreate) Help() string {
	return `A tenant is a team. Its topics and users are in its namespaces, so make one of those next. This needs a superuser.

Examples:

  quire tenant create acme
  quire tenant create acme --produce-rate 10MiB --fetch-rate 30MiB`
}

func (c *tenantCreate) Run(t terminal) error {
	tenant, err := call(c.Flags, client.CreateTenant, c.Tenant.message())
	if err != nil {
		return err
	}
	return t.result(c.Flags, tenant, "Created tenant "+tenant.Name+".\n\n"+renderTenants(tenant))
}

type tenantList struct {
	Flags apiFlags `embed:""`
}

func (tenantList) Help() string {
	return `A tenant's admin sees only its own.

Example:

  quire tenant list`
}

func (c *tenantList) Run(t terminal) error {
	list, err := call(c.Flags, client.ListTenants, &adminpb.ListTenantsRequest{})
	if err != nil {
		return err
	}
	return t.result(c.Flags, list, renderTenants(list.Tenants...))
}

type tenantUpdate struct {
	Tenant tenantArgs `embed:""`
	Flags  apiFlags   `embed:""`
}

func (tenantUpdate) Help() string {
	return `What is not named stays as it is. This needs a superuser.

Examples:

  quire tenant update acme --produce-rate 20MiB
  quire tenant update acme --fetch-rate 0`
}

func (c *tenantUpdate) validate() error {
	if c.Tenant.ProduceRate == nil && c.Tenant.FetchRate == nil {
		return errors.New("say what to change: --produce-rate or --fetch-rate")
	}
	return nil
}

func (c *tenantUpdate) Run(t terminal) error {
	tenant, err := call(c.Flags, client.UpdateTenant, c.Tenant.message())
	if err != nil {
		return err
	}
	return t.result(c.Flags, tenant, renderTenants(tenant))
}

type tenantDelete struct {
	Name  string   `arg:"" help:"The tenant."`
	Sure  sureFlag `embed:""`
	Flags apiFlags `embed:""`
}

func (tenantDelete) Help() string {
	return `Delete its namespaces first. This needs a superuser.

Example:

  quire tenant delete acme`
}

func (c *tenantDelete) Run(t terminal) error {
	if err := c.Sure.toDelete(t, "tenant "+printable(c.Name)); err != nil {
		return err
	}
	deleted, err := call(c.Flags, client.DeleteTenant, &adminpb.TenantName{Name: c.Name})
	if err != nil {
		return err
	}
	return t.result(c.Flags, deleted, "Deleted tenant "+deleted.Name+".")
}

func renderTenants(tenants ...*adminpb.Tenant) string {
	rows := [][]string{{"TENANT", "NAMESPACES", "PRODUCE-RATE", "FETCH-RATE"}}
	for _, t := range tenants {
		rows = append(rows, []string{t.Name, number(t.Namespaces), byteLimit(t.ProduceBytesPerSecond, "/s"), byteLimit(t.FetchBytesPerSecond, "/s")})
	}
	return table(rows)
}

func byteLimit(bytes int64, per string) string {
	if bytes == 0 {
		return nothing
	}
	return humanize.IBytes(uint64(bytes)) + per
}
