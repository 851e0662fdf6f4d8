package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/quiremq/quire/internal/admin/adminpb"
)

const (
	firstPollPause = 100 * time.Millisecond
	maxPollPause   = 2 * time.Second
)

// follow prints what a node has left, whenever that changes, until it is done.
func follow(t terminal, flags apiFlags, progress *adminpb.Progress, done func(*adminpb.Progress) bool) (*adminpb.Progress, error) {
	var shown string
	var warned []string
	for pause := firstPollPause; !done(progress); pause = min(pause*3/2, maxPollPause) {
		if line := remainder(progress); line != shown {
			fmt.Fprintln(t.notes, line)
			shown = line
		}
		warn(t, progress, warned)
		warned = progress.Warnings
		time.Sleep(pause)
		var err error
		if progress, err = call(flags, client.NodeProgress, &adminpb.NodeRequest{Id: progress.Id}); err != nil {
			return nil, fmt.Errorf("the work goes on, but following it failed: %w", err)
		}
	}
	return progress, nil
}

func remainder(p *adminpb.Progress) string {
	line := fmt.Sprintf("Node %d owns %s", p.Id, counted(p.Owned, "partition"))
	if p.Decommissioning {
		line += fmt.Sprintf(" and holds %s (%s in closed ones)", counted(p.Ledgers, "ledger"), humanize.IBytes(uint64(p.Bytes)))
	}
	return line + "."
}

func warn(t terminal, p *adminpb.Progress, already []string) {
	for _, warning := range p.Warnings {
		if !slices.Contains(already, warning) {
			fmt.Fprintf(t.notes, "Warning: %s.\n", warning)
		}
	}
}
