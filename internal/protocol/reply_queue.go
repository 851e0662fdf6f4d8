package protocol

import (
	"sync"
	"time"

	"github.com/quiremq/quire/internal/protocol/internal/frame"
)

// A connection is not read while it has this many pipelined requests in
// flight, or this many bytes of replies queued behind a write.
const (
	maxInFlight    = 256
	maxUnsentBytes = 256 << 10
)

// started is a pipelined request whose reply has not been taken.
type started struct {
	pending  Pending
	done     <-chan struct{}
	deadline time.Time
	header   replyHeader
	frame    frame.Frame
}

// replyQueue is the writing half of a connection. Collecting replies and
// writing them are separate jobs, so that frames return to the budget while a
// write is blocked.
type replyQueue struct {
	account *account
	alarm   alarm // the collector's

	mu       sync.Mutex
	progress sync.Cond // the reader waits here
	inFlight int       // a collector runs while this is not 0
	waiting  []started // in flight, and not yet seen by the collector
	overdue  int       // answered at their deadlines, and still at work
	unsent   *outbox
	writing  bool
	ended    bool // further replies are abandoned
}

func (q *replyQueue) init(account *account) {
	q.account = account
	q.progress.L = &q.mu
}

func (q *replyQueue) busy() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.busyLocked()
}

func (q *replyQueue) busyLocked() bool { return q.inFlight > 0 || q.writing || q.unsent != nil }

// awaitIdle returns when every reply has been written or abandoned.
func (q *replyQueue) awaitIdle() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.busyLocked() {
		q.progress.Wait()
	}
}

func (q *replyQueue) awaitRoom() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.inFlight+q.overdue >= maxInFlight || (q.unsent != nil && q.unsent.size() >= maxUnsentBytes) {
		q.progress.Wait()
	}
}

// send writes the reply to an ordinary request, and releases the request's
// frame before the write can block. The queue must be idle.
func (q *replyQueue) send(header replyHeader, reply Reply, request *frame.Frame) {
	q.enqueue(header, func() Reply { return reply })
	request.Release()
	q.account.endWork()
	if q.claimWriting() {
		q.write()
	}
}

// add takes over a pipelined request and its frame.
func (q *replyQueue) add(request started) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = append(q.waiting, request)
	q.inFlight++
	if q.inFlight == 1 {
		go q.collect()
	}
}

// collect takes replies in order. It has them written only when it is about to
// wait, so those that are ready together leave together.
func (q *replyQueue) collect() {
	var requests []started
	for more := true; more; {
		clear(requests)
		q.mu.Lock()
		requests, q.waiting = q.waiting, requests[:0]
		q.mu.Unlock()
		for i := range requests {
			done := q.awaitDone(&requests[i])
			q.enqueue(requests[i].header, requests[i].pending.Reply)
			if done {
				requests[i].frame.Release()
			} else {
				q.holdOverdue(requests[i])
			}
			more = q.retire()
		}
	}
	if q.claimWriting() {
		q.write()
	}
}

// awaitDone reports false if the request's deadline came first.
func (q *replyQueue) awaitDone(request *started) bool {
	select {
	case <-request.done:
		return true
	default:
		if q.claimWriting() {
			go q.write()
		}
		return q.alarm.await(request.done, request.deadline)
	}
}

func (q *replyQueue) retire() (more bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.inFlight--
	q.progress.Signal()
	return q.inFlight > 0
}

// containPanic is deferred wherever the queue runs a handler's code.
func (q *replyQueue) containPanic() {
	if cause := recover(); cause != nil {
		_ = logPanic(q.account.server.config.Log, q.account.socket, cause)
		q.end()
	}
}

func (q *replyQueue) enqueue(header replyHeader, take func() Reply) {
	defer q.containPanic()
	reply := take()

	q.mu.Lock()
	defer q.mu.Unlock()
	if q.unsent == nil {
		q.unsent = newOutbox()
	}
	if reply.Release != nil {
		q.unsent.releases = append(q.unsent.releases, reply.Release)
	}
	if !q.ended {
		q.unsent.add(header, reply)
		q.account.holdUnsent(q.unsent, reply)
	}
	if reply.Hangup {
		q.endLocked()
	}
}

// claimWriting reports whether the caller must see to it that write runs.
func (q *replyQueue) claimWriting() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.writing || q.unsent == nil {
		return false
	}
	q.writing = true
	return true
}

func (q *replyQueue) write() {
	for out := q.takeUnsent(); out != nil; out = q.takeUnsent() {
		if err := out.writeTo(q.account.socket); err != nil {
			// Part of a reply may have left, so nothing may follow it.
			_ = beneathTLS(q.account.socket).Close()
			q.end()
		}
		q.account.endUnsent(out)
		for _, release := range out.releases {
			q.runRelease(release)
		}
		out.recycle()
	}
}

func (q *replyQueue) runRelease(release func()) {
	defer q.containPanic()
	release()
}

// takeUnsent ends the caller's turn at writing if there is nothing.
func (q *replyQueue) takeUnsent() *outbox {
	q.mu.Lock()
	defer q.mu.Unlock()
	out := q.unsent
	q.unsent, q.writing = nil, out != nil
	q.progress.Signal()
	return out
}

func (q *replyQueue) end() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.endLocked()
}

func (q *replyQueue) endLocked() {
	q.ended = true
	q.account.stopReading()
}

// close returns once every reply is written or abandoned, and all work has ended.
func (q *replyQueue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.busyLocked() || q.overdue > 0 {
		q.progress.Wait()
	}
	q.alarm.stop()
}
