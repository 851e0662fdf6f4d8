package differential

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var shareRecordScripts = []script{
	sweepShares("share-sessions", shareSessionsScript),
	sweepShares("share-session-ends", sessionEndsScript),
	sweepShares("share-acknowledge", acknowledgeScript),
	sweepShares("share-bad-acknowledgements", badAcknowledgementsScript),
	sweepShares("share-limits", shareLimitsScript),
	sweepShares("share-redelivery", redeliveryScript),
	sweepShares("share-locks", locksScript),
	sweep("share-strangers", strangersScript),
	sweep("share-lock-bound", lockBoundScript),
	sweep("share-isolation", shareIsolationScript),
	sweep("share-reset", resetScript),
	sweep("share-dead-letters", deadLettersScript),
}

func sweepShares(name string, run func(*scenario)) script {
	return sweep(name, run, kmsg.ShareFetch, kmsg.ShareAcknowledge)
}

// fill writes a batch of each size.
func (s *scenario) fill(p part, sizes ...int) {
	s.Helper()
	for _, size := range sizes {
		s.do(produce(p.with(counted(size))))
	}
}

func shareSessionsScript(s *scenario) {
	t := s.create("t", 3)
	p, q, late := t.part(0), t.part(1), t.part(2)
	a, b := s.sharers("g", []part{p, q, late})
	a.heard(s.do(a.arrive(t.name)))
	for _, epoch := range []int32{1, -1, -2} {
		b.session = epoch
		s.do(b.add(p))
		b.session = epoch
		s.do(b.acknowledge())
	}
	b.session = 0
	s.do(b.fetch(p.says(0, 0, accept)))
	for _, id := range []*string{nil, new(""), new("a member id that is longer than any UUID")} {
		s.do(with(b.open(p), func(r shareFetch) { r.MemberID = id }))
		s.do(with(b.acknowledge(), func(r *kmsg.ShareAcknowledgeRequest) { r.MemberID = id }))
	}
	s.do(with(b.open(p), func(r shareFetch) { r.GroupID = nil }))
	s.do(with(b.acknowledge(), func(r *kmsg.ShareAcknowledgeRequest) { r.GroupID = nil }))

	s.do(a.open(p, q))
	s.do(a.fetch())
	for _, epoch := range []int32{a.session - 1, a.session + 1, -2} {
		s.do((&sharer{a.member, epoch}).fetch())
		s.do((&sharer{a.member, epoch}).acknowledge())
	}
	s.do((&sharer{a.member, 0}).acknowledge())
	s.do(a.acknowledge())
	s.fill(p, 2)
	s.do(a.add(p, late))
	s.fill(p, 1)
	s.fill(q, 1)
	s.do(a.forget(p))
	s.do(a.acknowledge(p.says(0, 1, accept)))
	s.do(a.add(p))
	s.do(a.add(t.part(9), s.missing().part(0)))
	s.do(a.fetch())
	s.do(a.forget(t.part(9), s.missing().part(0)))
	s.do(a.open())
	s.do(a.fetch(p.says(2, 2, accept)))

	parked := s.send(s.links, s.version(kmsg.ShareFetch), waiting(a.fetch()))
	s.start(produce(p.with(counted(1)))).finish()
	parked.finish()
	s.do(deleteTopics(t.name))
	s.do(a.fetch(p.says(3, 3, accept)))
	s.do(a.close())
	s.do(a.fetch())
}

// sessionEndsScript passes the same records from session to session.
func sessionEndsScript(s *scenario) {
	p := s.create("t", 1).part(0)
	a, b := s.sharers("g", []part{p}, "share.delivery.count.limit=10")
	s.fill(p, 4)
	s.do(a.open(p))
	s.do(b.open(p))
	s.do(a.close(p.says(0, 0, accept)))
	s.until(delivers, b.open(p))
	s.do(b.open(p)) // A new session takes over what the old one held.
	b.session = -1
	s.do(b.fetch(p.says(1, 1, accept)))
	s.do(b.close())

	s.start(a.open(p)).finishWhen(delivers) // Its connection is dropped.
	s.until(delivers, b.open(p))
	s.do(a.acknowledge(p.says(2, 3, accept)))
	s.do(b.acknowledge(p.says(2, 3, accept)))
	s.do(b.starts(p))
}

// strangersScript reads for groups that have no place in the partition.
func strangersScript(s *scenario) {
	p, unread := s.create("t", 1).part(0), s.create("unread", 1).part(0)
	a, _ := s.sharers("g", []part{p})
	s.fill(unread, 1)
	for _, m := range []*sharer{a, s.shareGroup("missing").sharing("a")} {
		s.until(func(resp kmsg.Response) bool { return !succeeded(resp) }, m.open(unread))
		s.do(m.acknowledge(unread.says(0, 0, accept)))
	}
}

