package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/quiremq/quire/internal/admin"
	"github.com/quiremq/quire/internal/durable"
	"github.com/quiremq/quire/internal/raftmeta"
)

type metadataBackup struct {
	File  string   `arg:"" help:"Where to save it. A file of that name is replaced, once the backup has been checked."`
	Flags apiFlags `embed:""`
}

func (metadataBackup) Help() string {
	return `A backup has the topics, their chains of ledgers, the settings, tenants, users, ACLs and schemas. It has no records and no committed offsets: those are in the ledgers. It holds the hashes of passwords, so it needs a superuser, and only its owner can read the file.

Any node answers, with or without a metadata leader, and the cluster does not pause.

Examples:

  quire metadata backup quire-metadata.bak
  quire metadata backup --api 10.0.0.2:8081 --user admin quire-metadata.bak`
}

func (c *metadataBackup) Run(t terminal) error {
	ctx, cancel := context.WithTimeout(context.Background(), c.Flags.Timeout)
	defer cancel()
	reply, err := c.request(ctx)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	var summary metadataSummary
	err = durable.Replace(c.File, func(draft string) error {
		file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		var view *raftmeta.View
		var takenAt time.Time
		view, takenAt, err = raftmeta.ReadBackup(io.TeeReader(reply.Body, file))
		if err = errors.Join(err, file.Close()); err != nil {
			return errors.Join(err, os.Remove(draft))
		}
		summary = summarize(view, takenAt)
		return nil
	})
	switch {
	case err != nil && ctx.Err() != nil:
		return fmt.Errorf("the backup took longer than %s, and %s is as it was: raise --timeout", c.Flags.Timeout, c.File)
	case err != nil:
		return fmt.Errorf("nothing was saved to %s: %w", c.File, err)
	case reply.Header.Get(admin.CurrentHeader) != "true":
		t.warn("the metadata has no leader, so this is what that node last knew")
	}
	return t.plainResult(c.Flags, summary, table(append(summary.rows(), []string{"Saved to", c.File})))
}

func (c *metadataBackup) request(ctx context.Context) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.Flags.API.JoinPath(admin.BackupRoute).String(), nil)
	if err != nil {
		return nil, err
	}
	reply, err := c.Flags.sender.Do(request)
	if err != nil {
		return nil, c.Flags.explain(err)
	}
	if reply.StatusCode == http.StatusOK {
		return reply, nil
	}
	defer reply.Body.Close()
	var refusal struct{ Message string }
	_ = json.NewDecoder(io.LimitReader(reply.Body, 1<<16)).Decode(&refusal) // A stranger's answer has no message.
	switch {
	case reply.StatusCode == http.StatusUnauthorized && c.Flags.isAnonymous():
		return nil, c.Flags.errNoLogin()
	case refusal.Message != "":
		return nil, errors.New(refusal.Message)
	}
	return nil, c.Flags.explain(errors.New(reply.Status))
}
