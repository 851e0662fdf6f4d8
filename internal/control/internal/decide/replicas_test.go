package decide

import (
	"math"
	"testing"

	"github.com/quiremq/quire/internal/metapb"
)

// addAssignedTopic gives each partition the same list of replicas.
func (w *world) addAssignedTopic(partitions int32, replicas ...int32) {
	id := w.addTopic(partitions, replicas[0])
	assign := &metapb.AssignReplicas{TopicId: id[:], Seen: math.MaxUint64}
	for index := range partitions {
		assign.Assignments = append(assign.Assignments, &metapb.AssignReplicas_Assignment{Index: index, Replicas: replicas})
	}
	w.apply(&metapb.Command{Kind: &metapb.Command_AssignReplicas{AssignReplicas: assign}})
}

func TestAssignedChainsFailOverAlongTheirReplicasAndComeBack(t *testing.T) {
	for keep, finalOwner := range map[bool]int32{false: 2, true: 4} {
		w := newWorld(t, 4)
		w.machine.cfg.KeepOwners = keep
		w.addAssignedTopic(6, 2, 4, 3)
		w.run(3 * settle)
		w.wantMoves(0)
		w.pause(4*timeout, 2)
		w.wantOwned(map[int32]int{4: 6})
		w.run(4 * settle)
		w.wantOwned(map[int32]int{finalOwner: 6})
	}
}

func TestAChainWhoseReplicasAreAllAwayIsServedByAnotherBroker(t *testing.T) {
	w := newWorld(t, 3)
	w.addAssignedTopic(2, 2)
	w.pause(4*timeout, 2)
	w.wantOwned(map[int32]int{1: 1, 3: 1})
	w.run(4 * settle)
	w.wantOwned(map[int32]int{2: 2})
}
