package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"
)

// versionsOfLevel is the library's number for those that the subject's level compares with.
const versionsOfLevel schemaVersion = -2

type schemaCheck struct {
	Schema   schemaArgs    `embed:""`
	Against  schemaVersion `placeholder:"VERSION" help:"Compare with this version alone (default: with those that the subject's level names)."`
	Registry registryFlags `embed:""`
}

func (schemaCheck) Help() string {
	return `Nothing is registered. The exit code is 0 if the schema is compatible, 3 if it is not, and 1 if it is invalid or could not be checked.

Examples:

  quire schema check orders-value order.avsc
  quire schema check orders-value order.avsc --against 1 --json`
}

func (c *schemaCheck) validate() error { return c.Schema.check() }

func (c *schemaCheck) Run(t terminal) error {
	r, schema, err := c.Schema.open(t, c.Registry)
	if err != nil {
		return err
	}
	subject := c.Schema.Subject
	verdict, err := ask(r, func(ctx context.Context) (sr.CheckCompatibilityResult, error) {
		return r.client.CheckCompatibility(ctx, string(subject), int(cmp.Or(c.Against, versionsOfLevel)), schema)
	}, sr.Verbose, c.Schema.params())
	if err != nil {
		return adviseListing(c.Schema.blame(err), subject)
	}
	if !verdict.Is {
		lines := append([]string{fmt.Sprintf("Not compatible with %s:", subject)}, verdict.Messages...)
		return cmp.Or(t.plainResult(r.flags, verdict, strings.Join(lines, "\n  ")), errNo)
	}
	text, err := c.describeSuccess(r)
	if err != nil {
		return err
	}
	return t.plainResult(r.flags, verdict, text)
}

// describeSuccess shows when nothing was compared, as with a misspelt subject.
func (c *schemaCheck) describeSuccess(r registry) (string, error) {
	subject := c.Schema.Subject
	latest, err := r.version(subject, latestVersion, false)
	if isRefusal(err, sr.ErrSubjectNotFound) {
		return fmt.Sprintf("The schema is valid, and %s has no version to compare it with.", subject), nil
	} else if err != nil {
		return "", err
	}
	level, err := ask(r, func(ctx context.Context) (sr.CompatibilityLevel, error) {
		config := r.client.Compatibility(ctx, latest.Subject)[0]
		return config.Level, config.Err
	}, sr.DefaultToGlobal)
	switch {
	case level == sr.CompatNone:
		return fmt.Sprintf("The schema is valid, and %s compares nothing, as its level is NONE.", subject), err
	case c.Against != 0:
		return fmt.Sprintf("Compatible with version %s of %s, at the level %s.", c.Against, subject, level), err
	default:
		return fmt.Sprintf("Compatible with %s, at the level %s.", subject, level), err
	}
}
