package main

import (
	"errors"

	"github.com/twmb/franz-go/pkg/sr"
)

type schemaList struct {
	Subject  subjectName   `arg:"" optional:"" help:"List this subject's versions."`
	Prefix   string        `help:"Only the subjects whose names start with this."`
	Deleted  bool          `help:"Also what is deleted, unless permanently."`
	Registry registryFlags `embed:""`
}

type schemaEntries struct {
	Schemas []schemaEntry `json:"schemas"`
}

func (schemaList) Help() string {
	return `Without a subject, each is shown with its latest version. Every namespace has its own registry, and the login chooses it.

Examples:

  quire schema list
  quire schema list --prefix orders
  quire schema list orders-value --deleted`
}

func (c *schemaList) validate() error {
	if c.Subject != "" && c.Prefix != "" {
		return errors.New("give a subject or --prefix, and not both")
	}
	return nil
}

func (c *schemaList) Run(t terminal) error {
	r, err := c.Registry.open()
	if err != nil {
		return err
	}
	var entries []schemaEntry
	if c.Subject != "" {
		entries, err = r.versions(c.Subject, c.Deleted)
	} else {
		entries, err = fetch[[]schemaEntry](r, "/schemas", sr.LatestOnly, sr.SubjectPrefix(c.Prefix), paramIf(c.Deleted, sr.ShowDeleted))
	}
	if err != nil {
		return err
	}
	otherwise := "There are no subjects."
	if c.Prefix != "" {
		otherwise = "No subject starts with " + printable(c.Prefix) + "."
	}
	return t.plainResult(r.flags, schemaEntries{entries}, tableOr(c.rows(entries), otherwise))
}

func (c *schemaList) rows(entries []schemaEntry) [][]string {
	rows := [][]string{{"SUBJECT", "VERSION", "ID", "TYPE"}}
	if c.Deleted {
		rows[0] = append(rows[0], "DELETED")
	}
	for _, e := range entries {
		row := []string{printable(e.Subject), number(e.Version), number(e.ID), e.Type}
		if e.Deleted {
			row = append(row, "yes")
		} else if c.Deleted {
			row = append(row, "no")
		}
		rows = append(rows, row)
	}
	return rows
}
