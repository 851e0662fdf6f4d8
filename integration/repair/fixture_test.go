// Package repair_test takes copies away from real nodes, and checks that they
// come back by taking the others away too.
package repair_test

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/admin/adminpb/adminpbconnect"
)

const topic = "orders"

var brisk = []string{
	"--set", "offsets.topic.num.partitions=1",
	"--set", "quire.repair.audit.interval.ms=200", "--set", "quire.scrub.interval.ms=200",
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// site is a broker that holds the metadata, and bookies that can all be taken away from it.
type site struct {
	*harness.Cluster
	t       *testing.T
	broker  *harness.Process
	bookies []*harness.Process
	client  *kgo.Client

	valueBytes, written int
}

func startSite(t *testing.T, bookies int, nodeArgs func(i int) []string) *site {
	t.Parallel()
	c := harness.StartCluster(t, harness.ClusterOptions{
		Roles: append([]string{"broker,meta"}, slices.Repeat([]string{"bookie"}, bookies)...), Args: brisk, NodeArgs: nodeArgs,
	})
	s := &site{Cluster: c, t: t, broker: c.Nodes[0], bookies: c.Nodes[1:]}
	s.client = s.newClient()
	return s
}

func (s *site) ctx() context.Context {
	ctx, cancel := context.WithTimeout(s.t.Context(), harness.Patience)
	s.t.Cleanup(cancel)
	return ctx
}

func (s *site) newClient(opts ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(s.broker.Addr()), kgo.DefaultProduceTopic(topic),
		kgo.ProducerLinger(0), kgo.MetadataMinAge(50*time.Millisecond), kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }))...)
	must(s.t, err)
	s.t.Cleanup(client.Close)
	return client
}

func (s *site) createTopic(copies int16, settings map[string]*string) {
	s.t.Helper()
	_, err := kadm.NewClient(s.client).CreateTopic(s.ctx(), 1, copies, settings, topic)
	must(s.t, err)
}

func (s *site) setWriteQuorum(copies string) {
	s.t.Helper()
	change := []kadm.AlterConfig{{Name: "quire.write.quorum", Value: &copies}}
	replies, err := kadm.NewClient(s.client).AlterTopicConfigs(s.ctx(), change, topic)
	must(s.t, err)
	must(s.t, replies[0].Err)
}

// label starts the value of record n, and can be found on a disk.
func label(n int) []byte { return fmt.Appendf(nil, "<record %d>", n) }

// write adds records, each in a batch of its own.
func (s *site) write(count int) {
	s.t.Helper()
	for range count {
		done := make(chan error, 1)
		record := &kgo.Record{Value: append(label(s.written), make([]byte, s.valueBytes)...)}
		s.client.Produce(s.t.Context(), record, func(_ *kgo.Record, err error) { done <- err })
		select {
		case err := <-done:
			must(s.t, err)
		case <-time.After(harness.Patience):
			s.t.Fatalf("record %d was not acknowledged", s.written)
		}
		s.written++
	}
}

// check reads the topic, which must have all that was written except the records given.
func (s *site) check(lost ...int) {
	s.t.Helper()
	consumer, ctx := s.newClient(kgo.ConsumeTopics(topic)), s.ctx()
	defer consumer.Close()
	var records []*kgo.Record
	for n := range s.written {
		if slices.Contains(lost, n) {
			continue
		}
		for len(records) == 0 && ctx.Err() == nil {
			records = consumer.PollFetches(ctx).Records()
		}
		if len(records) == 0 || !bytes.HasPrefix(records[0].Value, label(n)) {
			s.t.Fatalf("record %d is missing", n)
		}
		records = records[1:]
	}
}

func (s *site) api() adminpbconnect.AdminServiceClient {
	return adminpbconnect.NewAdminServiceClient(http.DefaultClient, "http://"+s.broker.HTTPAddr()+"/api")
}

func (s *site) await(what string, holds func(*adminpb.StatusResponse) bool) {
	s.t.Helper()
	var last *adminpb.StatusResponse
	defer func() {
		if s.t.Failed() {
			s.t.Log(last)
		}
	}()
	harness.Eventually(s.t, what, func() bool {
		reply, err := s.api().Status(s.t.Context(), connect.NewRequest(&adminpb.StatusRequest{}))
		must(s.t, err)
		last = reply.Msg
		return holds(last)
	})
}

func (s *site) awaitRedundant() {
	s.t.Helper()
	s.await("no copy is missing", func(status *adminpb.StatusResponse) bool {
		return status.UnderReplicated.GetCount()+status.Offline.GetCount() == 0
	})
}

// logs visits the log files of a node's bookie.
func (s *site) logs(node *harness.Process, visit func(path string, contents []byte)) {
	paths, err := filepath.Glob(filepath.Join(node.DataDir(), "bookie", "log", "*.log"))
	must(s.t, err)
	for _, path := range paths {
		if contents, err := os.ReadFile(path); err == nil { // Or the cleaner has just deleted it.
			visit(path, contents)
		}
	}
}

// stored returns how many of the records written are intact on a node's disk.
func (s *site) stored(node *harness.Process) int {
	found := map[int]bool{}
	s.logs(node, func(_ string, contents []byte) {
		for n := range s.written {
			if !found[n] && bytes.Contains(contents, label(n)) {
				found[n] = true
			}
		}
	})
	return len(found)
}

func (s *site) awaitAllOn(node *harness.Process) {
	s.t.Helper()
	harness.Eventually(s.t, fmt.Sprint("every record is on node ", node.ID()), func() bool { return s.stored(node) == s.written })
}

// rot changes a byte in each copy of a record on a node's disk.
func (s *site) rot(node *harness.Process, n int) {
	s.t.Helper()
	harness.Eventually(s.t, "the record has rotted", func() (rotted bool) {
		s.logs(node, func(path string, contents []byte) {
			at := bytes.Index(contents, label(n))
			if at < 0 {
				return
			}
			file, err := os.OpenFile(path, os.O_WRONLY, 0)
			must(s.t, err)
			defer file.Close()
			_, err = file.WriteAt([]byte{'!'}, int64(at))
			must(s.t, err)
			must(s.t, file.Sync())
			rotted = true
		})
		return rotted
	})
}

// checkWithOnly reads everything through a restarted broker, which has no cache, while the other bookies are dead.
func (s *site) checkWithOnly(survivors ...*harness.Process) {
	s.t.Helper()
	s.broker.Restart()
	s.awaitRedundant()
	for _, node := range s.bookies {
		if !slices.Contains(survivors, node) {
			node.Kill()
		}
	}
	s.check()
}
