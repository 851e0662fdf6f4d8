package differential

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// transactor is a transactional producer, which keeps to one flow until it restarts.
type transactor struct {
	*producer
	implicit bool
	// former is itself in an earlier epoch: a zombie, or the sender of a late request.
	former producer
}

// drawTransactor also moves the versions into its flow.
func (w *walk) drawTransactor() *transactor {
	i := w.IntN(min(len(w.transactors)+1, transactorIDs))
	if i == len(w.transactors) {
		p := w.producer(new(w.name(fmt.Sprint("p", i))))
		w.transactors = append(w.transactors, &transactor{p, w.oneIn(2), *p})
	}
	return w.inFlowOf(w.transactors[i])
}

func (w *walk) inFlowOf(t *transactor) *transactor {
	if t.implicit {
		w.newFlow()
	} else {
		w.oldFlow()
	}
	return t
}

func (w *walk) transactWrite() {
	t, to := w.drawTransactor(), w.drawPart()
	l, _ := w.logOf(to)
	l.brokerTimed = true
	if !t.implicit && !w.errs() {
		w.do(t.add(to))
	}
	records := w.drawRecords()
	retry := t.produce(to, records)
	w.write(t.producer, to, records, w.drawCodec())
	switch {
	case w.oneIn(6):
		w.do(retry)
	case w.errs():
		w.write(&t.former, to, records)
	}
	w.learnEnd(to)
}

func (w *walk) transactOffsets() {
	t, m := w.drawTransactor(), w.drawMember(pick(w, groupNames...))
	// Without this, whether Kafka takes the commit depends on which groups share a partition.
	if !t.implicit {
		w.do(t.addGroup(m.group))
	}
	w.do(t.commitOffsets(m, w.drawCommits()...))
}

func (w *walk) endTransaction() {
	t, outcome := w.drawTransactor(), pick(w, commit, commit, abort)
	if w.errs() {
		w.do(t.former.end(outcome))
		return
	}
	before := *t.producer
	if t.told(w.do(t.end(outcome))); t.epoch != before.epoch {
		t.former = before
	}
	if w.oneIn(6) {
		w.do(before.end(outcome))
	}
}

func (w *walk) commitAll() {
	for _, t := range w.transactors {
		w.inFlowOf(t)
		t.told(w.do(t.end(commit)))
	}
}

func (w *walk) restartTransactor() {
	t := w.drawTransactor()
	before := *t.producer
	t.told(w.do(pick(w, initProducerID(t.name), initProducerID(t.name), t.reinit(), t.former.reinit())))
	if t.epoch != before.epoch {
		t.former, t.implicit = before, w.oneIn(2)
	}
}

func (w *walk) inspectTransactions() {
	if name := w.name(fmt.Sprint("p", w.IntN(transactorIDs))); len(w.deleted) == 0 { // Kafka would list deleted topics.
		w.do(describeTransactions(name))
	}
	w.do(describeProducers(w.drawParts()...))
	w.list(kmsg.NewPtrListTransactionsRequest())
}
