package load

import (
	"math/rand/v2"
	"slices"
)

// ending is what a worker means to do with a transaction once it has written its outputs.
type ending int

const (
	commit ending = iota
	abort
	// abandon leaves the transaction open, and the worker takes a new transactional id.
	abandon
	// replace starts a new instance with the same id, and then has the old one go on.
	replace
	// stall waits for about the time-out, writes again and commits, so that both race the coordinator's abort.
	stall
)

// step is the plan for one transaction.
type step struct {
	ending ending
	// staged has it send its offsets although it will not commit them.
	staged bool
	// writesLate has a replaced instance write again before it tries to commit.
	writesLate bool
}

// script deals a worker's steps from shuffled decks.
type script struct {
	random *rand.Rand
	deck   []step
	dealt  bool
}

func (s *script) next() step {
	if len(s.deck) == 0 {
		s.shuffle()
	}
	next := s.deck[0]
	s.deck = s.deck[1:]
	return next
}

// shuffle makes the first deck short, so that a short run too has all the endings that it must.
func (s *script) shuffle() {
	endings := slices.Concat(slices.Repeat([]ending{commit}, 8), []ending{abort, abandon, replace})
	if s.dealt {
		endings = slices.Concat(slices.Repeat([]ending{commit}, 150), slices.Repeat([]ending{abort}, 15), []ending{abandon, replace, replace, stall})
	}
	s.dealt = true
	for _, i := range s.random.Perm(len(endings)) {
		s.deck = append(s.deck, step{ending: endings[i], staged: s.random.IntN(2) == 0, writesLate: s.random.IntN(2) == 0})
	}
}
