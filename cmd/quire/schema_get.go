package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"
)

type schemaGet struct {
	Subject  subjectName   `arg:"" optional:"" help:"The subject."`
	Version  schemaVersion `arg:"" optional:"" help:"A version's number (default: latest)."`
	ID       *int32        `name:"id" placeholder:"ID" help:"The schema with this id, as records name it."`
	Deleted  bool          `help:"Also find a deleted version."`
	Registry registryFlags `embed:""`
}

func (schemaGet) Help() string {
	return `Only the schema goes to standard output. Its version, id and references go to standard error.

Examples:

  quire schema get orders-value
  quire schema get orders-value 2 > order.avsc
  quire schema get --id 7 --json`
}

func (c *schemaGet) validate() error {
	if (c.Subject == "") == (c.ID == nil) {
		return errors.New("give either a subject or --id")
	}
	return nil
}

func (c *schemaGet) Run(t terminal) error {
	r, err := c.Registry.open()
	if err != nil {
		return err
	}
	found, err := c.find(r)
	if err != nil {
		return err
	}
	if !r.flags.JSON {
		fmt.Fprintln(t.notes, harmless(describeSchema(found)))
	}
	// Avro and JSON Schema are stored on one line. A file gets that, as indenting could take it past the limit.
	text := found.Text
	if indented := new(bytes.Buffer); isTerminal(t.out) && json.Indent(indented, []byte(text), "", "  ") == nil {
		text = indented.String()
	}
	return t.plainResult(r.flags, found, text)
}

func (c *schemaGet) find(r registry) (storedSchema, error) {
	if c.ID == nil {
		return r.version(c.Subject, cmp.Or(c.Version, latestVersion), c.Deleted)
	}
	found, err := fetch[storedSchema](r, "/schemas/ids/"+number(*c.ID))
	found.ID = *c.ID
	return found, advise(err, "each namespace has its own ids, so log in to that of the topic", sr.ErrSchemaNotFound)
}

func describeSchema(s storedSchema) string {
	text := fmt.Sprintf("%s schema %d", s.Type, s.ID)
	if s.Subject != "" {
		text += fmt.Sprintf(", version %d of %s", s.Version, printable(s.Subject))
	}
	if s.Deleted {
		text += ", deleted"
	}
	lines := []string{text}
	for _, r := range s.References {
		lines = append(lines, fmt.Sprintf("--reference %s=%s:%d", printable(r.Name), printable(r.Subject), r.Version))
	}
	return strings.Join(lines, "\n  ")
}
