package restore_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/internal/admin/adminpb"
)

const tiered = "remote.storage.enable=true"

func backUp(t *testing.T, node *harness.Process) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "backup")
	ends(t, verb(t, node, "metadata", "backup", path), 0, path)
	return path
}

// restoreFrom also takes away the node's own replica.
func restoreFrom(t *testing.T, node *harness.Process, backup string, mentions ...string) {
	t.Helper()
	node.Kill()
	must(t, os.RemoveAll(filepath.Join(node.DataDir(), "raft")))
	ends(t, node.LaunchVerb("", "metadata", "restore", "--yes", "--from", backup), 0, mentions...)
	node.Restart()
}

// lastDrop returns the index of the view by which a bookie has last dropped a ledger.
// The rest of its identity also changes when it deletes a file, as it does soon after a start.
func lastDrop(t *testing.T, node *harness.Process) uint64 {
	const offset = 24 // See docs/formats.md.
	identity, err := os.ReadFile(filepath.Join(node.DataDir(), "bookie", "log", "identity"))
	must(t, err)
	return binary.LittleEndian.Uint64(identity[offset:])
}

func (u *user) transact(topic, id string, end kgo.TransactionEndTry) record {
	u.t.Helper()
	client := u.client(kgo.TransactionalID(id))
	defer client.Close()
	must(u.t, client.BeginTransaction())
	r, err := client.ProduceSync(patiently(u.t), &kgo.Record{Topic: topic, Value: []byte(id)}).First()
	must(u.t, err, client.EndTransaction(patiently(u.t), end))
	return record{r.Offset, id}
}

func (u *user) delete(topic string) {
	u.t.Helper()
	u.admin(func(ctx context.Context, admin *kadm.Client) error {
		_, err := admin.DeleteTopic(ctx, topic)
		return err
	})
}

func TestAnOlderBackupDestroysNothingNewer(t *testing.T) {
	t.Parallel()
	store := harness.NewDirectory(t)
	node := harness.StartProcess(t, store.Args()...)
	u := &user{t: t, seeds: []string{node.Addr()}}
	offload := func(topic string) { ends(t, verb(t, node, "topic", "offload", topic, "--evict"), 0) }
	u.create("orders")
	u.create("cold", tiered)
	orders, cold := u.write("orders"), u.write("cold")
	offload("cold")
	older, olderObjects := backUp(t, node), len(store.Items())

	// These go to the ledger that the older backup knows as open, and the rest to ledgers and an object that it does not know.
	orders = append(orders, u.write("orders")...)
	node.Terminate()
	node.Restart()
	u.create("later")
	newOrders, later, newCold := u.write("orders"), u.write("later"), u.write("cold")
	u.commit("orders", 7)
	offload("cold")
	newer := backUp(t, node)
	objects := len(store.Items())

	restoreFrom(t, node, older, "offsets jump", "Generation 1")
	inBetween := u.write("orders")
	if inBetween[0].offset <= newOrders[len(newOrders)-1].offset {
		t.Fatalf("offset %d is given out again", inBetween[0].offset)
	}
	u.expect("orders", slices.Concat(orders, inBetween))
	u.expect("cold", cold)
	// Deleting goes on, but only of what is this generation's.
	u.delete("orders")
	u.delete("cold")
	u.create("scratch", tiered)
	u.write("scratch")
	offload("scratch")
	u.delete("scratch")
	harness.Eventually(t, "the scratch topic's object to be deleted, and no other", func() bool { return len(store.Items()) == objects })

	restoreFrom(t, node, newer, "Generation 2")
	last := u.write("orders")
	if last[0].offset <= inBetween[len(inBetween)-1].offset {
		t.Fatalf("offset %d is given out again", last[0].offset)
	}
	u.expect("orders", slices.Concat(orders, newOrders, last))
	u.expect("later", later)
	u.expect("cold", slices.Concat(cold, newCold))
	u.expectCommitted("orders", 7)

	restoreFrom(t, node, older, "Generation 3")
	u.expect("cold", cold)
	u.expect("orders", orders)
	before := lastDrop(t, node)
	ends(t, verb(t, node, "metadata", "discard-leftovers"), 1, "nothing was deleted")
	ends(t, verb(t, node, "metadata", "discard-leftovers", "--yes"), 0)
	harness.Eventually(t, "the bookie to drop ledgers", func() bool { return lastDrop(t, node) > before })
	harness.Eventually(t, "the objects that the metadata does not name to be deleted", func() bool { return len(store.Items()) == olderObjects })
	u.expect("cold", cold)
	u.expect("orders", orders)
}

