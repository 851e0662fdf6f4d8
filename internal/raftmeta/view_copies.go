package raftmeta

import (
	"slices"

	"github.com/quiremq/quire/internal/metapb"
)

// MissingCopies returns the most copies that any entry of the chain lacks, as far
// as the metadata shows: members that are down or gone, a ledger that is short,
// or one whose write quorum is below its topic's.
func (v *View) MissingCopies(chain *metapb.Chain) int {
	if len(chain.GetLedgers()) == 0 {
		return 0
	}
	up := make([]uint64, 0, 16)
	for node := range v.Nodes() {
		if node.Bookie != 0 && !node.Down {
			up = append(up, node.Bookie)
		}
	}
	wanted := int(v.WriteQuorum(v.Topic(chain.ID().Topic).GetWriteQuorum()))
	missing := 0
	for _, id := range chain.Ledgers {
		ledger := v.Ledger(id)
		if ledger.Evicted() {
			continue
		}
		copies := int(ledger.GetWriteQuorum())
		if ledger.GetShort() && copies > 1 {
			copies--
		}
		for _, f := range ledger.GetFragments() {
			copies = min(copies, fewestUp(f.Ensemble, int(ledger.WriteQuorum), up))
		}
		missing = max(missing, wanted-copies)
	}
	return missing
}

// fewestUp returns how many members the weakest write set of an ensemble has among up.
func fewestUp(ensemble []uint64, writeQuorum int, up []uint64) int {
	var away uint64
	for i, bookie := range ensemble {
		if !slices.Contains(up, bookie) {
			away |= 1 << i
		}
	}
	fewest := writeQuorum
	for first := 0; away != 0 && first < len(ensemble); first++ {
		n := writeQuorum
		for i := range writeQuorum {
			n -= int(away >> ((first + i) % len(ensemble)) & 1)
		}
		fewest = min(fewest, n)
	}
	return fewest
}
