package tiering_test

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/internal/admin/adminpb"
)

const opsRecordBytes = 4096

// opsStore returns a directory that can be moved away, and the flags that name it.
func opsStore(t *testing.T) (dir string, args []string) {
	dir = filepath.Join(t.TempDir(), "store")
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	return dir, []string{"--offload-url", "file://" + dir}
}

func (w *world) expectPhrases(text string, phrases ...string) {
	w.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			w.Errorf("want %q in:\n%s", phrase, text)
		}
	}
}

func (w *world) expectOffset(topic string, timestamp, want int64) {
	w.Helper()
	if got := w.offset(topic, timestamp); got != want {
		w.Errorf("the offset of %s for %d is %d, want %d", topic, timestamp, got, want)
	}
}

func (w *world) offloadResult(args ...string) *adminpb.Offload {
	w.Helper()
	command, offload := harness.Launch(w.T, nil, append([]string{"topic", "offload", "--json", "--api", w.running()[0].HTTPAddr()}, args...)...), new(adminpb.Offload)
	if command.Wait() != 0 {
		w.Fatal(command.Stderr())
	}
	w.must(protojson.Unmarshal([]byte(command.Stdout()), offload))
	return offload
}

// awaitGauge waits for one of the first node's, which is named without its prefix.
func (w *world) awaitGauge(name string, holds func(float64) bool) {
	w.Helper()
	harness.Eventually(w.T, name+" has the value that is expected", func() bool {
		req, err := http.NewRequestWithContext(w.ctx, http.MethodGet, "http://"+w.nodes[0].HTTPAddr()+"/metrics", nil)
		w.must(err)
		resp, err := http.DefaultClient.Do(req)
		w.must(err)
		text, err := io.ReadAll(resp.Body)
		w.must(err, resp.Body.Close())
		_, rest, _ := strings.Cut(string(text), "\n"+name+" ")
		line, _, _ := strings.Cut(rest, "\n")
		value, err := strconv.ParseFloat(line, 64)
		w.must(err)
		return holds(value)
	})
}

func gaugeAt(want int64) func(float64) bool {
	return func(v float64) bool { return v == float64(want) }
}

func gaugeAboveZero(v float64) bool { return v > 0 }

func TestOperatorOffloadsATopic(t *testing.T) {
	t.Parallel()
	dir, args := opsStore(t)
	w := startWorld(t, 1, args...)
	for _, step := range []struct {
		name string
		run  func(*world)
	}{
		{"uploads and evicts", opsUploadsAndEvicts},
		{"refusals", opsRefusals},
		{"after a crash and a restart", opsAfterRestarts},
		{"while the store fails", func(w *world) { opsWhileTheStoreFails(w, dir) }},
		{"a damaged object", func(w *world) { opsDamagedObject(w, dir) }},
		{"turning tiering off", opsTurningTieringOff},
	} {
		t.Run(step.name, func(t *testing.T) { step.run(newWorld(t, w.nodes...)) })
	}
}

// opsUploadsAndEvicts comes first, so that the gauges count only its topic. Of its partitions, two have never been written.
func opsUploadsAndEvicts(w *world) {
	w.create("orders", 3, tiered, smallLedgers, "remote.copy.lag.ms=-1")
	w.write("orders", 0, 10, opsRecordBytes)
	w.expectOffset("orders", latestTiered, -1)

	offload := w.offloadResult("orders")
	if !offload.Done || offload.UploadedBytes < 10*opsRecordBytes || offload.UploadedBytes != offload.Bytes || offload.EvictedBytes != 0 {
		w.Errorf("after the upload: %v", offload)
	}
	w.expectOffset("orders", latestTiered, 9)
	w.expectOffset("orders", earliestLocal, 0)
	w.awaitGauge(`quire_tier_bytes{tier="remote"}`, gaugeAt(offload.Bytes))
	w.awaitGauge(`quire_tier_bytes{tier="local"}`, gaugeAt(offload.Bytes))

	w.expectPhrases(w.quire(0, "topic", "offload", "orders", "--evict"), "to go", "is offloaded", "of which 0 B also on the bookies")
	w.expectOffset("orders", earliestLocal, 10)
	w.awaitGauge(`quire_tier_bytes{tier="local"}`, gaugeAt(0))
	w.expectPhrases(w.quire(0, "cluster", "status"), "0 B on the bookies, 41 KiB in ")

	w.write("orders", 10, 11, opsRecordBytes)
	w.expectWritten("orders", 0, 11, opsRecordBytes)
	w.expectOffset("orders", pendingUpload, 10)
}

