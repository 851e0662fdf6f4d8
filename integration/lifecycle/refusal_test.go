package lifecycle_test

import (
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/quiremq/quire/integration/internal/harness"
)

func TestPortInUse(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer taken.Close()
	for _, flag := range []string{"--kafka-listen", "--http-listen", "--cluster-listen"} {
		dir := filepath.Join(t.TempDir(), "data")
		expectRefusal(t, serve(t, flag, taken.Addr().String(), "--data-dir", dir), taken.Addr().String(), "already in use", flag)
		_, err := os.Stat(dir)
		equal(t, "the data directory is absent", os.IsNotExist(err), true)
	}
}

func TestLockedDataDirectory(t *testing.T) {
	p := harness.StartProcess(t)
	expectRefusal(t, serve(t, "--data-dir", p.DataDir()), p.DataDir(), "locked", "--data-dir")
	produce(t, p.Addr(), "undisturbed")
}

func TestBadOptions(t *testing.T) {
	file := filepath.Join(t.TempDir(), "quire.yaml")
	check(t, os.WriteFile(file, []byte("rack: a\nlog-levl: debug\n"), 0o600))
	expectRefusal(t, serve(t, "--config", file), "quire.yaml:2", `"log-levl"`, `"log-level"`)
	expectRefusal(t, serve(t, "--set", "num.partitons=3"), "num.partitons", "num.partitions")
	expectRefusal(t, serve(t, "--datadir", "x"), "--datadir", "--data-dir")
	expectRefusal(t, serve(t, "--kafka-advertise", "0.0.0.0:9092"), "wildcard", "--kafka-advertise")
	expectRefusal(t, serve(t, "--data-dir", file), file, "not a directory", "--data-dir")
	expectRefusal(t, harness.Launch(t, nil, "srve"), `"serve"`)
}

// stoppedNode returns the data directory of node 7, which holds one record.
func stoppedNode(t *testing.T) string {
	p := harness.StartProcess(t, "--node-id", "7")
	produce(t, p.Addr(), "kept")
	p.Terminate()
	return p.DataDir()
}

func expectIntact(t *testing.T, dir string) {
	t.Helper()
	ready := serve(t, "--data-dir", dir).AwaitReady()
	equal(t, "node id", ready.Node, 7)
	expectValues(t, ready.Addr(), "kept")
}

func TestDataFromANewerFormatIsLeftAlone(t *testing.T) {
	dir := stoppedNode(t)
	for named, identity := range map[string]string{
		"format 2": `{"node_id": "seven", "version": 2}`,
		"level 99": `{"node_id": "seven", "version": 1, "level": 99}`,
	} {
		check(t, os.WriteFile(filepath.Join(dir, "identity.json"), []byte(identity), 0o600))
		before := fingerprint(t, dir)
		expectRefusal(t, serve(t, "--data-dir", dir), named, "newer release", "run that release")
		equal(t, "files", fingerprint(t, dir), before)
	}
}

func TestAnotherNodesDirectory(t *testing.T) {
	dir := stoppedNode(t)
	expectRefusal(t, serve(t, "--data-dir", dir, "--node-id", "8"), "node 7, not 8", "--node-id")
	expectIntact(t, dir)
}

func TestDamagedIdentityIsRebuiltOnceDeleted(t *testing.T) {
	dir := stoppedNode(t)
	identity := filepath.Join(dir, "identity.json")
	check(t, os.Truncate(identity, 10))
	expectRefusal(t, serve(t, "--data-dir", dir), identity, "damaged", "delete it")
	check(t, os.Remove(identity))
	expectIntact(t, dir)
}

func TestMissingPartStopsStartUpAndCostsNothing(t *testing.T) {
	for name, parts := range map[string][]string{
		"metadata":              {"raft"},
		"metadata and identity": {"raft", "identity.json"},
		"records":               {"bookie"},
	} {
		t.Run(name, func(t *testing.T) {
			dir, aside := stoppedNode(t), t.TempDir()
			move := func(from, to string) {
				for _, part := range parts {
					check(t, os.Rename(filepath.Join(from, part), filepath.Join(to, part)))
				}
			}
			move(dir, aside)
			before := fingerprint(t, filepath.Join(dir, "bookie"))
			expectRefusal(t, serve(t, "--data-dir", dir), filepath.Join(dir, parts[0]), "missing", "put it back")
			equal(t, "the bookie's files", fingerprint(t, filepath.Join(dir, "bookie")), before)
			move(aside, dir)
			expectIntact(t, dir)
		})
	}
}

func TestAnotherClustersMetadataDeletesNothing(t *testing.T) {
	dir, other := stoppedNode(t), stoppedNode(t)
	check(t, os.RemoveAll(filepath.Join(dir, "raft")))
	check(t, os.Rename(filepath.Join(other, "raft"), filepath.Join(dir, "raft")))
	before := fingerprint(t, filepath.Join(dir, "bookie"))
	expectRefusal(t, serve(t, "--data-dir", dir), "belongs to cluster", "put back")
	equal(t, "the bookie's files", fingerprint(t, filepath.Join(dir, "bookie")), before)
}

func TestMetadataFromAnOlderBackupStopsStartUp(t *testing.T) {
	p := harness.StartProcess(t)
	produce(t, p.Addr(), "before")
	p.Terminate()
	raft, backup, current := filepath.Join(p.DataDir(), "raft"), t.TempDir(), filepath.Join(t.TempDir(), "raft")
	check(t, os.CopyFS(backup, os.DirFS(raft)))
	p.Restart()
	produce(t, p.Addr(), "after")
	p.Terminate()

	check(t, os.Rename(raft, current))
	check(t, os.CopyFS(raft, os.DirFS(backup)))
	expectRefusal(t, serve(t, "--data-dir", p.DataDir()), raft+" is older", "same backup")

	check(t, os.RemoveAll(raft))
	check(t, os.Rename(current, raft))
	p.Restart()
	expectValues(t, p.Addr(), "before", "after")
}
