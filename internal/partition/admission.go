package partition

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/quiremq/quire/internal/serial"
)

// takeoverPatience is how long one partition's takeover holds up the admissions of others.
const takeoverPatience = 2 * time.Second

// admissions decides whether a transactional batch may be written. One that
// followed its transaction's marker would begin a transaction that nobody ends.
//
// So a producer's batches wait until its coordinator has vouched for an open
// transaction that includes the partition, and pass freely from then until the
// marker. Batches and markers are submitted under mu, which makes that order the
// log's. Nothing here is stored: a new owner asks the coordinator again.
type admissions struct {
	mu         sync.Mutex
	byProducer map[int64][]*Admission // one for each epoch
}

// Admission is a producer's request to write to a partition within a transaction.
type Admission struct {
	ProducerID    int64
	ProducerEpoch int16

	partition *Partition
	// granted is the transaction's number, or serial.None while batches wait.
	granted serial.Number
	waiting []*Append
	// ended is the latest transaction whose marker came while batches waited.
	ended serial.Number
}

// AppendInTransaction is Append for a transactional batch. If it returns an
// admission, the caller must pass that to Admit. A batch whose Err is set is only
// refused in its turn, and may be a bare header.
func (p *Partition) AppendInTransaction(a *Append) *Admission {
	as, id, epoch := &p.admissions, a.Batch.ProducerID(), a.Batch.ProducerEpoch()
	a.admitted = true
	as.mu.Lock()
	defer as.mu.Unlock()
	for _, known := range as.byProducer[id] {
		switch {
		case known.ProducerEpoch != epoch:
			continue
		case known.granted == serial.None:
			known.waiting = append(known.waiting, a)
		default:
			p.Append(a)
		}
		return nil
	}
	asked := &Admission{ProducerID: id, ProducerEpoch: epoch, partition: p, granted: serial.None, waiting: []*Append{a}, ended: serial.None}
	if as.byProducer == nil {
		as.byProducer = make(map[int64][]*Admission)
	}
	as.byProducer[id] = append(as.byProducer[id], asked)
	return asked
}

// Vouch asks a producer's coordinator about partitions. It returns the number of
// the open transaction, and for each partition nil or why that is not in it.
type Vouch func([]ID) (open serial.Number, refusals []error)

// Admit decides on one producer's admissions with one question.
//
// The question waits until the partitions have been taken over. Before that an
// earlier owner could still write the marker, which no admission here would see.
func Admit(ctx context.Context, asking []*Admission, vouch Vouch) {
	var owned []*Admission
	var ids []ID
	for i, err := range takeOver(ctx, asking) {
		if a := asking[i]; err != nil {
			a.decide(serial.None, err)
		} else {
			owned, ids = append(owned, a), append(ids, a.partition.id)
		}
	}
	if len(owned) == 0 {
		return
	}
	open, refusals := vouch(ids)
	for i, a := range owned {
		a.decide(open, refusals[i])
	}
}

// takeOver loads, all at once, the partitions that are not loaded yet.
func takeOver(ctx context.Context, asking []*Admission) []error {
	ctx, cancel := context.WithTimeout(ctx, takeoverPatience)
	defer cancel()
	failures := make([]error, len(asking))
	var loading sync.WaitGroup
	for i, a := range asking {
		loaded := false
		if a.partition.chain.WithState(func() { loaded = true }); !loaded {
			loading.Go(func() { failures[i] = a.partition.chain.Load(ctx) })
		}
	}
	loading.Wait()
	return failures
}

// decide lets the waiting batches into the open transaction with that number, or refuses them.
func (a *Admission) decide(open serial.Number, refusal error) {
	as := &a.partition.admissions
	as.mu.Lock()
	defer as.mu.Unlock()
	if refusal == nil && !open.After(a.ended) {
		refusal = ErrNoTransaction
	}
	if refusal == nil {
		a.granted = open
	} else {
		as.dropLocked(a.ProducerID, func(other *Admission) bool { return other == a })
	}
	for _, waiting := range a.waiting {
		// A refusal goes through the chain too, so that no later batch overtakes it.
		waiting.Err = cmp.Or(refusal, waiting.Err)
		a.partition.Append(waiting)
	}
	a.waiting = nil
}

// closeLocked withdraws the admissions that a marker ends. One for a later
// transaction proves the marker a repeat, even if the producer's state has expired.
func (as *admissions) closeLocked(m *Marker) (repeat bool) {
	as.dropLocked(m.ProducerID, func(a *Admission) bool {
		if a.granted != serial.None {
			later := !m.ByOperator && a.granted.After(m.Serial)
			repeat = repeat || later
			return !later
		}
		if !m.ByOperator {
			a.ended = serial.Latest(a.ended, m.Serial)
		}
		return false
	})
	return repeat
}

func (as *admissions) dropLocked(producerID int64, drop func(*Admission) bool) {
	if left := slices.DeleteFunc(as.byProducer[producerID], drop); len(left) > 0 {
		as.byProducer[producerID] = left
	} else {
		delete(as.byProducer, producerID)
	}
}
