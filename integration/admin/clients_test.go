package admin

import (
	"bytes"
	"context"
	"errors"
	"os/exec"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/integration/quiretest"
)

func newClient(t *testing.T, addr string, opts ...kgo.Opt) (context.Context, *kgo.Client) {
	t.Helper()
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(addr))...)
	must(t, err)
	t.Cleanup(client.Close)
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	t.Cleanup(cancel)
	return ctx, client
}

// tool runs a program to its end.
func tool(t *testing.T, input, path string, args ...string) (stdout, stderr string, err error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	var out, errOut bytes.Buffer
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &out, &errOut
	err = cmd.Run()
	if ctx.Err() != nil {
		t.Fatalf("%s %v did not end:\n%s%s", path, args, &out, &errOut)
	}
	return out.String(), errOut.String(), err
}

func mustRun(t *testing.T, input, path string, args ...string) string {
	t.Helper()
	stdout, stderr, err := tool(t, input, path, args...)
	if err != nil {
		t.Fatalf("%s %v: %v\n%s%s", path, args, err, stdout, stderr)
	}
	return stdout
}

func wantText(t *testing.T, output string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(output, part) {
			t.Errorf("want %q in:\n%s", part, output)
		}
	}
}

func TestKadmManagesATopicThatTakesRecords(t *testing.T) {
	ctx, client := newClient(t, quiretest.Start(t).Addr(), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	admin := kadm.NewClient(client)

	created, err := admin.CreateTopic(ctx, 1, -1, map[string]*string{"cleanup.policy": new("compact")}, "orders")
	must(t, err)
	want(t, "created policy", created.Configs["cleanup.policy"].Value, new("compact"))
	grown, err := admin.UpdatePartitions(ctx, 3, "orders")
	must(t, errors.Join(err, grown.Error()))
	must(t, client.ProduceSync(ctx, &kgo.Record{Topic: "orders", Partition: 2, Key: []byte("k")}).FirstErr())
	if err := client.ProduceSync(ctx, &kgo.Record{Topic: "orders"}).FirstErr(); !errors.Is(err, kerr.InvalidRecord) {
		t.Errorf("a compacted topic answers a record without a key with %v", err)
	}

	topics, err := admin.ListTopics(ctx)
	must(t, err)
	want(t, "topics", topics.Names(), []string{"orders"})
	want(t, "partitions", len(topics["orders"].Partitions), 3)
	brokers, err := admin.DescribeBrokerConfigs(ctx, 1)
	must(t, errors.Join(err, only(t, brokers).Err))

	_, err = admin.DeleteTopic(ctx, "orders")
	must(t, err)
	if _, err := admin.DeleteTopic(ctx, "orders"); !errors.Is(err, kerr.UnknownTopicOrPartition) {
		t.Errorf("a second deletion gets %v", err)
	}
}

func TestKcatListsAnAutoCreatedTopic(t *testing.T) {
	kcat, addr := harness.Kcat(t), quiretest.Start(t, quiretest.Set("num.partitions", "2")).Addr()
	mustRun(t, "hello\n", kcat, "-b", addr, "-P", "-t", "orders", "-X", "enable.idempotence=true")
	wantText(t, mustRun(t, "", kcat, "-b", addr, "-L"),
		"broker 1 at "+addr+" (controller)", "1 topics:", `topic "orders" with 2 partitions`, "partition 1, leader 1, replicas: 1, isrs: 1")
}