func TestEveryKindOfReaderCrossesTheOffsetsThatARestoreSkips(t *testing.T) {
	t.Parallel()
	node := harness.StartProcess(t, "--set", "log.cleaner.backoff.ms=50")
	u := &user{t: t, seeds: []string{node.Addr()}}
	u.create("orders")
	u.create("empty")
	u.create("table", "cleanup.policy=compact", "min.cleanable.dirty.ratio=0")
	orders := u.write("orders")
	u.write("table")
	u.create("payments")
	u.transact("payments", "aborted before", kgo.TryAbort)
	paid := u.transact("payments", "committed", kgo.TryCommit)
	u.expect("payments", []record{paid}, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	restoreFrom(t, node, backUp(t, node))

	u.transact("payments", "aborted after", kgo.TryAbort)
	u.expect("payments", []record{paid, u.transact("payments", "committed", kgo.TryCommit)}, kgo.FetchIsolationLevel(kgo.ReadCommitted()))

	expectLast := func(want ...record) {
		t.Helper()
		consume, text := verb(t, node, "topic", "consume", "orders", "--last", fmt.Sprint(len(want))), ""
		ends(t, consume, 0)
		for _, r := range want {
			text += r.value + "\n"
		}
		if got := consume.Stdout(); got != text {
			t.Errorf("the last %d records are %q, want %q", len(want), got, text)
		}
	}
	expectLast(orders[1:]...)
	ends(t, verb(t, node, "subscription", "create", "workers", "--topic", "orders", "--type", "shared"), 0)
	u.expect("orders", orders, kgo.ShareGroup("workers"))
	more := u.write("orders")
	expectLast(more[1:]...)
	expectLast(slices.Concat(orders[2:], more)...)
	u.expect("orders", slices.Concat(orders, more), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	u.expect("orders", more, kgo.ConsumeStartOffset(kgo.NewOffset().At(1000)))
	ends(t, verb(t, node, "subscription", "create", "others", "--topic", "orders", "--type", "shared"), 0)
	u.expect("orders", slices.Concat(orders, more), kgo.ShareGroup("others"))
	ends(t, verb(t, node, "subscription", "describe", "others"), 0)

	u.admin(func(ctx context.Context, admin *kadm.Client) error {
		var offsets kadm.Offsets
		offsets.AddOffset("empty", 0, 1000, -1)
		deleted, err := admin.DeleteRecords(ctx, offsets)
		must(t, err, deleted.Error())
		listed, err := admin.ListStartOffsets(ctx, "empty")
		if start := listed["empty"][0].Offset; start != 1000 {
			t.Errorf("the empty topic starts at %d", start)
		}
		return err
	})
	u.expect("empty", u.write("empty"))

	// The same keys again, and then a ledger after theirs, so that compaction drops the first.
	u.written = 3
	table := u.write("table")
	node.Terminate()
	node.Restart()
	table = append(table, u.write("table")...)
	harness.Eventually(t, "compaction to reach across the gap", func() bool {
		client := u.client(kgo.ConsumeTopics("table"))
		defer client.Close()
		first := client.PollRecords(patiently(t), 1).Records()
		return len(first) == 1 && first[0].Offset == table[0].offset
	})
	u.expect("table", table)
}

func TestALedgerThatWasDeletedAfterTheBackupIsALossAndNotAnEmptyLedger(t *testing.T) {
	t.Parallel()
	node := harness.StartProcess(t)
	u := &user{t: t, seeds: []string{node.Addr()}}
	u.create("orders")
	u.write("orders")
	backup := backUp(t, node)
	before := lastDrop(t, node)
	u.delete("orders")
	harness.Eventually(t, "the bookie to drop the ledger", func() bool { return lastDrop(t, node) > before })
	node.Terminate()

	restoreFrom(t, node, backup)
	awaitStatus(t, node, "the partition to be offline", func(s *adminpb.StatusResponse) bool { return s.Offline.GetCount() == 1 })
	ends(t, verb(t, node, "metadata", "discard-leftovers", "--yes"), 1, "no known end")
	ends(t, verb(t, node, "partition", "recover", "orders", "0", "--accept-loss", "--yes"), 0, "Accepted")
	u.expect("orders", u.write("orders"))
}

func TestWhatCannotBeRestoredIsRefused(t *testing.T) {
	t.Parallel()
	node, other := harness.StartProcess(t), harness.StartProcess(t)
	u := &user{t: t, seeds: []string{node.Addr()}}
	u.create("orders")
	orders := u.write("orders")
	backup, foreign := backUp(t, node), backUp(t, other)
	if info, err := os.Stat(backup); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the backup is %v (%v)", info, err)
	}
	whole, err := os.ReadFile(backup)
	cut := backup + ".cut"
	must(t, err, os.WriteFile(cut, whole[:len(whole)-1], 0o600))
	ends(t, verb(t, node, "metadata", "backup", filepath.Join(backup, "x")), 1, "nothing was saved")
	ends(t, verb(t, node, "metadata", "discard-leftovers", "--yes"), 1, "never restored")
	ends(t, node.LaunchVerb("", "metadata", "restore", "--yes"), 1, "stop that node")

	u.create("later")
	node.Terminate()
	for from, mentions := range map[string]string{cut: "damaged", foreign: "is of cluster", backup + ".absent": "no such file"} {
		ends(t, node.LaunchVerb("", "metadata", "restore", "--yes", "--from", from), 1, mentions)
	}
	ends(t, node.LaunchVerb("", "metadata", "restore", "--from", backup), 1, "NEWER", "nothing was changed")
	ends(t, node.LaunchVerb("", "metadata", "restore", "--yes"), 1, "old copy")
	node.Restart()
	u.expect("orders", append(orders, u.write("orders")...))
	awaitStatus(t, node, "no restore to show", func(s *adminpb.StatusResponse) bool { return s.Restore == nil })

	// A backup brings a cluster's topics to a new disk too, though not its records.
	other.Wipe()
	ends(t, other.LaunchVerb("", "metadata", "restore", "--yes"), 1, "no replica")
	ends(t, other.LaunchVerb("", "metadata", "restore", "--yes", "--json", "--from", foreign), 0, `"next_generation": 1`)
	other.Restart()
}