func opsRefusals(w *world) {
	w.create("plain", 1)
	w.create("frozen", 1, tiered, "remote.log.copy.disable=true")
	for topic, want := range map[string]string{"plain": tiered, "frozen": "remote.log.copy.disable=false", "missing": "there is no topic"} {
		w.expectPhrases(w.quire(1, "topic", "offload", topic), want)
	}
}

// opsAfterRestarts has no client touch the partition between the start and the offload.
func opsAfterRestarts(w *world) {
	w.create("idle", 1, tiered)
	for i, stop := range []func(){func() { w.nodes[0].Kill() }, w.nodes[0].Terminate} {
		w.write("idle", int64(i), int64(i+1), opsRecordBytes)
		stop()
		w.nodes[0].Restart()
		w.quire(0, "topic", "offload", "idle", "--evict")
		w.expectOffset("idle", earliestLocal, int64(i+1))
	}
	w.nodes[0].Kill()
	w.nodes[0].Restart()
	w.quire(0, "topic", "offload", "idle", "--evict")
	w.expectWritten("idle", 0, 2, opsRecordBytes)
	w.awaitGauge(`quire_cache_bytes{cache="object_store"}`, gaugeAboveZero)
}

func opsWhileTheStoreFails(w *world, dir string) {
	w.create("waiting", 1, tiered)
	w.write("waiting", 0, 1, opsRecordBytes)
	w.must(os.Rename(dir, dir+".away"))
	w.expectPhrases(w.quire(0, "topic", "offload", "waiting", "--no-wait"), "is being offloaded")
	following := harness.Launch(w.T, nil, "topic", "offload", "waiting", "--api", w.nodes[0].HTTPAddr())
	harness.Eventually(w.T, "the progress says why", func() bool { return strings.Contains(following.Stderr(), dir+" does not exist") })
	w.expectPhrases(w.quire(0, "cluster", "status"), "Warning: the uploads of node 1 fail", "to upload")
	for _, name := range []string{"uploads_failing", "upload_lag_bytes", "upload_lag_seconds"} {
		w.awaitGauge("quire_tier_"+name, gaugeAboveZero)
	}

	w.must(os.Rename(dir+".away", dir))
	if following.Wait() != 0 {
		w.Fatal(following.Stderr())
	}
	w.expectOffset("waiting", latestTiered, 0)
	w.awaitGauge("quire_tier_uploads_failing", gaugeAt(0))
	w.awaitGauge("quire_tier_upload_lag_bytes", gaugeAt(0))
}

func opsDamagedObject(w *world, dir string) {
	before, err := filepath.Glob(dir + "/*/*")
	w.must(err)
	w.create("damaged", 1, tiered)
	w.write("damaged", 0, 3, opsRecordBytes)
	w.quire(0, "topic", "offload", "damaged", "--evict")
	w.nodes[0].Restart()
	objects, err := filepath.Glob(dir + "/*/*")
	w.must(err)
	if objects = slices.DeleteFunc(objects, func(name string) bool { return slices.Contains(before, name) }); len(objects) != 1 {
		w.Fatalf("the new objects are %q", objects)
	}
	aside := filepath.Join(w.TempDir(), "object")
	w.must(os.Rename(objects[0], aside))

	reader := w.connect(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{"damaged": {0: kgo.NewOffset().At(0)}}))
	w.awaitGauge("quire_tier_damaged_ledgers", gaugeAt(1))
	reader.Close()
	status := w.quire(3, "cluster", "status")
	w.expectPhrases(status, "1 offline", "offsets 0 to 2", filepath.Base(objects[0]), "Put a damaged object back")
	w.expectPhrases(w.quire(1, "partition", "recover", "damaged", "0"), "offsets 0 to 2", "put the object back")

	w.must(os.Rename(aside, objects[0]))
	w.expectWritten("damaged", 0, 3, opsRecordBytes)
	w.awaitGauge("quire_tier_damaged_ledgers", gaugeAt(0))
	w.quire(0, "cluster", "status")
}