func acknowledgeScript(s *scenario) {
	t := s.create("t", 2)
	p, q := t.part(0), t.part(1)
	a, b := s.sharers("g", []part{p, q})
	s.fill(p, 4, 4, 4)
	s.do(produce(q.with(counted(2, compressed(codecs[1])))))
	s.do(a.open(p, q))
	s.do(b.open(p, q))
	s.do(a.acknowledge(p.says(0, 1, accept).and(2, 6, release, reject, gap, release, accept), q.says(0, 1, release)))
	s.do(a.starts(p, q))
	s.do(b.fetch())
	s.do(a.acknowledge(p.says(2, 2, accept)))
	s.do(a.acknowledge(p.says(7, 7, accept), q.says(0, 1, accept)))
	s.do(a.acknowledge(p.says(0, 1, release))) // They lie before the start.
	s.do(a.acknowledge(p.says(6, 8, accept)))
	s.do(b.acknowledge(p.says(0, 2, accept)))
	s.fill(p, 2)
	s.do(a.fetch(p.says(8, 11, accept)))
	s.do(b.fetch(p.says(5, 5, reject), q.says(0, 1, gap)))
	s.do(a.starts(p, q))

	s.fill(p, 3, 3)
	s.do(deleteRecords(p.at(18)))
	s.about("deleted-records", func() { s.until(delivers, b.open(p)) })
}

func badAcknowledgementsScript(s *scenario) {
	t := s.create("t", 2)
	p, idle := t.part(0), t.part(1)
	a, b := s.sharers("g", []part{p, idle})
	s.fill(p, 4, 4)
	s.do(limited(a.open(p), 4, 4))
	s.do(b.open(p))
	for _, bad := range []verdicts{
		p.says(2, 1, accept), p.says(0, 1), p.says(0, 2, accept, accept), p.says(0, 0, accept, accept), p.says(0, 0, 9), p.says(0, 0, -1),
		p.says(0, 0, renew), p.says(2, 3, accept).and(0, 1, accept), p.says(0, 2, accept).and(1, 3, accept), p.says(0, 1, accept).and(1, 3, accept),
		p.says(0, 5, accept), p.says(4, 7, release), p.says(0, 1, accept).and(4, 4, accept), p.says(8, 8, accept), p.says(0, 99, accept),
		p.says(-1, -1, accept), t.part(9).says(0, 0, accept), s.missing().part(0).says(0, 0, accept), idle.says(0, 0, accept),
	} {
		s.do(a.acknowledge(bad))
		s.do(limited(a.fetch(bad), 0, 0))
		s.do(limited(a.forget(t.part(9), s.missing().part(0)), 0, 0))
	}
	s.do(a.acknowledge(verdicts{part: p}))
	s.do(a.acknowledge(verdicts{part: idle}, p.says(0, 3, release)))
	s.do(b.fetch())
}

func shareLimitsScript(s *scenario) {
	p := s.create("t", 1).part(0)
	a, _ := s.sharers("g", []part{p})
	s.fill(p, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3)
	s.do(limited(a.open(p), 1, 1))
	s.do(limited(a.fetch(), 4, 500))
	s.do(limited(a.fetch(), 9, 4))
	s.do(limited(a.fetch(), 0, 0))
	s.do(strictly(a.fetch(), 2))
	s.do(strictly(a.fetch(), 3))
	s.do(limited(a.fetch(), 1, 1))
	s.do(with(a.fetch(), func(r shareFetch) { r.MaxBytes = 1 }))
	s.do(a.acknowledge(p.says(0, 17, release)))
	s.do(strictly(a.fetch(), 2))
	s.do(limited(a.fetch(), 2, 1))
	s.do(with(a.fetch(), func(r shareFetch) { r.MinBytes, r.MaxWaitMillis = 1<<19, 20 }))
}

// redeliveryScript releases all that it gets, until every record has reached the limit.
func redeliveryScript(s *scenario) {
	for _, limit := range []int{2, 3, 5, 8} {
		p := s.create(fmt.Sprint("t", limit), 1).part(0)
		a, _ := s.sharers(fmt.Sprint("g", limit), []part{p}, fmt.Sprint("share.delivery.count.limit=", limit))
		s.fill(p, 8, 2)
		for got := acquired(s.do(limited(a.open(p), 500, 8)), p); len(got) > 0 && !s.Failed(); got = acquired(s.do(a.fetch()), p) {
			all := verdicts{part: p}
			for _, r := range got {
				all = all.and(r.FirstOffset, r.LastOffset, release)
			}
			s.do(a.acknowledge(all))
		}
		s.do(a.starts(p))
	}
}

func locksScript(s *scenario) {
	const duration = "share.record.lock.duration.ms"
	p := s.create("t", 1).part(0)
	a, b := s.sharers("g", []part{p})
	s.fill(p, 4)
	s.do(a.open(p))
	s.do(a.renew(p.says(0, 3, renew)))
	s.do(a.renew(p.says(0, 1, accept, renew)))
	s.do(with(a.fetch(p.says(1, 3, renew)), func(r shareFetch) {
		r.IsRenewAck, r.MaxWaitMillis, r.MinBytes, r.MaxBytes, r.MaxRecords = true, 0, 0, 0, 0
	}))
	if s.version(kmsg.ShareFetch) >= shareV2 {
		s.do(with((&sharer{a.member, a.session}).fetch(p.says(1, 3, renew)), func(r shareFetch) { r.IsRenewAck = true }))
	}
	s.do(b.open(p))
	s.do(b.renew(p.says(1, 3, renew)))
	s.do(a.settings().alter(set("share.renew.acknowledge.enable", "false"), set(duration, "1000")))
	s.do(a.renew(p.says(1, 3, renew)))

	// Only the lock on the next batch is short.
	s.fill(p, 2)
	s.do(a.fetch())
	s.do(a.settings().alter(unset(duration)))
	s.do(waiting(b.fetch()))
	s.do(a.acknowledge(p.says(4, 5, accept)))
	s.do(a.acknowledge(p.says(1, 3, accept)))
	s.do(b.acknowledge(p.says(4, 5, accept)))
}

