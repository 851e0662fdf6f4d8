package chaos_test

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"

	"github.com/prometheus/common/expfmt"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/integration/internal/trend"
)

const mebibyte = 1 << 20

// gauges are the metrics that must level off.
var gauges = []struct {
	name, metric string
	unit, slack  float64
}{
	{"live heap, MiB", "go_memstats_heap_alloc_bytes", mebibyte, 2},
	{"resident, MiB", "process_resident_memory_bytes", mebibyte, 8},
	{"goroutines", "go_goroutines", 1, 10},
	{"open files", "process_open_fds", 1, 5},
}

// directories are the parts of a data directory. Raft's log gains about 6 MiB in a quarter of 30 minutes until it is cut.
var directories = []struct {
	name, role string
	slack      float64
}{{"bookie", "bookie", 16}, {"raft", "meta", 3}}

// usage is what a cluster, its store and the test itself take up, after each fault.
type usage struct {
	*cluster
	series  []*trend.Series
	quarter int
}

func (u *usage) add(name string, slack, value float64) {
	at := slices.IndexFunc(u.series, func(s *trend.Series) bool { return s.Name == name })
	if at < 0 {
		at, u.series = len(u.series), append(u.series, &trend.Series{Name: name, Slack: slack})
	}
	samples := &u.series[at].Samples[u.quarter]
	*samples = append(*samples, value)
}

func (u *usage) sample(quarter int) {
	u.quarter = quarter
	for node, p := range u.nodes {
		// What a process takes varies with its age.
		name, leeway := fmt.Sprintf("node %d: ", node+1), 2.0
		if slices.Contains(u.spared, node) {
			name, leeway = fmt.Sprintf("node %d, never killed: ", node+1), 1
		}
		u.sampleProcess(name, p, leeway)
		for _, dir := range directories {
			if slices.Contains(u.with(dir.role), node) {
				size, files := diskUse(filepath.Join(p.DataDir(), dir.name))
				u.add(name+dir.name+"/, MiB", dir.slack, float64(size)/mebibyte)
				u.add(name+dir.name+"/, files", 3, float64(files))
			}
		}
	}

	objects, unfinished := u.listStore()
	var stored int64
	for _, key := range objects {
		size, _ := u.store.Size(u.t.Context(), key) // It may just have been deleted.
		stored += size
	}
	u.add("the store: MiB", 4, float64(stored)/mebibyte)
	u.add("the store: objects and uploads", 50, float64(len(objects)+len(unfinished)))

	var own runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&own)
	u.add("the test: live heap, MiB", 8, float64(own.HeapAlloc)/mebibyte)
}

func (u *usage) sampleProcess(name string, p *harness.Process, leeway float64) {
	// It takes two collections to empty the pools, and leave only what is live.
	for range 2 {
		u.get(p, "/debug/pprof/heap?gc=1")
	}
	families, err := new(expfmt.TextParser).TextToMetricFamilies(bytes.NewReader(u.get(p, "/metrics")))
	if err != nil {
		u.t.Fatal(err)
	}
	for _, g := range gauges {
		found := families[g.metric].GetMetric()
		if len(found) != 1 {
			u.t.Fatalf("%shas %d series of %s, and should have one", name, len(found), g.metric)
		}
		u.add(name+g.name, leeway*g.slack, found[0].GetGauge().GetValue()/g.unit)
	}
	// A broker's caches tell how much of a rise in its heap is bounded.
	if caches := families["quire_cache_bytes"].GetMetric(); len(caches) > 0 {
		var cached float64
		for _, cache := range caches {
			cached += cache.GetGauge().GetValue()
		}
		u.add(name+"caches, MiB", leeway*4, cached/mebibyte)
	}
}

func (c *cluster) get(p *harness.Process, path string) (body []byte) {
	c.ensure("GET "+path, func() error {
		req, err := http.NewRequestWithContext(c.t.Context(), http.MethodGet, c.access.url(p)+path, nil)
		if err != nil {
			return err
		}
		resp, err := c.access.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if body, err = io.ReadAll(resp.Body); resp.StatusCode != http.StatusOK {
			return fmt.Errorf("%s: %s", resp.Status, body)
		}
		return err
	})
	return body
}

// diskUse counts the blocks that files have been given. It passes over those that go meanwhile.
func diskUse(dir string) (size int64, files int) {
	const blockBytes = 512
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		var stat syscall.Stat_t
		if err == nil && !entry.IsDir() && syscall.Lstat(path, &stat) == nil {
			size, files = size+stat.Blocks*blockBytes, files+1
		}
		return nil
	})
	return size, files
}

// print also saves every sample with the logs.
func (u *usage) print() {
	u.t.Logf("usage:\n%s", trend.Table(u.series))
	for _, s := range u.series {
		u.appendLog("usage.log", fmt.Sprintf("%s %.1f\n", s.Name, s.Samples))
	}
}

// saveProfiles keeps what would show where a spared node leaks.
func (u *usage) saveProfiles(shift int) {
	for _, node := range u.spared {
		prefix := fmt.Sprintf("node-%d-shift-%d-", node+1, shift)
		u.appendLog(prefix+"heap.pprof", string(u.get(u.nodes[node], "/debug/pprof/heap?gc=1")))
		u.appendLog(prefix+"goroutines.txt", string(u.get(u.nodes[node], "/debug/pprof/goroutine?debug=1")))
	}
}

func (u *usage) check() {
	for _, s := range u.series {
		if verdict := s.Verdict(); verdict != trend.Level {
			u.t.Errorf("%s: %s", s.Name, verdict)
		}
	}
}
