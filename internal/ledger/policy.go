package ledger

import (
	"time"

	"github.com/quiremq/quire/internal/ledger/internal/replication"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// Policy says how a chain's ledgers are replicated and when they roll over.
type Policy struct {
	// WriteQuorum is Qw, or 0 for the cluster's default.
	WriteQuorum int
	// MinAcks is Qa, brought to between a majority of Qw and Qw.
	MinAcks int
	// EnsembleSize is E, brought to between Qw and the number of bookies.
	EnsembleSize int
	// A ledger that holds data takes no write that brings it above RollBytes,
	// and none once it is older than RollAfter, less a random part of RollJitter.
	RollBytes             int64
	RollAfter, RollJitter time.Duration
}

// lifetime takes its chance from the ledger's token, so it is drawn only once.
func (p Policy) lifetime(l *metapb.Ledger) time.Duration {
	jitter := min(p.RollJitter, p.RollAfter)
	if jitter <= 0 {
		return p.RollAfter
	}
	return p.RollAfter - time.Duration(l.Token%uint64(jitter))
}

func (p Policy) quorums(view *raftmeta.View) (write, ack int) {
	write = int(view.WriteQuorum(int32(p.WriteQuorum)))
	return write, min(max(p.MinAcks, replication.Majority(write)), write)
}

// outdates reports whether a ledger has other quorums than a new one would.
func (p Policy) outdates(l *metapb.Ledger, view *raftmeta.View) bool {
	write, ack := p.quorums(view)
	return write != int(l.WriteQuorum) || ack != int(l.AckQuorum)
}
