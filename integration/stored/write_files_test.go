package stored_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/internal/harness"
)

// writeDenseFiles fills most of a log file on each bookie with a record that stays, so that the cleaner leaves it
// alone. It returns those files, and the ones that are written next.
func (s *site) writeDenseFiles() (dense, next []string) {
	l := s.createTopic(root, "dense", 1, fmt.Sprintf(`"min.insync.replicas": "%d"`, s.Cluster.Nodes))[0]
	s.produceTogether(l, kgo.NoCompression(), &kgo.Record{Value: make([]byte, 900<<10)})
	s.send(root, adminAPI+"AlterTopic", `{"topic": "dense", "unset": ["min.insync.replicas"]}`)
	dense = s.newestFiles()
	s.stop()
	s.start()
	return dense, s.newestFiles()
}

func (s *site) newestFiles() (newest []string) {
	for i := range s.nodes {
		files, err := filepath.Glob(s.path(nodeDir(i+1), "bookie", "log", "*.log"))
		must(s.t, err)
		newest = append(newest, slices.Max(files))
	}
	return newest
}

// awaitCleaner waits until what is needed of some log files exists only as the cleaner's copies.
func (s *site) awaitCleaner(files []string) {
	for _, file := range files {
		harness.Eventually(s.t, file+" to be cleaned", func() bool { return isGone(file) })
	}
}

func isGone(file string) bool {
	_, err := os.Stat(file)
	return err != nil
}
