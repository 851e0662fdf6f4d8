package main

import (
	"context"
	"fmt"
	"net/http"

	"github.com/twmb/franz-go/pkg/sr"
)

type schemaRegister struct {
	Schema   schemaArgs    `embed:""`
	Registry registryFlags `embed:""`
}

func (schemaRegister) Help() string {
	return `The schema must be compatible with the subject, which is created if it is missing. One that the subject has already keeps its version and its id, so it is safe to run this again.

Examples:

  quire schema register orders-value order.avsc
  quire schema register orders-value order.proto --reference money.proto=money:1
  quire schema register orders-value - --type json < order.json`
}

func (c *schemaRegister) validate() error { return c.Schema.check() }

func (c *schemaRegister) Run(t terminal) error {
	r, schema, err := c.Schema.open(t, c.Registry)
	if err != nil {
		return err
	}
	subject := c.Schema.Subject
	// The answer to registering does not say whether the version is new.
	known, err := ask(r, func(ctx context.Context) (sr.SubjectSchema, error) {
		return r.client.LookupSchema(ctx, string(subject), schema)
	}, c.Schema.params())
	if err != nil && !isRefusal(err, sr.ErrSubjectNotFound, sr.ErrSchemaNotFound) {
		return c.Schema.blame(err)
	}
	entry, err := ask(r, func(ctx context.Context) (entry schemaEntry, err error) {
		err = r.client.Do(ctx, http.MethodPost, versionsPath(subject), schema, &entry)
		return entry, err
	}, c.Schema.params())
	if err != nil {
		return advise(c.Schema.blame(err), "change the schema until quire schema check passes, or the subject's level with PUT /config/SUBJECT", sr.ErrIncompatibleSchema)
	}
	entry.Subject = string(subject)
	text := fmt.Sprintf("Registered version %d of %s, with id %d.", entry.Version, subject, entry.ID)
	if known.Version == int(entry.Version) {
		text = fmt.Sprintf("That is version %d of %s already, with id %d.", entry.Version, subject, entry.ID)
	}
	return t.plainResult(r.flags, entry, text)
}
