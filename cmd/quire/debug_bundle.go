package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/quiremq/quire/internal/bundle"
	"github.com/quiremq/quire/internal/version"
)

// gapsShown bounds the warnings about what a bundle lacks. Its manifest has them all.
const gapsShown = 5

type debugVerbs struct {
	Bundle debugBundle `cmd:"" help:"Collect what is needed to understand a cluster's trouble into one archive."`
}

type debugBundle struct {
	File      string        `arg:"" optional:"" help:"The zip file to create (default: quire-debug-TIME.zip)."`
	MaxTopics uint16        `default:"1000" placeholder:"N" help:"Look into this many topics, those in trouble first. All are listed (default: ${default})."`
	Within    time.Duration `default:"5m" placeholder:"DURATION" help:"Stop collecting after this long (default: ${default})."`
	Flags     apiFlags      `embed:""`
}

func (debugBundle) Help() string {
	return `The bundle has the cluster's status and settings, its topics with a summary of their ledgers, its subscriptions, and each node's options, metrics, recent log and profiles. It has names and addresses, but no record and no secret.

What cannot be had is listed in its manifest.json, and is no failure. Ctrl-C keeps what has been collected. A whole bundle needs a superuser.

Examples:

  quire debug bundle
  quire debug bundle incident.zip --profile prod --max-topics 100 --within 1m`
}

func (c *debugBundle) validate() error {
	if c.Within <= 0 {
		return errors.New("--within must be above 0")
	}
	return nil
}

func (c *debugBundle) Run(t terminal) error {
	began := time.Now().UTC()
	name := "quire-debug-" + began.Format("20060102T150405Z")
	file := cmp.Or(c.File, name+".zip")
	archive, err := bundle.Create(file, name)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeoutCause(ctx, c.Within, fmt.Errorf("collecting stopped after %s: raise --within", c.Within))
	defer cancel()
	if err := (&collector{t: t, flags: c.Flags, archive: archive}).collect(ctx, int(c.MaxTopics)); err != nil {
		return errors.Join(err, archive.Discard())
	}

	gaps := archive.Gaps()
	addJSON(archive, struct {
		Created time.Time    `json:"created"`
		API     string       `json:"api"`
		Client  version.Info `json:"client"`
		Missing []bundle.Gap `json:"missing"`
	}{began, c.Flags.API.Host, version.Get(), gaps}, "manifest.json")
	files, bytes, err := archive.Close()
	if err != nil {
		return err
	}
	for _, gap := range gaps[:min(len(gaps), gapsShown)] {
		t.warn("the bundle lacks " + gap.What + ": " + gap.Why)
	}
	text := fmt.Sprintf("Wrote %s: %s, %s.", file, counted(int32(files), "file"), inBytes(bytes))
	if len(gaps) > 0 {
		text += fmt.Sprintf(" Its manifest.json lists the %s that could not be had.", counted(int32(len(gaps)), "part"))
	}
	return t.plainResult(c.Flags, struct {
		File    string       `json:"file"`
		Files   int          `json:"files"`
		Bytes   int64        `json:"bytes"`
		Missing []bundle.Gap `json:"missing"`
	}{file, files, bytes, gaps}, text)
}

// addJSON stores a value as --json would print it.
func addJSON(archive *bundle.Archive, value any, steps ...string) {
	text, err := indentedJSON(value)
	if err != nil {
		archive.Lacks(steps[len(steps)-1], err)
		return
	}
	archive.Add([]byte(harmless(text)), steps...)
}
