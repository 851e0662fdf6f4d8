// Package upgrade rolls a build of an imagined next release through a loaded cluster, as docs/upgrade.md says to.
package upgrade

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/integration/internal/load"
)

const (
	refused = "the new command was refused"
	applied = "the new command was applied"
)

type rehearsal struct {
	*harness.Cluster
	t    *testing.T
	load *load.Load
}

func TestRollForwardBackAndForwardToTheFinalize(t *testing.T) {
	present, next := harness.Binary(t), buildNext(t)
	r := rehearsal{t: t, Cluster: harness.StartCluster(t, harness.ClusterOptions{
		Roles: []string{harness.AllRoles, harness.AllRoles, harness.AllRoles, "broker"}, Args: load.NodeArgs(),
	})}
	r.load = load.Start(t, load.Config{Brokers: r.Addrs(), Seed: 1, Partitions: 4, MaxValueBytes: 500, Pause: 20 * time.Millisecond, Shares: true})
	first, last := r.Nodes[0], r.Nodes[3]
	r.quire(first, 0, "cluster upgrade finalize", "nothing to finalize")

	r.roll(next, r.Nodes[:3]...)
	for _, asked := range []*harness.Process{first, last} {
		r.quire(asked, 1, "cluster upgrade finalize --yes", "older release", "node 4")
	}
	r.quire(last, anyAnswer, "cluster status", nextRelease+" on nodes 1-3", fmt.Sprintf("level %d waits for node 4", nextLevel))
	r.roll(next, last)
	r.quire(last, anyAnswer, "cluster status", "waits for quire cluster upgrade finalize")
	r.quire(last, 1, "cluster upgrade finalize", "nothing was changed")
	for _, node := range r.Nodes {
		if log := node.AwaitLog(refused); strings.Contains(log, applied) {
			t.Fatalf("node %d used the new command before the finalize", node.ID())
		}
	}
	harness.Eventually(t, "the next release to write a snapshot", func() bool {
		written, _ := filepath.Glob(filepath.Join(first.DataDir(), "raft", "snapshots", "*[0-9]", "state.bin"))
		return len(written) > 0
	})

	r.roll(present, r.Nodes...)
	r.quire(first, 0, "cluster upgrade finalize --yes", "nothing to finalize")

	// An older node that is down still counts.
	r.roll(next, r.Nodes[1:]...)
	first.Terminate()
	r.quire(last, 1, "cluster upgrade finalize --yes", "older release", "node 1")
	r.roll(next, first)
	r.quire(last, 0, "cluster upgrade finalize --yes", fmt.Sprint("now at level ", nextLevel))
	for _, node := range r.Nodes {
		node.AwaitLog(applied, "the upgrade is finalized")
	}

	// The way back is closed: by the directory, by the replica in it, and by the cluster.
	r.isTurnedAway(first, present, "data directory")
	check(t, os.Remove(filepath.Join(first.DataDir(), "identity.json")))
	r.isTurnedAway(first, present, "metadata")
	r.roll(next, first)
	r.isTurnedAway(last, present, "metadata")
	r.roll(next, last)
	r.load.Verify()
}

func (r rehearsal) roll(binary string, nodes ...*harness.Process) {
	r.t.Helper()
	for _, node := range nodes {
		if !node.Exited() {
			harness.Eventually(r.t, "the node to be safe to stop", func() bool {
				return harness.Launch(r.t, nil, "cluster", "status", "--safe-to-stop", fmt.Sprint(node.ID()), "--api", node.HTTPAddr()).Wait() == 0
			})
		}
		node.UseBinary(binary)
		node.Restart()
		r.load.AwaitRecovery(fmt.Sprint("the restart of node ", node.ID()))
	}
}

func (r rehearsal) isTurnedAway(node *harness.Process, binary, by string) {
	r.t.Helper()
	if !node.Exited() {
		node.Terminate()
	}
	node.UseBinary(binary)
	node.Launch()
	r.ends(node.Command, 1, by, fmt.Sprint("level ", nextLevel), "run that release or a later one")
}

// anyAnswer is for a status, which may or may not be healthy just after a restart.
const anyAnswer = -1

// quire runs this release's command line, which has to work against either.
func (r rehearsal) quire(node *harness.Process, code int, words string, phrases ...string) {
	r.t.Helper()
	r.ends(harness.Launch(r.t, nil, append(strings.Fields(words), "--api", node.HTTPAddr())...), code, phrases...)
}

func (r rehearsal) ends(command *harness.Command, code int, phrases ...string) {
	r.t.Helper()
	got := command.Wait()
	output := command.Stdout() + command.Stderr()
	missing := slices.DeleteFunc(phrases, func(phrase string) bool { return strings.Contains(output, phrase) })
	if code != anyAnswer && got != code || len(missing) > 0 {
		r.t.Fatalf("exit code %d, want %d; missing %q in:\n%s", got, code, missing, output)
	}
}
