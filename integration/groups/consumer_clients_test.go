package groups

import (
	"regexp"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/integration/quiretest"
)

// brisk are settings under which consumer groups reconcile in a fraction of a second.
var brisk = map[string]string{
	"group.consumer.min.heartbeat.interval.ms": "50",
	"group.consumer.heartbeat.interval.ms":     "50",
	"group.consumer.assignment.interval.ms":    "0",
}

func startBriskNode(t *testing.T) *quiretest.Node {
	t.Helper()
	var options []quiretest.Option
	for name, value := range brisk {
		options = append(options, quiretest.Set(name, value))
	}
	return quiretest.Start(t, options...)
}

func (g *group) awaitConsumerGroup(state string, members int) {
	g.t.Helper()
	harness.Eventually(g.t, "the consumer group is "+state, func() bool {
		d := g.describeConsumer(1)
		return d.State == state && len(d.Members) == members
	})
}

func TestFranzGoSharesPartitionsUnderTheConsumerProtocol(t *testing.T) {
	t.Parallel()
	for assignor, balancer := range map[string]kgo.GroupBalancer{"uniform": kgo.CooperativeStickyBalancer(), "range": kgo.RangeBalancer()} {
		t.Run(assignor, func(t *testing.T) {
			t.Parallel()
			g := newGroup(t, startBriskNode(t).Addr())
			first := g.consumer(kgo.ServerSideBalancer(), kgo.Balancers(balancer))
			want := g.produce(0, 40)
			sameValues(t, first.consume(40), want)

			second := g.consumer(kgo.ServerSideBalancer(), kgo.Balancers(balancer))
			second.awaitPartitions(2)
			g.awaitConsumerGroup("Stable", 2)
			equal(t, "the assignor", g.describeConsumer(1).AssignorName, assignor)
			_, lost := first.holdings()
			equal(t, "the number of partitions given up", lost, 2)
			want = g.produce(40, 80)
			sameValues(t, append(first.consume(20), second.consume(20)...), want)

			first.Close()
			want = g.produce(80, 120)
			sameValues(t, second.consume(40), want)
		})
	}
}

func TestFranzGoFollowsAPatternAsTopicsComeGrowAndGo(t *testing.T) {
	t.Parallel()
	addr := startBriskNode(t).Addr()
	g, bystander := newGroup(t, addr), newGroup(t, addr)
	bystander.produce(1000, 1004)
	g.topic = g.name + "-first" // franz-go joins only once something matches
	g.createTopic()
	g.topic = "^" + regexp.QuoteMeta(g.name) + "-.*"
	c := g.consumer(kgo.ServerSideBalancer(), kgo.ConsumeRegex())
	admin := kadm.NewClient(c.Client)
	g.awaitConsumerGroup("Stable", 1)
	awaitHeld := func(want int) {
		t.Helper()
		harness.Eventually(t, "the member holds what matches", func() bool {
			d, held := g.describeConsumer(1), 0
			for _, topic := range d.Members[0].Assignment.TopicPartitions {
				held += len(topic.Partitions)
			}
			return d.State == "Stable" && held == want
		})
	}

	later := &group{t: t, addr: addr, conn: g.conn, topic: g.name + "-later"}
	later.createTopic()
	want := later.produce(0, 40)
	sameValues(t, c.consume(40), want)
	if _, err := admin.CreatePartitions(patiently(t), 2, later.topic); err != nil {
		t.Fatal(err)
	}
	awaitHeld(4 + 6)
	if _, err := admin.DeleteTopic(patiently(t), later.topic); err != nil {
		t.Fatal(err)
	}
	later.createTopic()
	awaitHeld(4 + 4)
}

func TestFranzGoStaticMemberKeepsItsPartitionsUnderTheConsumerProtocol(t *testing.T) {
	t.Parallel()
	g := newGroup(t, startBriskNode(t).Addr())
	a := g.consumer(kgo.ServerSideBalancer(), kgo.InstanceID("a"))
	a.awaitPartitions(4)
	b := g.consumer(kgo.ServerSideBalancer(), kgo.InstanceID("b"))
	b.awaitPartitions(2)
	held, _ := b.holdings()
	epoch := g.describeConsumer(1).Epoch

	b.Close()
	b = g.consumer(kgo.ServerSideBalancer(), kgo.InstanceID("b"))
	b.awaitPartitions(2)
	heldAgain, _ := b.holdings()
	equal(t, "the partitions", heldAgain, held)
	equal(t, "the group's epoch", g.describeConsumer(1).Epoch, epoch)
	want := g.produce(0, 40)
	sameValues(t, append(a.consume(20), b.consume(20)...), want)
}
