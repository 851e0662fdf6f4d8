package frame

import (
	"io"
	"time"

	"github.com/quiremq/quire/internal/buffer"
)

const (
	// A frame of up to directSize is lent all its room at once, so that it is
	// read in place. A connection that has delivered large frames earns more,
	// up to maxDirectSize. Larger frames grow by promptGrowth at a time.
	directSize    = 2 << 20
	maxDirectSize = 16 << 20
	promptGrowth  = 8

	// A sender that does not fill its room within loanTime is slow, and from
	// then on has room for twice what it has sent.
	loanTime   = 250 * time.Millisecond
	slowGrowth = 2

	// While other frames wait for budget, a slow sender must keep a pace, in
	// every paceInterval, that fills its room within stallTimeout.
	paceInterval = time.Second

	// unproven makes a party of its own of the connections that have yet to deliver a
	// large frame, so that a crowd which stalls in its first cannot hold up the rest.
	unproven = " (unproven)"
)

// arrival is a large frame on its way in.
type arrival struct {
	reader  *Reader
	frame   Frame
	size    int
	arrived int
}

// readLarge starts with the read-ahead buffer full of the frame's first bytes.
func (r *Reader) readLarge(size int) (Frame, error) {
	party := r.party
	if r.largest == 0 {
		party += unproven
	}
	a := arrival{reader: r, size: size, frame: Frame{large: &share{budget: &r.budget.large, party: party}}}
	if err := a.receive(); err != nil {
		a.frame.Release()
		return Frame{}, err
	}
	r.largest = max(r.largest, size)
	return a.frame, nil
}

func (a *arrival) receive() error {
	r := a.reader
	if err := a.resize(a.promptRoom(r.buffered())); err != nil {
		return err
	}
	a.arrived = copy(a.frame.Buffer.Bytes, r.space[r.start:r.end])
	r.consume(a.arrived)

	for {
		if full, err := a.fillWithin(loanTime); err != nil || a.arrived == a.size {
			return err
		} else if !full {
			return a.receiveSlowly()
		}
		if err := a.resize(a.promptRoom(a.arrived)); err != nil {
			return err
		}
	}
}

// promptRoom divides down from the frame's size, so that the last step, which
// copies the most, copies only a fraction of the frame.
func (a *arrival) promptRoom(arrived int) int {
	if a.reader.largest == 0 && a.reader.budget.large.contended() {
		return min(a.size, arrived*slowGrowth)
	}
	room := a.size
	if room <= max(directSize, min(2*a.reader.largest, maxDirectSize)) {
		return room
	}
	for room > arrived*promptGrowth {
		room = (room + promptGrowth - 1) / promptGrowth
	}
	return room
}

func (a *arrival) receiveSlowly() error {
	for a.arrived < a.size {
		if err := a.resize(min(a.size, a.arrived*slowGrowth)); err != nil {
			return err
		}
		if err := a.fillAtPace(); err != nil {
			return err
		}
	}
	return nil
}

func (a *arrival) fillAtPace() error {
	const intervals = int(stallTimeout / paceInterval)
	pace := (len(a.frame.Buffer.Bytes) - a.arrived) / intervals
	for range intervals {
		before := a.arrived
		if full, err := a.fillWithin(paceInterval); full || err != nil {
			return err
		}
		if a.arrived-before <= pace && a.reader.budget.large.contended() {
			break
		}
	}
	return ErrStalled
}

// fillWithin reads until the room is full or the time is up.
func (a *arrival) fillWithin(timeout time.Duration) (full bool, err error) {
	r := a.reader
	if err := r.setDeadline(time.Now().Add(timeout)); err != nil {
		return false, err
	}
	n, err := io.ReadFull(r.socket, a.frame.Buffer.Bytes[a.arrived:])
	a.arrived += n
	if isTimeout(err) {
		return false, r.ctx.Err()
	}
	return err == nil, err
}

func (a *arrival) resize(room int) error {
	old := a.frame.Buffer
	if old != nil && len(old.Bytes) == room {
		return nil
	}
	if err := a.frame.large.resize(a.reader.ctx, room); err != nil {
		return err
	}
	a.frame.Buffer = buffer.Get(room)
	if old != nil {
		copy(a.frame.Buffer.Bytes, old.Bytes[:a.arrived])
		old.Release()
	}
	return nil
}
