package groups

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/integration/quiretest"
)

// redial replaces the connections that a restart has cut, and waits for the group's shard.
func (g *group) redial(members ...*member) {
	g.t.Helper()
	g.conn = harness.Dial(g.t, g.addr)
	for _, m := range members {
		m.conn = harness.Dial(g.t, g.addr)
	}
	harness.Eventually(g.t, "the group's shard loads", func() bool { return g.describe(5).ErrorCode == 0 })
}

func TestGroupAndCommitsSurvive(t *testing.T) {
	t.Parallel()
	t.Run("a clean restart", func(t *testing.T) {
		node := quiretest.Start(t)
		survive(newGroup(t, node.Addr()), node.Restart)
	})
	t.Run("SIGKILL", func(t *testing.T) {
		process := harness.StartProcess(t)
		survive(newGroup(t, process.Addr()), func() { process.Kill(); process.Restart() })
	})
}

func survive(g *group, restart func()) {
	t, leader, follower := g.t, g.member(), g.static("b")
	g.form(leader, follower)
	leader.commit(8, 9, nil)
	follower.commit(8, 5, nil)
	before := g.describe(6)

	restart()
	g.redial(leader, follower)
	equal(t, "the description", g.describe(6), before)
	equal(t, "the offset", g.offset(), 5)
	leader.heartbeat(4, nil)
	equal(t, "the assignment", string(follower.sendSync(5)(nil).MemberAssignment), follower.id)
	leader.commit(8, 6, nil)
	leader.leave(5, nil)
	follower.leave(5, nil)

	restart()
	g.redial()
	equal(t, "the state", g.describe(6).State, "Empty")
	equal(t, "the offset", g.offset(), 6)
	g.delete(2, nil)

	restart()
	g.redial()
	wantCode(t, "DescribeGroups", g.describe(6).ErrorCode, kerr.GroupIDNotFound)
	equal(t, "the offset", g.offset(), -1)
}

func TestFranzGoKeepsItsGenerationAcrossARestart(t *testing.T) {
	t.Parallel()
	node := quiretest.Start(t)
	g := newGroup(t, node.Addr())
	c := g.consumer()
	want := g.produce(0, 40)
	sameValues(t, c.consume(40), want)
	id, generation := c.GroupMetadata()

	node.Restart()
	want = g.produce(40, 80)
	sameValues(t, c.consume(40), want)
	idAfter, generationAfter := c.GroupMetadata()
	equal(t, "the member id", idAfter, id)
	equal(t, "the generation", generationAfter, generation)
}

// The commits carry enough metadata for the log to be snapshotted and trimmed between the kills.
func TestNoAcknowledgedCommitIsLostToSIGKILL(t *testing.T) {
	t.Parallel()
	process := harness.StartProcess(t, "--set", "offsets.topic.num.partitions=1")
	committers := make([]*committer, 8)
	for i := range committers {
		committers[i] = &committer{group: newGroup(t, process.Addr())}
	}
	quiet := newGroup(t, process.Addr())
	member := quiet.member()
	quiet.form(member)
	member.commit(8, 7, nil)

	for range 3 {
		var running sync.WaitGroup
		goals := make([]int64, len(committers))
		for i, c := range committers {
			goals[i] = c.acknowledged.Load() + 50
			c.start(&running)
		}
		for i, c := range committers {
			harness.Eventually(t, "commits are acknowledged", func() bool { return c.acknowledged.Load() >= goals[i] })
		}
		process.Kill()
		running.Wait()
		process.Restart()

		for _, c := range committers {
			c.redial()
			if got, acknowledged := c.offset(), c.acknowledged.Load(); got != acknowledged && got != acknowledged+1 {
				t.Fatalf("the offset is %d, but %d was acknowledged", got, acknowledged)
			}
		}
		quiet.redial(member)
		member.heartbeat(4, nil)
		equal(t, "the quiet group's offset", quiet.offset(), 7)
	}
}

// committer commits one offset after another, until one fails.
type committer struct {
	*group
	acknowledged atomic.Int64
}

func (c *committer) start(running *sync.WaitGroup) {
	client, err := kgo.NewClient(kgo.SeedBrokers(c.addr), kgo.RequestRetries(0))
	if err != nil {
		c.t.Fatal(err)
	}
	ctx, m := patiently(c.t), c.outsider()
	running.Go(func() {
		defer client.Close()
		for {
			req := m.commitRequest(0, c.acknowledged.Load()+1)
			req.Topics[0].Partitions[0].Metadata = new(strings.Repeat("x", 4000))
			resp, err := client.SeedBrokers()[0].Request(ctx, req)
			if err != nil || resp.(*kmsg.OffsetCommitResponse).Topics[0].Partitions[0].ErrorCode != 0 {
				return
			}
			c.acknowledged.Add(1)
		}
	})
}
