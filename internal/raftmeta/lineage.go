package raftmeta

import (
	"encoding/binary"
	"fmt"

	"github.com/quiremq/quire/internal/raftmeta/internal/peerpb"
)

const (
	// generationShift is where the generation starts in a ledger id, a producer id and a Raft index.
	generationShift = 48
	// maxGeneration is the last whose owner epochs fit Kafka's 31 bits.
	maxGeneration = 1<<(31-epochShift) - 1
)

// Lineage names one generation of one cluster's metadata. Each restore begins another.
type Lineage struct {
	Cluster string
	// Origin is the generation's first id, or 0 before any restore.
	Origin uint64
}

func lineageOf(m *peerpb.Membership) Lineage {
	return Lineage{Cluster: m.GetCluster(), Origin: m.GetOrigin()}
}

// Lineage returns that of the view.
func (v *View) Lineage() Lineage {
	return Lineage{Cluster: v.ClusterID(), Origin: v.Restore().GetOrigin()}
}

// Generation counts the restores.
func (l Lineage) Generation() uint64 { return l.Origin >> generationShift }

// Supersedes reports whether this is a later generation of the other's cluster.
func (l Lineage) Supersedes(other Lineage) bool {
	return l.Cluster == other.Cluster && l.Generation() > other.Generation()
}

// MayFollow reports whether a disk that has served this lineage, or none, may go on to serve the other.
func (l Lineage) MayFollow(other Lineage) bool {
	return l.Cluster == "" || other == l || other.Supersedes(l)
}

func (l Lineage) String() string {
	if l.Origin == 0 {
		return l.Cluster
	}
	return fmt.Sprintf("%s, generation %d (%x)", l.Cluster, l.Generation(), l.Origin)
}

// newOrigin starts at a random place in the generation's first half. So even two
// restores that knew nothing of each other, and took one number, give out different ids.
func newOrigin(generation uint64) uint64 {
	id := randomID()
	return generation<<generationShift | binary.BigEndian.Uint64(id[8:])&(1<<(generationShift-1)-1)
}
