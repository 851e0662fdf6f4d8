// Package cluster_test forms clusters of real processes, and takes nodes away from them.
package cluster_test

import (
	"context"
	"net/http"
	"strconv"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/admin/adminpb/adminpbconnect"
)

const (
	topic      = "orders"
	partitions = 6
)

var groups = []string{"billing", "shipping", "audit", "search"}

func must(t *testing.T, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

// user writes numbered records to every partition, commits after them in
// several groups, and checks that all of it is still there.
type user struct {
	t      *testing.T
	seeds  []string
	client *kgo.Client
	admin  *kadm.Client
	rounds int64
}

func newUser(t *testing.T, seeds ...string) *user {
	u := &user{t: t}
	u.connect(seeds...)
	_, err := u.admin.CreateTopic(u.ctx(), partitions, -1, nil, topic)
	must(t, err)
	return u
}

func (u *user) connect(seeds ...string) {
	u.seeds = seeds
	u.client = u.newClient(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.StopProducerOnDataLossDetected())
	u.admin = kadm.NewClient(u.client)
}

func (u *user) newClient(opts ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(u.seeds...), kgo.MetadataMinAge(100*time.Millisecond),
		kgo.RequestRetries(1000), kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }))...)
	must(u.t, err)
	u.t.Cleanup(client.Close)
	return client
}

func (u *user) ctx() context.Context {
	ctx, cancel := context.WithTimeout(u.t.Context(), harness.Patience)
	u.t.Cleanup(cancel)
	return ctx
}

func (u *user) write() {
	u.t.Helper()
	var records []*kgo.Record
	var offsets kadm.Offsets
	for p := range int32(partitions) {
		records = append(records, &kgo.Record{Topic: topic, Partition: p, Value: strconv.AppendInt(nil, u.rounds, 10)})
		offsets.AddOffset(topic, p, u.rounds+1, -1)
	}
	// A cancelled context does not end an idempotent produce.
	produced := make(chan error, 1)
	go func() { produced <- u.client.ProduceSync(u.t.Context(), records...).FirstErr() }()
	select {
	case err := <-produced:
		must(u.t, err)
	case <-time.After(harness.Patience):
		u.t.Fatal("the records were not acknowledged")
	}
	for _, group := range groups {
		must(u.t, u.admin.CommitAllOffsets(u.ctx(), group, offsets))
	}
	u.rounds++
}

func (u *user) check() {
	u.t.Helper()
	consumer := u.newClient(kgo.ConsumeTopics(topic))
	defer consumer.Close()
	var next [partitions]int64
	for read := int64(0); read < partitions*u.rounds; {
		fetches := consumer.PollFetches(u.ctx())
		must(u.t, fetches.Err())
		for r := range fetches.RecordsAll() {
			if want := next[r.Partition]; r.Offset != want || string(r.Value) != strconv.FormatInt(want, 10) || want >= u.rounds {
				u.t.Fatalf("partition %d has %q at offset %d, want record %d of %d", r.Partition, r.Value, r.Offset, want, u.rounds)
			}
			next[r.Partition]++
			read++
		}
	}
	for _, group := range groups {
		stored, err := u.admin.FetchOffsets(u.ctx(), group)
		must(u.t, err, stored.Error())
		for p := range int32(partitions) {
			if got := stored[topic][p].At; got != u.rounds {
				u.t.Fatalf("%s has offset %d in partition %d, want %d", group, got, p, u.rounds)
			}
		}
	}
}

func status(t *testing.T, asked *harness.Process) *adminpb.StatusResponse {
	t.Helper()
	client := adminpbconnect.NewAdminServiceClient(http.DefaultClient, "http://"+asked.HTTPAddr()+"/api")
	resp, err := client.Status(t.Context(), connect.NewRequest(&adminpb.StatusRequest{}))
	must(t, err)
	return resp.Msg
}

// awaitRedundant waits until there are that many nodes, all up, and every record and commit has its three copies.
func awaitRedundant(t *testing.T, asked *harness.Process, nodes int) {
	t.Helper()
	var last *adminpb.StatusResponse
	defer func() {
		if t.Failed() {
			t.Log(last)
		}
	}()
	harness.Eventually(t, "the cluster is redundant", func() bool {
		last = status(t, asked)
		return last.Healthy && len(last.Nodes) == nodes && last.VotersUp == 3 && last.SingleCopy.GetCount() == 0
	})
}
