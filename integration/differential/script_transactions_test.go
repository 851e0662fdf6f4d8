package differential

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var transactionScripts = []script{
	sweep("txn-old-flow", oldFlowScript, kmsg.AddPartitionsToTxn, kmsg.EndTxn, kmsg.Produce),
	sweep("txn-new-flow", newFlowScript),
	sweep("txn-init", initScript, kmsg.InitProducerID),
	sweep("txn-late-retry", lateRetryScript, kmsg.AddPartitionsToTxn),
	sweep("txn-offsets", txnOffsetsScript, kmsg.TxnOffsetCommit, kmsg.AddOffsetsToTxn, kmsg.OffsetFetch),
	sweep("txn-reads", txnReadsScript),
	sweep("txn-list", listTransactionsScript, kmsg.ListTransactions),
	sweep("txn-markers", markersScript, kmsg.WriteTxnMarkers),
	sweep("txn-timeout", txnTimeoutScript),
}

// inspect compares all that can be seen of a transaction.
func (s *scenario) inspect(p *producer, parts ...part) {
	s.Helper()
	s.do(describeTransactions(*p.name))
	s.do(describeProducers(parts...))
	for _, part := range parts {
		s.do(fetchCommitted(part.at(0)))
	}
}

func oldFlowScript(s *scenario) {
	s.oldFlow()
	s.pinned[kmsg.Produce] = max(3, s.version(kmsg.Produce))
	t := s.create("t", 3)
	a, b, unadded := t.part(0), t.part(1), t.part(2)
	s.producer(new(s.name("p")))
	p := s.producer(new(s.name("p")))
	s.do(p.end(commit))
	s.do(p.end(abort))
	s.write(p, a, twoRecords)
	s.do(p.add(a, t.part(9), s.missing().part(0)))
	s.do(p.add())
	s.inspect(p, a)
	for _, outcome := range []bool{commit, abort} {
		s.do(p.add(a, b))
		s.do(p.add(a, a))
		s.write(p, a, twoRecords)
		s.write(p, unadded, twoRecords)
		s.do(with(p.add(a, unadded), func(r *kmsg.AddPartitionsToTxnRequest) { r.Transactions[0].VerifyOnly, r.Topics = true, nil }))
		s.do(produce(a.with(counted(1, from(p.id, p.epoch, p.sequences[partID{t.id, 0}])))))
		for _, impostor := range p.impostors() {
			s.do(impostor.add(unadded))
			s.do(impostor.produce(b, twoRecords))
			s.do(impostor.end(outcome))
		}
		s.inspect(p, a, b)
		s.do(p.end(outcome))
		s.do(p.end(outcome))
		s.do(p.end(!outcome))
		s.write(p, a, twoRecords) // A late write must not open a transaction.
		s.inspect(p, a, b)
	}
}

func newFlowScript(s *scenario) {
	t := s.create("t", 2)
	a, b := t.part(0), t.part(1)
	p := s.producer(new(s.name("p")))
	s.do(p.end(commit))
	p.told(s.do(p.end(abort)))
	s.inspect(p, a)
	for _, outcome := range []bool{commit, abort} {
		retry := p.produce(a, twoRecords)
		s.write(p, a, twoRecords)
		s.do(retry)
		s.write(p, t.part(9), twoRecords)
		for _, impostor := range p.impostors() {
			s.do(impostor.produce(b, twoRecords))
			s.do(impostor.end(outcome))
		}
		s.inspect(p, a, b)
		before := *p
		p.told(s.do(p.end(outcome)))
		s.do(before.end(outcome))
		s.do(before.end(!outcome))
		s.do(before.produce(a, twoRecords))
		s.do(p.end(commit))
		s.inspect(p, a, b)
	}
	p.told(s.do(p.end(abort)))
	p.sequences[partID{t.id, 0}], p.sequences[partID{t.id, 1}] = 5, 5
	s.write(p, a, twoRecords)
	s.write(p, b, twoRecords)
	s.inspect(p, a, b)
	p.told(s.do(p.end(commit)))
	s.inspect(p, a, b)
}