func opsTurningTieringOff(w *world) {
	const deleting = "remote.log.delete.on.disable=true"
	w.expectPhrases(w.quire(1, "namespace", "update", "public/default", "--set", deleting), "cannot be a default")
	w.quire(0, "namespace", "update", "public/default", "--set", tiered)
	for topic, settings := range map[string][]string{"heir": {deleting}, "kept": nil, "dropped": nil} {
		w.create(topic, 1, settings...)
		w.write(topic, 0, 2, opsRecordBytes)
		w.quire(0, "topic", "offload", topic, "--evict")
	}
	w.quire(0, "namespace", "update", "public/default", "--unset", "remote.storage.enable")
	w.alter("kept", "remote.storage.enable=false")
	w.alter("dropped", "remote.storage.enable=false", deleting)
	harness.Eventually(w.T, "the records in the store are deleted", func() bool { return w.offset("dropped", earliest) == 2 })
	for _, topic := range []string{"heir", "kept"} {
		w.expectOffset(topic, earliest, 0)
		w.expectOffset(topic, latestTiered, -1)
		w.expectWritten(topic, 0, 2, opsRecordBytes)
	}
}

func TestTieringNeedsAnObjectStore(t *testing.T) {
	t.Parallel()
	w := startWorld(t, 1)
	expectReported := func(want string) {
		t.Helper()
		described, err := w.admin.DescribeBrokerConfigs(w.ctx, 1)
		w.must(err)
		for _, c := range described[0].Configs {
			if c.Key == "remote.log.storage.system.enable" && c.MaybeValue() == want {
				return
			}
		}
		t.Errorf("remote.log.storage.system.enable is not %s", want)
	}
	expectReported("false")
	w.create("orders", 1)
	const name, kind = "remote.storage.enable", kmsg.ConfigResourceTypeTopic
	conn := harness.Dial(t, w.nodes[0].Addr())
	created := harness.Do[*kmsg.CreateTopicsResponse](conn, &kmsg.CreateTopicsRequest{Version: 5, TimeoutMillis: 30_000, Topics: []kmsg.CreateTopicsRequestTopic{
		{Topic: "new", NumPartitions: 1, ReplicationFactor: 1, Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: name, Value: new("true")}}},
	}}).Topics[0]
	replaced := harness.Do[*kmsg.AlterConfigsResponse](conn, &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{
		{ResourceType: kind, ResourceName: "orders", Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: name, Value: new("true")}}},
	}}).Resources[0]
	altered := harness.Do[*kmsg.IncrementalAlterConfigsResponse](conn, &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{
		{ResourceType: kind, ResourceName: "orders", Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: name, Value: new("true")}}},
	}}).Resources[0]
	for i, err := range []error{errorOf(created.ErrorCode, created.ErrorMessage), errorOf(replaced.ErrorCode, replaced.ErrorMessage), errorOf(altered.ErrorCode, altered.ErrorMessage)} {
		if err == nil {
			t.Fatalf("request %d turned tiering on", i)
		}
		w.expectPhrases(err.Error(), "INVALID_CONFIG", "--offload-url")
	}
	w.expectPhrases(w.quire(1, "namespace", "update", "public/default", "--set", tiered), "--offload-url")
	w.expectPhrases(w.quire(1, "topic", "offload", "orders"), "--offload-url")

	_, args := opsStore(t)
	w.nodes[0].AddArgs(args...)
	w.nodes[0].Restart()
	expectReported("true")
	w.alter("orders", tiered)
}

func TestNodeWithOnlyEvictedLedgersLeavesWithoutCopying(t *testing.T) {
	t.Parallel()
	_, args := opsStore(t)
	cluster := harness.StartCluster(t, harness.ClusterOptions{Args: slices.Concat(quickSettings, args), Roles: []string{harness.AllRoles, "broker,bookie"}})
	w := newWorld(t, cluster.Nodes...)
	w.create("orders", 1, tiered, smallLedgers)
	w.quire(0, "node", "drain", "1")
	w.write("orders", 0, 10, opsRecordBytes)
	w.quire(0, "node", "undrain", "1")
	w.expectPhrases(w.quire(3, "cluster", "status", "--safe-to-stop", "2"), "last live copy of records of orders/0")

	w.quire(0, "node", "drain", "2")
	w.quire(0, "topic", "offload", "orders", "--evict")
	w.quire(0, "cluster", "status", "--safe-to-stop", "2")
	cluster.Nodes[1].Kill()
	w.expectPhrases(w.quire(0, "node", "decommission", "2"), "has been removed")
	w.quire(0, "cluster", "status")
	newWorld(t, cluster.Nodes[0]).expectWritten("orders", 0, 10, opsRecordBytes)
}
