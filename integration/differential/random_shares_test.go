package differential

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const movesInAShareWalk = 120

// shareWalk has two members compete for the records of one partition.
type shareWalk struct {
	*walk
	part    part
	members [2]*sharer
	// holders has, for each offset, the member that holds it or nil.
	holders []*sharer
}

func (w *walk) runShares() {
	sw := &shareWalk{walk: w, part: w.create("t", 1).part(0)}
	sw.members[0], sw.members[1] = w.sharers("g", []part{sw.part}, fmt.Sprint("share.delivery.count.limit=", 2+w.IntN(6)))
	for _, m := range sw.members {
		m.heard(w.do(m.arrive(sw.part.name)))
		w.do(m.open(sw.part))
	}
	for range movesInAShareWalk {
		w.drawVersions()
		m := pick(w, sw.members[:]...)
		switch w.IntN(5) {
		case 0:
			sw.produce()
		case 1, 2:
			sw.fetch(m)
		default:
			sw.acknowledge(m)
		}
	}
	w.do(sw.members[0].starts(sw.part))
}

func (w *shareWalk) produce() {
	size := 1 + w.IntN(8)
	w.do(produce(w.part.with(counted(size, compressed(pick(w.walk, codecs...))))))
	w.holders = append(w.holders, make([]*sharer, size)...)
}

func (w *shareWalk) fetch(m *sharer) {
	req := limited(m.fetch(), pick[int32](w.walk, 1, 3, 10, 500), pick[int32](w.walk, 1, 5, 500))
	if w.oneIn(3) {
		req = strictly(req, req.MaxRecords)
	}
	for _, r := range acquired(w.do(req), w.part) {
		for offset := r.FirstOffset; offset <= r.LastOffset; offset++ {
			w.holders[offset] = m
		}
	}
}

// acknowledge has a request of its own: Kafka runs a fetch beside the acknowledgements that it carries, so either may come first.
func (w *shareWalk) acknowledge(m *sharer) {
	types := []int8{accept, release, release, release, reject}
	if w.version(kmsg.ShareAcknowledge) >= shareV2 {
		types = append(types, renew)
	}
	said, errs := w.drawVerdicts(m, types)
	if len(said.batches) == 0 || !succeeded(w.do(m.renew(said))) || errs {
		return
	}
	for _, b := range said.batches {
		for offset := b.FirstOffset; offset <= b.LastOffset; offset++ {
			if b.AcknowledgeTypes[min(int(offset-b.FirstOffset), len(b.AcknowledgeTypes)-1)] != renew {
				w.holders[offset] = nil
			}
		}
	}
}

// drawVerdicts covers most of what a member holds or, by mistake, what the other does.
func (w *shareWalk) drawVerdicts(m *sharer, types []int8) (said verdicts, errs bool) {
	said, errs = verdicts{part: w.part}, w.errs()
	covers := func(offset int) bool {
		return offset < len(w.holders) && w.holders[offset] != nil && (w.holders[offset] == m) != errs
	}
	for first := 0; first < len(w.holders); first++ {
		if !covers(first) || w.oneIn(6) {
			continue
		}
		last, drawn, each := first, []int8{pick(w.walk, types...)}, w.oneIn(3)
		for covers(last+1) && !w.oneIn(8) {
			if last++; each {
				drawn = append(drawn, pick(w.walk, types...))
			}
		}
		said, first = said.and(int64(first), int64(last), drawn...), last
	}
	return said, errs
}
