package kafkacompat

import "github.com/quiremq/quire/internal/ledger"

// maxUnfinished bounds each list of leftovers.
const maxUnfinished = 256

// leftovers are the partitions of a Fetch that have more than its reply holds.
type leftovers struct {
	// passedOver got nothing, and served got some.
	passedOver, served []unfinished
}

type unfinished struct {
	snapshot ledger.Snapshot
	offset   int64
	maxBytes int
}

func (l *leftovers) note(u unfinished, served bool) {
	list := &l.passedOver
	if served {
		list = &l.served
	}
	if len(*list) < maxUnfinished {
		*list = append(*list, u)
	}
}

// readAhead has the next reply's records read while this one travels. Sessions,
// and clients without one, put the partitions that were served behind the others.
func (l *leftovers) readAhead(replyBytes int) {
	// More than one reply's worth keeps the disk busy while the next is put together.
	left := replyBytes * 7 / 4
	for _, list := range [...][]unfinished{l.passedOver, l.served} {
		for i := 0; i < len(list) && left > 0; i++ {
			u := &list[i]
			left -= u.snapshot.ReadAhead(u.offset, min(u.maxBytes, replyBytes))
		}
	}
}
