package subscriptions_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/internal/admin/adminpb"
)

func (w *world) subscription(name string) *adminpb.Subscription {
	w.Helper()
	var details adminpb.SubscriptionDetails
	w.must(protojson.Unmarshal([]byte(w.quire(0, "subscription", "describe", name, "--json")), &details))
	return details.Subscriptions[0]
}

func TestASubscriptionIsCreatedMovedAndDeletedFromANodeThatIsNoBroker(t *testing.T) {
	t.Parallel()
	nodes := harness.StartCluster(t, harness.ClusterOptions{Args: quickSettings, Roles: []string{harness.AllRoles, "bookie"}}).Nodes
	w := newWorld(t, nodes[0])
	w.nodes = nodes
	w.create(topic, 2)
	for hours := 3; hours > 0; hours-- {
		w.must(w.client.ProduceSync(w.ctx, &kgo.Record{Topic: topic, Timestamp: time.Now().Add(-time.Duration(hours) * time.Hour)}).FirstErr())
	}
	w.expectText(w.quire(0, "subscription", "list"), "There are no subscriptions.")
	w.expectText(w.quire(0, "subscription", "create", group, "--topic", topic, "--type", "key_shared"), "Created billing on orders: key_shared, Empty")
	w.quire(0, "subscription", "create", "audit\x1b", "--topic", topic, "--at", "latest")
	w.expectText(w.quire(0, "subscription", "list"), `"audit\x1b" orders failover 0 0 0 B - 0`, "billing orders key_shared 0 3 204 B 3h0m")

	for position, want := range map[string]int64{"150m-ago": 1, "2": 2, "latest": 3, "earliest": 0, "2999-01-01": 3} {
		w.expectText(w.quire(0, "subscription", "seek", group, "--partition", "0", "--to", position), " "+strconv.FormatInt(want, 10))
		if p := w.subscription(group).Partitions[0]; p.GetCursor() != want || p.Backlog.Records != 3-want || (p.Backlog.GetAgeMs()+1000)/3600_000 != 3-want {
			t.Errorf("a seek to %s gave %v", position, p)
		}
	}
	w.expectText(w.quire(0, "subscription", "set-type", group, "shared"), "billing is shared.")

	for want, args := range map[string][]string{
		"already subscribed":                   {"create", group, "--topic", topic},
		"exists as shared":                     {"create", group, "--topic", topic, "--type", "exclusive"},
		`no topic "nope"`:                      {"create", "new", "--topic", "nope"},
		"failover, exclusive, shared or key_s": {"create", "new", "--topic", topic, "--type", "odd"},
		"orders/0 has no offset 9":             {"seek", group, "--to", "9"},
		"has no partition 2":                   {"seek", group, "--to", "latest", "--partition", "2"},
		`no subscription "new"`:                {"describe", "new"},
		"another protocol":                     {"set-type", group, "exclusive"},
		"nothing was deleted":                  {"delete", group},
	} {
		w.expectText(w.quire(1, append([]string{"subscription"}, args...)...), want)
	}
	w.expectText(w.quire(2, "subscription", "seek", group, "--to", "soon"), "is not a position")

	w.quire(0, "subscription", "delete", group, "--topic", topic, "--yes")
	w.expectText(w.quire(0, "subscription", "describe", group), "reads no topic")
	w.quire(0, "subscription", "delete", group, "--yes")
	w.expectText(w.quire(0, "subscription", "create", group, "--topic", topic), "failover")
}

func TestDescribeShowsActiveAndStandByConsumers(t *testing.T) {
	for name, opts := range protocols {
		t.Run(name, func(t *testing.T) {
			w := oneNode(t)
			w.create(topic, 1)
			w.write("a")
			w.must(w.consumer(append(opts, kgo.ClientID("first"))...).PollFetches(w.ctx).Err())
			w.consumer(opts...)
			harness.Eventually(t, "one stands by", func() bool {
				p := w.subscription(group).Partitions[0]
				return len(p.Active) == 1 && len(p.StandBy) == 1 && p.Active[0] != p.StandBy[0] && p.Cursor == nil && p.Backlog.Records == 1
			})
			w.expectText(w.quire(0, "subscription", "describe", group), "with 2 consumers", "ACTIVE STAND-BY", "first 127.0.0.1")
			w.expectText(w.quire(1, "subscription", "seek", group, "--to", "latest"), "has consumers")
			w.expectText(w.quire(1, "subscription", "delete", group, "--yes"), "has consumers")
		})
	}
}

func TestASeekMakesAShareGroupReadAgain(t *testing.T) {
	w := oneNode(t)
	w.create(topic, 1)
	w.shareGroup("shared")
	w.write("abc")
	a := w.join("a")
	a.expect(3, 0, 1, 2)
	w.must(a.say(accept, 0, 1, 2))
	a.leave()
	w.quire(0, "subscription", "seek", group, "--to", "1")
	b := w.join("b")
	b.expect(3, 1, 2)

	// So it does for a session that stays open meanwhile.
	w.must(b.say(accept, 1, 2))
	b.forgets = true
	b.expectNothing()
	w.must(w.heartbeat(b.id, -1))
	w.quire(0, "subscription", "seek", group, "--to", "2")
	w.must(w.heartbeat(b.id, 0))
	b.expect(3, 2)
}