func initScript(s *scenario) {
	a, name := s.create("t", 1).part(0), new(s.name("p"))
	for _, millis := range []int32{0, -1, 900_001} {
		s.do(with(initProducerID(name), func(r *kmsg.InitProducerIDRequest) { r.TransactionTimeoutMillis = millis }))
	}
	s.do(initProducerID(new("")))
	s.do(describeTransactions(*name, ""))
	s.do(producer{name: new(s.name("new")), id: 1 << 40, epoch: 3}.reinit())
	p := s.producer(name)
	before := *p
	p.told(s.do(p.reinit()))
	p.told(s.do(before.reinit())) // A reply was lost.
	p.told(s.do(p.reinit()))
	for _, wrong := range []producer{before, p.inEpoch(p.epoch + 1), p.inEpoch(-1), {name: name, id: -1}, {name: name, id: 1 << 41, epoch: p.epoch}} {
		p.told(s.do(wrong.reinit()))
	}
	for _, flow := range []func(){s.oldFlow, s.newFlow} {
		flow()
		open := func() {
			if s.version(kmsg.Produce) < produceV2 {
				s.doAt(3, p.add(a))
			}
			s.write(p, a, twoRecords)
		}
		open()
		fenced := *p
		p = s.producer(name)
		s.do(fenced.produce(a, twoRecords))
		s.do(fenced.end(commit))
		s.inspect(p, a)
		open()
		p.told(s.do(p.reinit()))
		s.inspect(p, a)
		p = s.producer(name)
	}
}

func txnOffsetsScript(s *scenario) {
	t := s.create("t", 2)
	a, b := t.part(0), t.part(1)
	s.producer(new(s.name("p")))
	p, simple := s.producer(new(s.name("p"))), s.outsider("simple")
	implicit := s.version(kmsg.TxnOffsetCommit) >= txnOffsetCommitV2
	if !implicit {
		s.oldFlow()
		s.do(p.commitOffsets(simple, a.at(1)))
	}
	live := s.enter(s.outsider("live", t.name).static("instance"))
	s.do(live.sync())
	for i, outcome := range []bool{commit, abort} {
		if !implicit || outcome == abort {
			s.do(p.addGroup(simple.group))
			s.do(p.addGroup(live.group))
		}
		s.do(p.commitOffsets(simple, a.at(int64(5+i)).inEpoch(2).noting("note"), b.at(1).noting(strings.Repeat("x", 4097)),
			t.part(9).at(1), s.missing().part(0).at(1)))
		s.do(p.commitOffsets(live, a.at(int64(7+i))))
		s.do(p.commitOffsets(live))
		for _, impostor := range p.impostors() {
			s.do(impostor.addGroup(simple.group))
			if impostor.name == p.name {
				s.do(impostor.commitOffsets(simple, b.at(2)))
			}
		}
		for _, impostor := range live.impostors()[:7] {
			s.do(p.commitOffsets(impostor, b.at(3)))
		}
		s.do(p.commitOffsets(simple.named("stranger").inGeneration(1), b.at(4)))
		s.do(simple.offsets(a, b))
		s.do(simple.stableOffsets(a, b))
		if s.version(kmsg.OffsetFetch) >= 2 {
			s.do(simple.stableOffsets())
		}
		s.do(describeTransactions(*p.name))
		p.told(s.do(p.end(outcome)))
		s.do(simple.stableOffsets(a, b))
		s.do(live.stableOffsets(a, b))
	}
	// Of a plain commit and a transaction's, the one that was sent later stands.
	s.do(p.addGroup(simple.group))
	s.do(simple.commit(b.at(20)))
	s.do(p.commitOffsets(simple, a.at(21), b.at(21)))
	s.about("wrong-transactional-id", func() { s.do(p.impostors()[3].commitOffsets(simple, b.at(21))) })
	s.do(simple.commit(a.at(22)))
	p.told(s.do(p.end(commit)))
	s.do(simple.stableOffsets(a, b))
}

func txnReadsScript(s *scenario) {
	a, b := s.create("t", 1).part(0), s.create("stamped", 1, "message.timestamp.type=LogAppendTime").part(0)
	long, short := s.producer(new(s.name("long"))), s.producer(new(s.name("short")))
	read := func() {
		s.Helper()
		for offset := range int64(15) {
			s.do(fetchCommitted(a.at(offset)))
			s.do(fetchCommitted(a.at(offset).upTo(1)))
		}
		s.do(fetch(a.at(0)))
		for _, at := range []int64{latest, earliest, largestTimestamp, past + 1, past + 50} {
			s.do(listOffsets(readCommitted, a.at(at)))
		}
		s.do(listOffsets(readUncommitted, a.at(latest)))
	}
	s.do(produce(a.with(counted(1))))
	s.write(long, a, twoRecords)
	s.write(short, a, twoRecords)
	s.do(produce(a.with(timed([]int64{100}))))
	read()
	short.told(s.do(short.end(abort)))
	s.write(short, a, twoRecords)
	s.write(short, b, twoRecords)
	short.told(s.do(short.end(commit)))
	s.do(fetchCommitted(b.at(0)))
	parked := s.start(with(fetchCommitted(a.at(1)), func(r *kmsg.FetchRequest) { r.MinBytes, r.MaxWaitMillis = 1, 3_600_000 }))
	long.told(s.do(long.end(abort)))
	parked.finish()
	s.do(fetchCommitted(a.at(0), b.at(0).upTo(1)))
	s.write(long, a, twoRecords)
	for _, at := range []int64{4, 12} {
		s.do(deleteRecords(a.at(at)))
		for offset := range int64(15) {
			s.do(fetchCommitted(a.at(offset)))
		}
		s.about("stable-offset-deleted", func() { s.do(listOffsets(readCommitted, a.at(latest))) })
	}
}

