package replication

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/metapb"
)

const a, b, c, d, e entry.BookieID = 'a', 'b', 'c', 'd', 'e'

var errTimeout = errors.New("timed out")

// script is a driver that writes down what it is asked to do.
type script struct {
	t        *testing.T
	spares   []entry.BookieID
	refusing map[entry.BookieID]error
	asked    []string
}

func (s *script) say(format string, args ...any) {
	s.asked = append(s.asked, fmt.Sprintf(format, args...))
}

func (s *script) Send(to entry.BookieID, e *entry.Entry) error {
	if s.refusing[to] == nil {
		s.say("add %d to %c", e.ID, to)
	}
	return s.refusing[to]
}

func (s *script) Spare(exclude []entry.BookieID) (entry.BookieID, bool) {
	for _, spare := range s.spares {
		if !slices.Contains(exclude, spare) {
			return spare, true
		}
	}
	return 0, false
}

func (s *script) CommitFragment(f *metapb.Fragment) {
	s.say("commit %c from %d", f.Ensemble, f.FirstEntry)
}
func (s *script) Confirmed(e *entry.Entry)           { s.say("confirm %d", e.ID) }
func (s *script) Fence(on entry.BookieID)            { s.say("fence %c", on) }
func (s *script) Read(from entry.BookieID, id int64) { s.say("read %d from %c", id, from) }

// expect checks what was asked since the last call to expect or skip.
func (s *script) expect(want string) {
	s.t.Helper()
	if got := strings.Join(s.asked, ", "); got != want {
		s.t.Fatalf("\n got: %s\nwant: %s", got, want)
	}
	s.skip()
}

func (s *script) skip() { s.asked = nil }

func newLedger(write, ack int32, ensemble ...entry.BookieID) *metapb.Ledger {
	return &metapb.Ledger{
		Id: 7, WriteQuorum: write, AckQuorum: ack,
		Fragments: []*metapb.Fragment{{FirstPosition: 100, Ensemble: ensemble}},
	}
}
