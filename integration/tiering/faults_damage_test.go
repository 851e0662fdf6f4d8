package tiering_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/quiremq/quire/integration/internal/harness"
)

// objectFileOf returns the one object in a file:// store whose indexes name a topic.
func (w *world) objectFileOf(dir string, topic [16]byte) (path string, content []byte) {
	w.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, "*", "0*"))
	w.must(err)
	for _, candidate := range paths {
		// Another topic's may be deleted meanwhile.
		if data, _ := os.ReadFile(candidate); bytes.Contains(data, topic[:]) {
			if path != "" {
				w.Fatalf("the topic is in both %s and %s", path, candidate)
			}
			path, content = candidate, data
		}
	}
	if path == "" {
		w.Fatalf("the topic is in none of %v", paths)
	}
	return path, content
}

// replaceObjectFile removes the file if there is no content.
func (w *world) replaceObjectFile(path string, content []byte) {
	w.Helper()
	if content == nil {
		w.must(os.Remove(path))
	} else {
		w.must(os.WriteFile(path, content, 0o600))
	}
}

func (w *world) clusterStatusNames(text string) bool {
	status := harness.Launch(w.T, nil, "cluster", "status", "--api", w.nodes[0].HTTPAddr())
	status.Wait()
	return strings.Contains(status.Stdout(), text)
}

func withBitFlipped(content []byte, at int) []byte {
	content = slices.Clone(content)
	content[at] ^= 1
	return content
}

func TestADamagedObjectIsReportedAndNotServedUntilItIsPutBack(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	w := startWorld(t, 1, "--offload-url", "file://"+dir)
	// The twin has the same records, at the same places.
	_, twin := w.objectFileOf(dir, w.createEvicted("twin"))
	for name, harm := range map[string]func(content []byte, topic [16]byte) []byte{
		"flipped-record": func(content []byte, _ [16]byte) []byte {
			return withBitFlipped(content, bytes.Index(content, valueAt(faultRecords-1, faultValueBytes)))
		},
		"flipped-index": func(content []byte, topic [16]byte) []byte {
			return withBitFlipped(content, bytes.LastIndex(content, topic[:]))
		},
		"truncated": func(content []byte, _ [16]byte) []byte { return content[:len(content)/2] },
		"swapped":   func([]byte, [16]byte) []byte { return twin },
		"missing":   func([]byte, [16]byte) []byte { return nil },
	} {
		topic := w.createEvicted(name) // One at a time, or they would share an object.
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, w.nodes...)
			path, content := w.objectFileOf(dir, topic)
			w.replaceObjectFile(path, harm(content, topic))
			harness.Eventually(t, "the log names the object", func() bool {
				w.expectColdRefused(name)
				return strings.Contains(w.nodes[0].Stdout(), "cannot all be read from the object "+strings.TrimPrefix(path, dir+"/"))
			})
			if !w.clusterStatusNames(filepath.Base(path)) {
				t.Error("the status does not name the object")
			}
			w.expectColdRefused(name)

			w.replaceObjectFile(path, content)
			w.expectWritten(name, 0, faultRecords, faultValueBytes)
			if w.clusterStatusNames(filepath.Base(path)) {
				t.Error("the status still names the object")
			}
		})
	}
}

func TestAnObjectThatIsLostBeforeTheEvictionCostsNoRecord(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	w := startWorld(t, 1, "--offload-url", "file://"+dir)
	harms := map[string]func([]byte) []byte{
		"missing":   func([]byte) []byte { return nil },
		"truncated": func(content []byte) []byte { return content[:len(content)/2] },
	}
	for name, harm := range harms {
		topic := w.create(name, 1, tiered, "remote.log.copy.disable=true")
		w.write(name, 0, 2, faultValueBytes)
		w.nodes[0].Restart() // That closes the ledger.
		w.write(name, 2, 3, faultValueBytes)
		w.alter(name, "remote.log.copy.disable=false")
		harness.Eventually(t, "the upload", func() bool { return w.offset(name, latestTiered) == 1 })
		path, content := w.objectFileOf(dir, topic)
		w.replaceObjectFile(path, harm(content))
		w.alter(name, evictAtOnce)
		w.awaitEvicted(name, 2)
		w.awaitLogged("an object is missing or has changed")
	}
	w.nodes[0].Restart()
	for name := range harms {
		w.expectWritten(name, 0, 3, faultValueBytes)
	}
}

func (w *world) expectColdRefused(topic string) {
	w.Helper()
	if got := w.fetchFromStart(topic)[topic]; got.ErrorCode != kerr.KafkaStorageError.Code || len(got.RecordBatches) > 0 {
		w.Fatalf("a fetch of %s got %d bytes and the error %v", topic, len(got.RecordBatches), kerr.ErrorForCode(got.ErrorCode))
	}
}
