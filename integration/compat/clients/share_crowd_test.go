package clients

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/quiremq/quire/integration/internal/harness"
)

const (
	crowdKeys, crowdBatch = 20, 5
	// crowdLock outlasts a fail-over. A key whose acknowledgement was lost in one waits this long.
	crowdLock = 10 * time.Second
)

// crowd is several members on one partition. They take turns, and each keeps its
// records until its next turn, so the others poll while it holds them.
type crowd struct {
	*shareScene
	writer  writer
	workers []*worker
	// fates is by offset.
	fates []fate
	// disturbedAt is zero until the partition has lost its first owner.
	disturbedAt time.Time
}

type worker struct {
	*member
	held []delivery
	// askedAt is no later than the start of the locks on held.
	askedAt time.Time
}

type fate struct {
	// delivery is the latest, and at is when it was seen.
	delivery
	at time.Time
	// An acceptance that was not confirmed may or may not have taken effect.
	accepted, confirmed bool
}

// crowdThrough disturbs the cluster while two members hold records, and a third goes on.
func crowdThrough(disturb func(*shareScene)) func(*shareScene) {
	return func(s *shareScene) {
		if disturb != nil && s.cluster.Kafka {
			s.Skip("it needs nodes of its own")
		}
		s.openGroup(s.lockFor(crowdLock), "share.delivery.count.limit=10")
		c := &crowd{shareScene: s, writer: s.batchWriter()}
		c.writeRounds(4)
		for range 3 {
			// A commit queues behind a fetch that is waiting for records.
			m := s.join(explicit, fmt.Sprint("max.poll.records=", crowdBatch), s.client.fetchWait+"=50")
			c.workers = append(c.workers, &worker{member: m})
			c.turnUntilHolding(c.workers[len(c.workers)-1])
		}
		for _, w := range c.workers {
			c.turnUntilHolding(w)
		}
		if disturb != nil {
			disturb(s)
			c.disturbedAt = time.Now()
		}
		c.write(pairs("after", 1))
		s.eventually("one member to get past what the others hold", func() bool {
			c.turn(c.workers[0])
			return c.fates[len(c.fates)-1].confirmed
		})
		c.writeRounds(2)
		s.eventually("every record to be done with", func() bool {
			for _, w := range c.workers {
				c.turn(w)
			}
			return !slices.ContainsFunc(c.fates, func(f fate) bool { return !f.accepted }) && s.startOffset() == int64(len(c.fates))
		})
	}
}

// writeRounds writes that many records of each key.
func (c *crowd) writeRounds(rounds int) {
	for batch := range slices.Chunk(slices.Repeat(pairs("crowd", crowdKeys), rounds), crowdBatch) {
		c.write(batch)
	}
}

func (c *crowd) write(batch []pair) {
	for _, r := range c.writer.writeTogether(batch) {
		want(c, "offset written", r.offset, int64(len(c.fates)))
		c.fates = append(c.fates, fate{delivery: delivery{record: r}})
	}
}

func (c *crowd) turnUntilHolding(w *worker) {
	c.eventually("a member to hold records", func() bool {
		c.turn(w)
		return len(w.held) > 0
	})
}

func (c *crowd) turn(w *worker) {
	if len(w.held) > 0 {
		c.finish(w)
	}
	if w.askedAt.IsZero() {
		w.askedAt = time.Now()
	}
	for _, d := range w.poll() {
		f := &c.fates[d.offset]
		want(c, "record", d.record, f.record)
		// As in Kafka, a new owner of a shared subscription knows nothing of the deliveries that were in flight.
		recounted := c.kind == shared && f.at.Before(c.disturbedAt)
		if f.confirmed || d.count < f.count || d.count == f.count && !recounted {
			c.Fatalf("%+v was delivered after %+v", d, *f)
		}
		c.checkExclusive(d)
		if c.kind == keyShared {
			c.checkKeyOrder(d)
		}
		f.delivery, f.at, w.held = d, time.Now(), append(w.held, d)
	}
}

// finish releases some records on their first delivery, and accepts the rest.
func (c *crowd) finish(w *worker) {
	verdicts := map[int64]verdict{}
	for _, d := range w.held {
		if verdicts[d.offset] = accept; d.offset%7 == 0 && d.count == 1 {
			verdicts[d.offset] = release
		}
	}
	code := w.judge(verdicts)
	if code != 0 {
		c.Logf("%v got the error code %d", verdicts, code)
		want(c, "a commit failed because the owner had changed", !c.disturbedAt.IsZero(), true)
	}
	for offset, v := range verdicts {
		if f := &c.fates[offset]; v == accept {
			f.accepted, f.confirmed = true, f.confirmed || code == 0
		}
	}
	w.held, w.askedAt = nil, time.Time{}
}

// checkExclusive allows for locks that have run out, and under shared for those that a new owner has dropped.
func (c *crowd) checkExclusive(d delivery) {
	for _, w := range c.workers {
		for _, held := range w.held {
			clash := c.kind == keyShared && held.key == d.key || held.offset == d.offset && w.askedAt.After(c.disturbedAt)
			if clash && time.Since(w.askedAt) < c.lock {
				c.Fatalf("%+v was delivered while %+v was held", d, held)
			}
		}
	}
}

func (c *crowd) checkKeyOrder(d delivery) {
	for _, f := range c.fates {
		if f.key == d.key && (f.offset < d.offset && !f.accepted || f.offset > d.offset && f.count > 0) {
			c.Fatalf("%+v was delivered out of order with %+v", d, f)
		}
	}
}

// placement asks with a new client, which has nothing cached.
func (s *shareScene) placement() kadm.PartitionDetail {
	s.Helper()
	admin := s.cluster.Admin(s)
	defer admin.Close()
	topics, err := admin.ListTopics(s.Context(), s.topic)
	must(s, errors.Join(err, topics.Error()))
	return topics[s.topic].Partitions[0]
}

func (s *shareScene) owner() *harness.Process {
	s.Helper()
	leader := s.placement().Leader
	return s.cluster.Nodes[slices.IndexFunc(s.cluster.Nodes, func(p *harness.Process) bool { return p.ID() == leader })]
}

func killOwner(s *shareScene)    { s.owner().Kill() }
func restartOwner(s *shareScene) { s.owner().Restart() }

func movePartition(s *shareScene) {
	before := s.placement()
	others := slices.DeleteFunc(before.Replicas, func(id int32) bool { return id == before.Leader })
	var move kadm.AlterPartitionAssignmentsReq
	move.Assign(s.topic, 0, append(others, before.Leader))
	moved, err := s.admin.AlterPartitionAssignments(s.Context(), move)
	must(s, errors.Join(err, moved.Error()))
	s.eventually("the partition to move", func() bool { return s.placement().Leader == others[0] })
}