// lateRetryScript begins a transaction by repeating a batch of the one before.
func lateRetryScript(s *scenario) {
	s.oldFlow()
	a, p := s.create("t", 1).part(0), s.producer(new(s.name("p")))
	s.do(p.add(a))
	retry := p.produce(a, twoRecords)
	s.write(p, a, twoRecords)
	s.do(p.end(commit))
	s.do(p.add(a))
	s.do(retry)
	s.about("late-retry", func() { s.do(p.produce(a, twoRecords)) })
}

func listTransactionsScript(s *scenario) {
	t := s.create("t", 1)
	empty, open, done := s.producer(new(s.name("empty"))), s.producer(new(s.name("open"))), s.producer(new(s.name("done")))
	s.write(open, t.part(0), twoRecords)
	s.write(done, t.part(0), twoRecords)
	s.do(done.end(commit))
	type request = *kmsg.ListTransactionsRequest
	for _, filter := range []func(request){
		func(request) {},
		func(r request) { r.StateFilters = []string{"Ongoing", "Empty"} },
		func(r request) { r.StateFilters = []string{"ongoing", "Asleep", "Dead", "CompleteCommit"} },
		func(r request) { r.StateFilters = []string{"Asleep"} },
		func(r request) { r.ProducerIDFilters = []int64{empty.id, done.id, 1 << 40} },
		func(r request) { r.DurationFilterMillis = 3_600_000 },
		func(r request) { r.TransactionalIDPattern = new(s.prefix + ".*n.?") },
		func(r request) { r.TransactionalIDPattern = new("open") },
		func(r request) { r.TransactionalIDPattern = new("") },
		func(r request) { r.TransactionalIDPattern = new("(") },
	} {
		s.list(with(kmsg.NewPtrListTransactionsRequest(), filter))
	}
	s.do(describeTransactions(*empty.name, *open.name, s.name("missing"), *done.name, *open.name))
	s.do(deleteTopics(t.name))
	s.about("deleted-topic", func() { s.do(describeTransactions(*open.name)) })
	s.do(open.end(commit))
	s.do(describeTransactions(*open.name))
}

// markersScript aborts a transaction as kafka-transactions.sh does.
func markersScript(s *scenario) {
	t := s.create("t", 2)
	a := t.part(0)
	s.producer(new(s.name("p")))
	p := s.producer(new(s.name("p")))
	s.write(p, a, twoRecords)
	s.do(p.inEpoch(p.epoch-1).marker(abort, 0, a))
	s.do(p.marker(abort, 0, t.part(9), s.missing().part(0)))
	s.do(&kmsg.WriteTxnMarkersRequest{})
	s.inspect(p, a)
	s.do(p.marker(abort, 0, a))
	s.about("operator-abort", func() { s.inspect(p, a) })
}

func txnTimeoutScript(s *scenario) {
	t := s.create("t", 2)
	var producers [2]producer
	flows := []func(){s.oldFlow, s.newFlow}
	for i, flow := range flows {
		flow()
		p, a := &producers[i], t.part(int32(i))
		p.name, p.id = new(s.name(string(rune('a'+i)))), -1
		p.told(s.do(with(initProducerID(p.name), func(r *kmsg.InitProducerIDRequest) { r.TransactionTimeoutMillis = 1 })))
		// One request opens the transaction, as a second might come too late.
		if i == 0 {
			s.doAt(3, p.add(a))
		} else {
			s.do(p.addGroup(s.name("g")))
		}
	}
	for i, flow := range flows {
		flow()
		p, a := &producers[i], t.part(int32(i))
		s.until(func(resp kmsg.Response) bool {
			return resp.(*kmsg.DescribeTransactionsResponse).TransactionStates[0].State == "CompleteAbort"
		}, describeTransactions(*p.name))
		s.do(p.produce(a, twoRecords))
		s.do(p.end(commit))
		s.do(p.end(abort))
		p.told(s.do(p.reinit()))
		s.inspect(p, a)
	}
}
