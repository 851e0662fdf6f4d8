package ledger

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/quiremq/quire/internal/ledger/internal/placement"
	"github.com/quiremq/quire/internal/ledger/internal/repair"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/pace"
	"github.com/quiremq/quire/internal/raftmeta"
)

const (
	// The scanner looks for a reason to scan every scanTick. After a scan it rests
	// for restPerRecord for each chain and ledger, which is many times what they took.
	scanTick      = 200 * time.Millisecond
	restPerRecord = 20 * time.Microsecond
	// reloadInterval is how often chains that are offline are tried without a client asking.
	reloadInterval = 5 * time.Second
	// youngestClose keeps a member that goes on missing entries from having ledger after ledger closed.
	youngestClose = 5 * time.Second
)

// scanner finds repair's work from metadata and memory alone. While nothing changes it does not even scan.
type scanner struct {
	*repairer
	// These are as of the last tick.
	cluster  placement.Cluster
	sessions map[uint64]uint64
	// These are as of the last scan. wakeAt is when it wants another, or zero.
	index, scannedEra uint64
	wakeAt            time.Time
	records           int
	policies          map[*metapb.Topic]Policy
	// defaults are the broker settings that the policies were worked out under.
	defaults *metapb.BrokerSettings
}

func (r *repairer) runScanner(ctx context.Context) {
	s := scanner{repairer: r, sessions: map[uint64]uint64{}}
	var reloadedAt time.Time
	for rest := scanTick; pace.Sleep(ctx, rest); {
		now := time.Now()
		if rest = scanTick; s.tick(r.meta.View(), now) {
			rest = max(scanTick, time.Duration(s.records)*restPerRecord)
		}
		if now.Sub(reloadedAt) >= reloadInterval {
			reloadedAt = now
			r.held.reloadOffline()
		}
	}
}

// tick reports whether it scanned.
func (s *scanner) tick(view *raftmeta.View, now time.Time) bool {
	cluster := s.registered(view)
	s.scanned.Store(&cluster)
	if !slices.EqualFunc(cluster, s.cluster, func(a, b placement.Bookie) bool {
		return a.ID == b.ID && a.Fitness == b.Fitness && a.Leaving == b.Leaving
	}) {
		s.era.Add(1)
	}
	s.cluster = cluster
	if s.raft.doubted() {
		return false
	}
	woken := !s.wakeAt.IsZero() && !now.Before(s.wakeAt)
	if !s.poked.Swap(false) && !woken && view.Index() == s.index && s.era.Load() == s.scannedEra {
		return false
	}
	s.index, s.scannedEra, s.wakeAt = view.Index(), s.era.Load(), time.Time{}
	s.noteRestarts(view)
	s.scan(view, now)
	return true
}

// noteRestarts brings the audit forward, as a start is when a bookie finds what a crash has cost it.
func (s *scanner) noteRestarts(view *raftmeta.View) {
	sessions := map[uint64]uint64{}
	for node := range view.Nodes() {
		sessions[node.Bookie] = node.Session
		if before, known := s.sessions[node.Bookie]; known && node.Bookie != 0 && before != node.Session {
			pace.Nudge(s.restarted)
		}
	}
	s.sessions = sessions
}

func (s *scanner) scan(view *raftmeta.View, now time.Time) {
	if s.defaults != view.BrokerSettings() {
		s.defaults, s.policies = view.BrokerSettings(), nil
	}
	cases, policies := s.currentCases(), map[*metapb.Topic]Policy{}
	type candidate struct {
		ledger uint64
		safety int
	}
	var closes []uint64
	var mends []candidate
	var topic *metapb.Topic
	var policy Policy
	s.records = 0
	for l := range s.ownedLedgers(view, &s.records) {
		if topic == nil || topic.ID() != l.Chain().Topic {
			topic = view.Topic(l.Chain().Topic)
			var known bool
			if policy, known = s.policies[topic]; !known {
				policy = s.policy(topic)
			}
			policies[topic] = policy
		}
		k := cases[l.Id]
		writeQuorum, _ := policy.quorums(view)
		changed := k.tried != circumstances{changedAt: l.ChangedAt, era: s.scannedEra, writeQuorum: writeQuorum}
		switch closed := l.State == metapb.Ledger_CLOSED; {
		case k.busy:
			s.wake(now.Add(shortestRetry))
		case !closed && s.shouldClose(l, policy, view, now):
			if s.reached(k.notBefore, now) {
				closes = append(closes, l.Id)
			}
		case closed && changed && (k.missed || k.trouble != "" || repair.Due(l, writeQuorum, s.cluster)), k.again && s.reached(k.notBefore, now):
			mends = append(mends, candidate{l.Id, repair.Safety(l, s.cluster)})
		}
	}
	s.policies = policies

	slices.SortStableFunc(mends, func(a, b candidate) int { return cmp.Compare(a.safety, b.safety) })
	ledgers := make([]uint64, len(mends))
	for i, m := range mends {
		ledgers[i] = m.ledger
	}
	s.assign(&s.closes, closes)
	s.assign(&s.mends, ledgers)
}

// currentCases forgets the ledgers that are no longer ours, and returns a copy of the rest.
func (s *scanner) currentCases() map[uint64]repairCase {
	s.mu.Lock()
	defer s.mu.Unlock()
	view := s.meta.View()
	maps.DeleteFunc(s.cases, func(id uint64, k repairCase) bool {
		l := view.Ledger(id)
		return !k.busy && (l == nil || l.Evicted() || !view.Owns(s.session, view.Chain(l.Chain())))
	})
	return maps.Clone(s.cases)
}

// reached reports whether a time has come, and otherwise has the scanner woken then.
func (s *scanner) reached(at, now time.Time) bool {
	if now.Before(at) {
		s.wake(at)
		return false
	}
	return true
}

func (s *scanner) wake(at time.Time) {
	if s.wakeAt.IsZero() || at.Before(s.wakeAt) {
		s.wakeAt = at
	}
}

func (s *scanner) shouldClose(l *metapb.Ledger, policy Policy, view *raftmeta.View, now time.Time) bool {
	chain := s.held.chain(l.Chain())
	if chain == nil {
		return false
	}
	state, writing := chain.writing(l.Id)
	if !writing {
		// Its writer has failed, and if the chain is idle nothing else will recover it.
		return !state.working
	}
	open := repair.Open{Ledger: l, Outdated: s.outdated(l, policy, view, chain)}
	if len(state.missed) > 0 && s.reached(state.openedAt.Add(min(youngestClose, s.grace)), now) {
		open.Missed = state.missed
	}
	return open.ShouldClose(s.cluster)
}

// outdated reports whether a ledger with the topic's present quorums could take an open one's place.
func (c *Client) outdated(l *metapb.Ledger, policy Policy, view *raftmeta.View, chain *Chain) bool {
	if !policy.outdates(l, view) {
		return false
	}
	_, err := c.place(policy, chain.forStateLog)
	return err == nil
}

// ownedLedgers yields the ledgers of this broker's chains that are on bookies, those of one topic together.
// It counts the chains and ledgers that it looks at.
func (c *Client) ownedLedgers(view *raftmeta.View, records *int) iter.Seq[*metapb.Ledger] {
	return func(yield func(*metapb.Ledger) bool) {
		if view.Node(c.session.Node).GetSession() != c.session.Token {
			return
		}
		for chain := range view.Chains() {
			*records++
			for i := 0; chain.Owner == c.session.Node && i < len(chain.Ledgers); i++ {
				*records++
				if l := view.Ledger(chain.Ledgers[i]); !l.Evicted() && !yield(l) {
					return
				}
			}
		}
	}
}
