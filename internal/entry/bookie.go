package entry

import (
	"context"
	"errors"
)

// A bookie's refusals. Only ErrFenced and ErrNoSuchEntry state a fact about a
// ledger; every other error, listed here or not, means "unknown".
var (
	// ErrFenced refuses an ordinary add to a ledger that is fenced or deleted.
	ErrFenced = errors.New("ledger is fenced")
	// ErrNoSuchEntry is proof that this bookie never acknowledged a match.
	ErrNoSuchEntry = errors.New("no such entry")
	// ErrDamaged says that corruption may have touched the ledger.
	ErrDamaged = errors.New("stored data is damaged")
	// ErrFull refuses an add for lack of disk space.
	ErrFull = errors.New("disk is full")
	// ErrWrongBookie refuses a request meant for another cluster or incarnation.
	ErrWrongBookie = errors.New("request is for another bookie")
	// ErrUnavailable says that the bookie cannot serve the request now.
	ErrUnavailable = errors.New("bookie is unavailable")
)

// BookieID is the random incarnation kept on a bookie's disk. It is never zero.
type BookieID = uint64

// Target says whom a request is for, and on what authority it is made.
type Target struct {
	Cluster string
	Bookie  BookieID
	// AuthorizedAt is a Raft index at which the ledger existed and this bookie
	// had a part in it. No older view of the metadata may delete the ledger.
	AuthorizedAt uint64
}

// Add asks a bookie to store an entry.
type Add struct {
	Target
	Entry Entry
	// Recovery lets the add pass a fence.
	Recovery bool
	// Reserved lets the add use the disk's reserve.
	Reserved bool
}

// AddWaiter learns the outcome of adds.
type AddWaiter interface {
	// Added reports that the entry is synced, or with an error that it may not
	// be. It must not block, and may call Bookie.Add.
	Added(id int64, err error)
}

// Seek says how a read finds its first entry.
type Seek uint8

const (
	// ByID finds exactly the entry whose ID is Key.
	ByID Seek = iota + 1
	// ByPosition finds the first entry held whose End is above Key.
	ByPosition
	// ByTime finds the first entry held whose MaxTime is Key or more.
	ByTime
)

// Read asks a bookie for a run of synced entries with consecutive ids.
type Read struct {
	Target
	Ledger uint64
	Seek   Seek
	Key    int64
	// Last is the highest entry id that may be returned.
	Last int64
	// MaxBytes bounds the payloads together. The first entry is returned whatever its size.
	MaxBytes int
	// Fence fences the ledger, durably, before the read.
	Fence bool
}

// Reached reports whether the entry that the read seeks is at or before the one with this id, end and max time.
func (r *Read) Reached(id, end, maxTime int64) bool {
	switch r.Seek {
	case ByPosition:
		return end > r.Key
	case ByTime:
		return maxTime >= r.Key
	default:
		return id >= r.Key
	}
}

// Span is the entry ids from First to Last, both included.
type Span struct{ First, Last int64 }

// MaxSpans bounds one answer about a bookie's holdings.
const MaxSpans = 1 << 14

// DiskFailed is the FreeBytes of a bookie that can be read but not written.
const DiskFailed int64 = -1

// Bookie is a storage node as a ledger client sees it, near or far.
type Bookie interface {
	// Add never blocks. It calls the waiter exactly once, from another
	// goroutine and with no lock held, unless it refuses at once with an error.
	Add(add Add, waiter AddWaiter) error
	// Fence durably refuses all later ordinary adds, once those accepted before
	// are readable, and returns the highest LAC in the entries held, or None.
	Fence(ctx context.Context, target Target, ledger uint64) (lac int64, err error)
	// Read returns one entry or more, or an error.
	Read(ctx context.Context, read Read) ([]Entry, error)
	// CheckUnfenced returns nil only if the ledger has not been fenced here.
	CheckUnfenced(ctx context.Context, target Target, ledger uint64) error
	// HasRoom reports, without blocking, whether adds outside the reserve are
	// being accepted. On a failed disk they are not.
	HasRoom() bool
	// FreeBytes estimates, without blocking, how much more fits outside the
	// reserve. It is DiskFailed once the bookie has stopped writing for good.
	FreeBytes() int64
	// Holdings returns, in order, the ledger's good and synced entries whose id
	// is from or more. An answer of MaxSpans spans may be incomplete.
	// No view older than the target's will make the bookie drop what it lists.
	Holdings(ctx context.Context, target Target, ledger uint64, from int64) ([]Span, error)
}
