package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/quiremq/quire/internal/admin/adminpb"
)

type upgradeVerbs struct {
	Finalize upgradeFinalize `cmd:"" help:"Let the cluster use what is new in its release, and give up the way back."`
}

type upgradeFinalize struct {
	Sure  sureFlag `embed:""`
	Flags apiFlags `embed:""`
}

func (upgradeFinalize) Help() string {
	return `To upgrade, restart the nodes one by one with the new release. The cluster goes on storing only what the old one can read, so any node can go back the same way.

This ends that, for good. It refuses while a node with an older release is registered, even one that is down. quire cluster status shows who runs what.

Examples:

  quire cluster upgrade finalize`
}

func (c *upgradeFinalize) Run(t terminal) error {
	status, err := call(c.Flags, client.Status, &adminpb.StatusRequest{})
	if err != nil {
		return err
	}
	newest, behind := newestLevel(status)
	if rises := newest > status.Level; rises && len(behind) > 0 {
		return fmt.Errorf("an older release is still registered, on %s: upgrade or decommission those first", nodesNumbered(behind))
	} else if rises && !c.Sure.Yes && !t.confirm(fmt.Sprintf("Go from level %d to %d? No older release can run in this cluster afterwards.", status.Level, newest)) {
		return errors.New("nothing was changed: answer yes, or add --yes")
	}
	reached, err := call(c.Flags, client.FinalizeUpgrade, &adminpb.Level{Level: newest})
	if err != nil {
		return err
	}
	text := fmt.Sprintf("The cluster is now at level %d.", reached.Level)
	if reached.Level == status.Level {
		text = fmt.Sprintf("There is nothing to finalize: the cluster is at level %d, the newest that its nodes know.", reached.Level)
	}
	return t.result(c.Flags, reached, text)
}

// newestLevel returns the highest that a node knows, and the nodes that do not know it.
func newestLevel(s *adminpb.StatusResponse) (newest uint32, behind []int32) {
	newest = s.Level
	for _, node := range s.Nodes {
		newest = max(newest, node.Level)
	}
	for _, node := range s.Nodes {
		if node.Level < newest {
			behind = append(behind, node.Id)
		}
	}
	return newest, behind
}

func nodesNumbered(ids []int32) string {
	if len(ids) == 1 {
		return "node " + runs(ids)
	}
	return "nodes " + runs(ids)
}

// releaseRows say who runs what, and what is left of an upgrade.
func releaseRows(s *adminpb.StatusResponse) [][]string {
	running := map[string][]int32{}
	for _, node := range s.Nodes {
		running[node.Release] = append(running[node.Release], node.Id)
	}
	releases := slices.Sorted(maps.Keys(running))
	if len(releases) > 1 {
		for i, release := range releases {
			releases[i] += " on " + nodesNumbered(running[release])
		}
	}
	rows := [][]string{{"Release", fmt.Sprintf("%s, at level %d", strings.Join(releases, "; "), s.Level)}}
	switch newest, behind := newestLevel(s); {
	case len(behind) > 0:
		return append(rows, []string{"Upgrade", fmt.Sprintf("level %d waits for %s", newest, nodesNumbered(behind))})
	case newest > s.Level:
		return append(rows, []string{"Upgrade", fmt.Sprintf("level %d waits for quire cluster upgrade finalize", newest)})
	}
	return rows
}