func lockBoundScript(s *scenario) {
	p := s.create("t", 1).part(0)
	a, b := s.sharers("g", []part{p}, "share.partition.max.record.locks=100")
	s.fill(p, 40, 40, 40, 40, 40, 40, 40)
	s.do(b.open())
	s.do(limited(a.open(p), 500, 40))
	s.do(a.fetch())
	s.do(a.acknowledge(p.says(1, 79, accept)))
	s.do(a.fetch()) // The first record holds the rest back.
	s.do(a.acknowledge(p.says(80, 89, release)))
	s.do(b.add(p))
	s.do(a.acknowledge(p.says(0, 0, accept)))
	s.do(strictly(b.fetch(), 500))
	s.do(a.starts(p))
}

func shareIsolationScript(s *scenario) {
	p := s.create("t", 1).part(0)
	careful, _ := s.sharers("committed", []part{p}, "share.isolation.level=read_committed")
	eager, _ := s.sharers("uncommitted", []part{p})
	s.do(careful.open(p))
	s.do(eager.open(p))
	read := func() {
		s.do(careful.fetch())
		s.do(eager.fetch())
	}
	txn := s.producer(new(s.name("p")))
	for _, outcome := range []bool{commit, abort} {
		s.fill(p, 1)
		s.write(txn, p, twoRecords)
		s.fill(p, 1)
		read()
		txn.told(s.do(txn.end(outcome)))
		read()
	}
	s.fill(p, 1)
	read()
	s.do(eager.acknowledge(p.says(0, 10, accept)))
	s.do(eager.starts(p))
}

func resetScript(s *scenario) {
	const hour = 3_600_000
	t := s.create("t", 1)
	p := t.part(0)
	for _, age := range []int64{5 * hour, 4 * hour, 2 * hour, 0} {
		s.do(produce(p.with(timed([]int64{-age, -age}))))
	}
	s.do(deleteRecords(p.at(2)))
	for i, reset := range []string{"earliest", "by_duration:PT4H", "by_duration:P1D"} {
		a := s.shareGroup(fmt.Sprint("g", i), "share.auto.offset.reset="+reset).sharing("a")
		s.enrol(a, t)
		s.until(delivers, a.open(p))
	}
}

func deadLettersScript(s *scenario) {
	t := s.create("t", 2)
	p := t.part(1)
	for _, copies := range []bool{false, true} {
		letters := s.createNamed("dlq."+s.name(fmt.Sprint(copies)), 2, "errors.deadletterqueue.group.enable=true").part(1)
		if copies {
			p = s.create("copied", 2).part(1)
		}
		a, _ := s.sharers(fmt.Sprint("g-", copies), []part{p}, "share.delivery.count.limit=2",
			"errors.deadletterqueue.topic.name="+letters.name, fmt.Sprint("errors.deadletterqueue.copy.record.enable=", copies))
		s.do(produce(p.with(batchOf([]kmsg.Record{{Key: []byte("k"), Value: []byte("v"), Headers: []kmsg.Header{{Key: "h", Value: []byte("1")}}}}))))
		s.fill(p, 2, 1)
		s.do(limited(a.open(p), 500, 1))
		s.do(a.acknowledge(p.says(0, 0, reject).and(1, 2, release).and(3, 3, accept)))
		s.awaitLag(a.member, p, 2)
		s.do(a.fetch())
		s.do(a.acknowledge(p.says(1, 2, release)))
		s.awaitLag(a.member, p, 0)
		s.do(fetch(letters.at(0), letters.topic.part(0).at(0)))
	}

	// A topic that does not take letters gets none, and the record is given up all the same.
	unfit := s.createNamed("dlq."+s.name("unfit"), 1).part(0)
	p = t.part(0)
	a, _ := s.sharers("unfit", []part{p}, "errors.deadletterqueue.topic.name="+unfit.name)
	s.fill(p, 1)
	s.do(a.open(p))
	s.do(a.acknowledge(p.says(0, 0, reject)))
	s.awaitLag(a.member, p, 0)
	s.do(fetch(unfit.at(0)))
}

// awaitLag waits for what follows the writing of dead letters.
func (s *scenario) awaitLag(g member, p part, lag int64) {
	s.Helper()
	s.until(func(resp kmsg.Response) bool {
		return succeeded(resp) && resp.(*kmsg.DescribeShareGroupOffsetsResponse).Groups[0].Topics[0].Partitions[0].Lag == lag
	}, g.starts(p))
}
