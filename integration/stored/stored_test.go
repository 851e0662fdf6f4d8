// Package stored_test holds every release to the data that earlier ones have stored.
//
// Each directory of testdata is a set that "make stored-set" wrote: clusters' files in an archive, and beside
// it the facts, which are what their clients wrote and were told. A set never changes once it is released. If
// this test fails, the product has to change.
//
// This file checks a set, and those named write_* make one.
package stored_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestStoredDataOpensWhole(t *testing.T) {
	clusters, err := filepath.Glob("testdata/[^.]*/[^.]*") // A file manager may leave hidden files.
	if must(t, err); len(clusters) == 0 {
		t.Fatal("testdata has no set")
	}
	for _, dir := range clusters {
		t.Run(filepath.Base(filepath.Dir(dir))+"/"+filepath.Base(dir), func(t *testing.T) {
			t.Parallel()
			checkCluster(t, dir)
		})
	}
}

func checkCluster(t *testing.T, dir string) {
	stored := readFacts(t, dir).Cluster
	for _, address := range stored.Addresses {
		occupy(t, address)
	}
	t.Run("as it was left", func(t *testing.T) {
		s := reopen(t, dir)
		s.start()
		s.readBack(true)
		s.carryOn()
		s.stop()
		s.start()
		s.readBack(false)
		s.carryOn()
	})
	t.Run("from the logs alone", func(t *testing.T) {
		s := reopen(t, dir)
		for i := range s.nodes {
			s.remove(nodeDir(i+1), "bookie", "index")
			s.remove(nodeDir(i+1), "identity.json")
			if stored.WholeLog {
				s.remove(nodeDir(i+1), "raft", "snapshots")
			}
		}
		s.start()
		s.readBack(true)
	})
	if stored.Nodes == 1 {
		t.Run("from the backup", func(t *testing.T) {
			s := reopen(t, dir)
			s.remove(nodeDir(1), "raft")
			s.restore(s.path(backupFile))
			s.grown = true // Offsets jump.
			s.start()
			s.readBack(false)
		})
	}
}

func (s *site) remove(names ...string) {
	_, err := os.Stat(s.path(names...))
	must(s.t, err, os.RemoveAll(s.path(names...)))
}

// readBack checks the facts, and changes nothing.
func (s *site) readBack(untouched bool) {
	for _, u := range s.Users {
		s.send(u.Login, adminAPI+"WhoAmI", "{}")
		s.conn(u.Login, 0)
	}
	for _, r := range s.Retries {
		if got := s.produceBatch(r.As, r.Topic, nil, r.Batch).BaseOffset; got != r.Offset {
			s.t.Fatalf("a retried batch in %s of %s is at offset %d, want %d", r.Topic, r.As, got, r.Offset)
		}
	}
	for _, l := range s.Logs {
		must(s.t, s.compareLog(l))
	}
	for _, a := range s.Answers {
		if untouched || !a.Passing {
			s.checkAnswer(a)
		}
	}
	for _, o := range s.Open {
		s.awaitGroupOffset(o)
	}
}

// carryOn goes on where the clients stopped, and keeps the facts up to date.
func (s *site) carryOn() {
	s.grown = true
	for _, o := range s.Open {
		s.end(o)
	}
	s.appendToAll()
	for _, p := range s.Shares {
		s.drain(p)
	}
	for _, l := range s.Logs {
		s.await("what was written since", func() error { return s.compareLog(l) })
	}
}

// end does nothing to a transaction that it has ended before.
func (s *site) end(o *openTransaction) {
	records := s.log(o.As, o.Topic).Records
	written := &records[slices.IndexFunc(records, func(r record) bool { return r.Offset == o.Offset })]
	if written.Fate != open {
		return
	}
	s.do(o.As, &kmsg.EndTxnRequest{Version: 3, TransactionalID: o.ID, ProducerID: o.Producer, ProducerEpoch: o.Epoch, Commit: o.Commit})
	if written.Fate = aborted; o.Commit {
		written.Fate, o.Stable = "", o.Pending
	}
	s.awaitGroupOffset(o)
}

func (s *site) awaitGroupOffset(o *openTransaction) {
	s.t.Helper()
	s.checkAnswer(&answer{
		As: o.As, Kafka: "OffsetFetch", Request: asJSON(s.t, offsetsRequest(o.Group, false)),
		Reply: fmt.Appendf(nil, `{"Topics": [{"Partitions": [{"Offset": %d}]}]}`, o.Stable),
	})
}

func offsetsRequest(group string, stable bool) *kmsg.OffsetFetchRequest {
	return &kmsg.OffsetFetchRequest{Version: 7, Group: group, RequireStable: stable}
}
