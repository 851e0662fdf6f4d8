package quiretest_test

import (
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"runtime/debug"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/quiremq/quire/integration/quiretest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestExample(test *testing.T) {
	t = test
	Example()
}

// produce writes a record and returns its offset.
func produce(t *testing.T, broker *quiretest.Node) int64 {
	t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr()), kgo.AllowAutoTopicCreation())
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	record, err := client.ProduceSync(t.Context(), &kgo.Record{Topic: "events"}).First()
	if err != nil {
		t.Fatal(err)
	}
	return record.Offset
}

func TestNodesAreIndependentAndKeepTheirDataAndPortsOverARestart(t *testing.T) {
	a, b := quiretest.Start(t), quiretest.Start(t)
	produce(t, a)
	a.Restart()
	if inA, inB := produce(t, a), produce(t, b); inA != 1 || inB != 0 {
		t.Errorf("got offsets %d and %d, want 1 and 0", inA, inB)
	}

	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	resp, err := client.Get("http://" + a.HTTPAddr() + "/readyz")
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		t.Errorf("/readyz answered %s", resp.Status)
	}
}

func TestNodeLeavesTheProcessAlone(t *testing.T) {
	t.Setenv("QUIRE_SET", "auto.create.topics.enable=false")
	t.Chdir(t.TempDir())
	limit := debug.SetMemoryLimit(-1)
	produce(t, quiretest.Start(t))
	if now := debug.SetMemoryLimit(-1); now != limit {
		t.Errorf("the memory limit went from %d to %d", limit, now)
	}
	if files, err := os.ReadDir("."); err != nil || len(files) > 0 {
		t.Errorf("the working directory holds %v (%v)", files, err)
	}
}

func TestNodeTakesLittleDisk(t *testing.T) {
	produce(t, quiretest.Start(t))
	var total int64
	// A test's temporary directories, the node's among them, are siblings.
	err := filepath.Walk(filepath.Dir(t.TempDir()), func(_ string, file fs.FileInfo, err error) error {
		if err == nil && !file.IsDir() {
			total += file.Size()
		}
		return nil // A file may go while the node runs.
	})
	if t.Logf("%d KiB", total>>10); err != nil || total == 0 || total >= 32<<20 {
		t.Errorf("the node takes %d bytes (%v), want under 32 MiB", total, err)
	}
}

func BenchmarkStartAndStop(b *testing.B) {
	for b.Loop() {
		test := &cleanups{TB: b}
		quiretest.Start(test)
		test.stop()
	}
}

// cleanups lets a benchmark end each node before it starts the next.
type cleanups struct {
	testing.TB
	stop func()
}

func (c *cleanups) Cleanup(stop func()) { c.stop = stop }
