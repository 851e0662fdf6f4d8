package protocol

import (
	"context"
	"math"
	"net/netip"
	"sync"
	"time"

	"github.com/quiremq/quire/internal/fair"
	"github.com/quiremq/quire/internal/pace"
)

// limitCheckInterval is how soon a waiting client gains from a limit that is raised.
const limitCheckInterval = 100 * time.Millisecond

// ConnectionLimits count all listeners together. Lowering one closes no connection.
type ConnectionLimits struct {
	// Total makes further clients wait until a connection closes, as in Kafka.
	Total int
	// PerSecond makes clients wait too. Zero means no limit.
	PerSecond int64
	// PerAddress closes further connections from one IP address, unless ByAddress gives it a limit of its own.
	PerAddress int
	ByAddress  map[netip.Addr]int
}

func noConnectionLimits() ConnectionLimits {
	return ConnectionLimits{Total: math.MaxInt, PerAddress: math.MaxInt}
}

// verdict is what becomes of a new connection.
type verdict uint8

const (
	accepted verdict = iota
	mustWait
	turnedAway
)

// connCounts counts the connections that are being served.
type connCounts struct {
	limits func() ConnectionLimits
	// freed wakes one waiting listener. Others find room at the next check.
	freed chan struct{}

	mu              sync.Mutex
	taken, assigned int
	byParty         map[string]int
	byAddress       map[netip.Addr]int
}

func newConnCounts(limits func() ConnectionLimits) *connCounts {
	return &connCounts{limits: limits, freed: make(chan struct{}, 1), byAddress: map[netip.Addr]int{}, byParty: map[string]int{}}
}

func (s *connCounts) take(from netip.Addr) verdict {
	limits := s.limits()
	most, own := limits.ByAddress[from]
	if !own {
		most = limits.PerAddress
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.byAddress[from] >= most:
		return turnedAway
	case s.taken >= limits.Total:
		return mustWait
	}
	s.taken++
	s.byAddress[from]++
	return accepted
}

// await goes on trying to take a place. A client that ctx leaves no time for is turned away.
func (s *connCounts) await(ctx context.Context, from netip.Addr) verdict {
	check := time.NewTicker(limitCheckInterval)
	defer check.Stop()
	for {
		select {
		case <-s.freed:
		case <-check.C:
		case <-ctx.Done():
			return turnedAway
		}
		if v := s.take(from); v != mustWait {
			return v
		}
	}
}

func (s *connCounts) free(from netip.Addr) {
	s.mu.Lock()
	s.taken--
	if s.byAddress[from]--; s.byAddress[from] == 0 {
		delete(s.byAddress, from)
	}
	s.mu.Unlock()
	pace.Nudge(s.freed)
}

// assign counts a connection as a party's, unless that has its share: three quarters, if it is alone. No party means no limit.
func (s *connCounts) assign(party string) bool {
	if party == "" {
		return true
	}
	total := s.limits().Total
	s.mu.Lock()
	defer s.mu.Unlock()
	if !fair.Allows(int64(total-total/4), int64(s.byParty[party]+1), int64(s.assigned+1)) {
		return false
	}
	s.assigned++
	s.byParty[party]++
	return true
}

func (s *connCounts) unassign(party string) {
	if party == "" {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.assigned--
	if s.byParty[party]--; s.byParty[party] == 0 {
		delete(s.byParty, party)
	}
}
