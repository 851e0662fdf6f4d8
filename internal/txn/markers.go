package txn

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/groupcoord"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/pace"
	"github.com/quiremq/quire/internal/partition"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/txn/internal/machine"
)

const (
	// The first round is short, as a dead owner's partitions have moved by then.
	// Later ones double up to the longest, for an owner that is only slow.
	shortestRound = time.Second
	longestRound  = 16 * time.Second
	shortestPause = 5 * time.Millisecond
	longestPause  = 500 * time.Millisecond
	// warnAfter is how long markers may be missing before that is logged, once.
	warnAfter = 30 * time.Second
)

// markAll returns once every participant has its marker or is deleted, or ctx has ended.
func (c *Coordinator) markAll(ctx context.Context, id ID, outcome machine.Outcome, left []Participant) {
	began, warned := time.Now(), false
	for round, pause := shortestRound, shortestPause; ; pause = min(2*pause, longestPause) {
		attempt, cancel := context.WithTimeout(ctx, round)
		left = c.markOnce(attempt, outcome, left)
		if attempt.Err() != nil {
			round = min(2*round, longestRound)
		}
		cancel()
		if len(left) == 0 || !pace.Sleep(ctx, pause) {
			return
		}
		if !warned && time.Since(began) > warnAfter {
			warned = true
			c.cfg.Log.Warn("a transaction cannot end while some of its partitions or groups take no writes: see quire cluster status",
				zap.Stringer("transactional_id", id), zap.Int("waiting_for", len(left)))
		}
	}
}

// markOnce asks each owner once, and returns the participants that still lack their marker.
func (c *Coordinator) markOnce(ctx context.Context, outcome machine.Outcome, participants []Participant) []Participant {
	var mu sync.Mutex
	done := make(map[Participant]bool, len(participants))
	note := func(marked []Participant) {
		mu.Lock()
		defer mu.Unlock()
		for _, p := range marked {
			done[p] = true
		}
	}

	byOwner, absent := c.route(outcome.Namespace, participants)
	var asking sync.WaitGroup
	for owner, theirs := range byOwner {
		if owner != c.cfg.Session.Node {
			asking.Go(func() { note(c.markAt(ctx, owner, outcome, theirs)) })
		}
	}
	note(c.markHere(ctx, outcome, byOwner[c.cfg.Session.Node]))
	note(c.deleted(ctx, absent))
	asking.Wait()
	return slices.DeleteFunc(participants, func(p Participant) bool { return done[p] })
}

// route sorts participants by their owners. It leaves out those whose owner is down.
func (c *Coordinator) route(namespace string, participants []Participant) (byOwner map[int32][]Participant, absent []Participant) {
	view := c.cfg.Meta.View()
	byOwner = make(map[int32][]Participant)
	for _, p := range participants {
		var owner *metapb.Node
		if p.IsGroup() {
			owner, _ = c.cfg.Groups.Locate(groupcoord.GroupID{Namespace: namespace, Name: p.Group})
		} else if chain := view.Chain(p.Partition); chain != nil {
			owner = view.Node(chain.Owner)
		} else {
			absent = append(absent, p)
		}
		if owner != nil && (!owner.Down || c.isSelf(owner)) {
			byOwner[owner.Id] = append(byOwner[owner.Id], p)
		}
	}
	return byOwner, absent
}

// deleted returns the partitions that are gone for certain. Our view may only be
// older than that of the broker that enlisted them.
func (c *Coordinator) deleted(ctx context.Context, absent []Participant) []Participant {
	if len(absent) == 0 {
		return nil
	}
	view, err := c.cfg.Meta.Sync(ctx)
	if err != nil {
		return nil
	}
	return slices.DeleteFunc(absent, func(p Participant) bool { return view.Chain(p.Partition) != nil })
}

// markHere writes the markers of participants that this node owns, and returns those that are durable in time.
func (c *Coordinator) markHere(ctx context.Context, outcome machine.Outcome, participants []Participant) (marked []Participant) {
	type answer struct {
		participant Participant
		err         error
	}
	answers := make(chan answer, len(participants))
	var groups sync.WaitGroup
	defer groups.Wait()
	view := c.cfg.Meta.View()
	for _, p := range participants {
		done := func(err error) { answers <- answer{p, err} }
		if !p.IsGroup() {
			c.markPartition(view, outcome, p.Partition, done)
			continue
		}
		groups.Go(func() {
			done(c.cfg.Groups.EndTransaction(ctx, groupcoord.EndTransaction{
				Group:    groupcoord.GroupID{Namespace: outcome.Namespace, Name: p.Group},
				Producer: outcome.Producer.ID, Serial: outcome.Serial, Commit: outcome.Commit,
			}))
		})
	}
	for range participants {
		select {
		case a := <-answers:
			// A partition that knows a later epoch has had this marker.
			if a.err == nil || errors.Is(a.err, partition.ErrStaleProducer) {
				marked = append(marked, a.participant)
			}
		case <-ctx.Done():
			return marked
		}
	}
	return marked
}

func (c *Coordinator) markPartition(view *raftmeta.View, outcome machine.Outcome, id partition.ID, done func(error)) {
	topic := view.Topic(id.Topic)
	if topic == nil {
		done(partition.ErrUnknownPartition)
		return
	}
	p, _, err := c.cfg.Partitions.Partition(view, topic, id.Index)
	if err != nil {
		done(err)
		return
	}
	p.WriteMarker(partition.Marker{
		ProducerID: outcome.Producer.ID, ProducerEpoch: outcome.Producer.Epoch, Commit: outcome.Commit, Serial: outcome.Serial,
	}, done)
}
