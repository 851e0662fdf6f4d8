package decide

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

const (
	timeout = time.Second
	settle  = 5 * time.Second
	forget  = 10 * time.Minute
)

// world runs node 1's machine against the real state machine, on a clock of its own.
type world struct {
	t       *testing.T
	meta    *raftmeta.Machine
	view    *raftmeta.View
	machine *Machine
	now     time.Time

	leading bool
	// silent nodes send no heartbeats, and stuck ones report an index that stays as it is.
	silent map[int32]bool
	stuck  map[int32]uint64

	topics   byte
	downs    []int32
	moves    []Move
	stepDown bool
}

// newWorld has nodes 1 to n with all roles, and has run until all is calm.
func newWorld(t *testing.T, n int32) *world {
	w := &world{
		t: t, meta: raftmeta.NewMachine(), now: time.Unix(1e9, 0), leading: true,
		machine: New(Config{Self: 1, Timeout: timeout, Settle: settle, Forget: forget}),
		silent:  make(map[int32]bool), stuck: make(map[int32]uint64),
	}
	w.apply(&metapb.Command{Kind: &metapb.Command_InitCluster{InitCluster: &metapb.InitCluster{Id: metapb.TopicID{1}.String()}}})
	for id := range n {
		w.register(&metapb.Node{Id: id + 1, Broker: true, Bookie: uint64(id + 1), Meta: true})
	}
	w.run(2 * settle)
	return w
}

func (w *world) apply(command *metapb.Command) {
	w.t.Helper()
	result, err := w.meta.Apply(command)
	if err != nil {
		w.t.Fatalf("%v: %v", command, err)
	}
	w.view = result.View
}

func address(id int32) string { return fmt.Sprint("node", id) }

func (w *world) register(node *metapb.Node) {
	previous := w.view.Node(node.Id).GetSession()
	node.Session, node.Address, node.RaftId = w.view.Index()+1, address(node.Id), address(node.Id)
	w.apply(&metapb.Command{Kind: &metapb.Command_RegisterNode{RegisterNode: &metapb.RegisterNode{Node: node, PreviousSession: previous}}})
}

func (w *world) addBroker(id int32) { w.register(&metapb.Node{Id: id, Broker: true}) }

func (w *world) set(change *metapb.SetNodeState) {
	change.Session, change.AtMs = w.view.Node(change.Id).Session, w.now.UnixMilli()
	w.apply(&metapb.Command{Kind: &metapb.Command_SetNodeState{SetNodeState: change}})
}

func (w *world) addTopic(partitions int32, owners ...int32) metapb.TopicID {
	w.topics++
	id := metapb.TopicID{w.topics}
	w.apply(&metapb.Command{Kind: &metapb.Command_CreateTopic{CreateTopic: &metapb.CreateTopic{
		Topic: &metapb.Topic{Id: id[:], Namespace: raftmeta.DefaultNamespace, Name: id.String(), Partitions: partitions}, Owners: owners,
	}}})
	return id
}

func (w *world) move(chain *metapb.Chain, to int32, pin bool) {
	w.apply(&metapb.Command{Kind: &metapb.Command_MoveChains{MoveChains: &metapb.MoveChains{
		Moves: []*metapb.MoveChains_Move{{Claim: chain.ID().Claim(chain.Epoch), To: to, Pin: pin}},
	}}})
}

func (w *world) run(d time.Duration) {
	for range d / Tick {
		w.now = w.now.Add(Tick)
		w.step()
	}
}

func (w *world) step() {
	in := Input{Now: w.now, View: w.view, Leading: w.leading}
	for node := range w.view.Nodes() {
		in.Voters = append(in.Voters, raftmeta.Voter{RaftID: node.RaftId, Voting: node.Meta})
	}
	plan := w.machine.Step(in)
	for _, silent := range plan.Down {
		w.set(&metapb.SetNodeState{Id: silent.Node.Id, Down: new(true)})
		w.downs = append(w.downs, silent.Node.Id)
	}
	for _, node := range plan.Up {
		w.set(&metapb.SetNodeState{Id: node.Id, Down: new(false)})
	}
	for _, move := range plan.Moves {
		w.move(move.Chain, move.To, false)
	}
	for _, removal := range plan.Removals {
		w.apply(&metapb.Command{Kind: &metapb.Command_RemoveNode{RemoveNode: &metapb.RemoveNode{Id: removal.Node.Id}}})
	}
	w.moves, w.stepDown = append(w.moves, plan.Moves...), w.stepDown || plan.StepDown

	for node := range w.view.Nodes() {
		index, stuck := w.stuck[node.Id]
		if !stuck {
			index = w.view.Index()
		}
		if w.leading && !w.silent[node.Id] {
			w.machine.Heard(Heartbeat{raftmeta.Session{Node: node.Id, Token: node.Session}, index}, w.view)
		}
	}
}

// pause keeps nodes silent for a while.
func (w *world) pause(d time.Duration, nodes ...int32) {
	for _, id := range nodes {
		w.silent[id] = true
	}
	w.run(d)
	for _, id := range nodes {
		delete(w.silent, id)
	}
}

// follow has node 1 follow a leader, be without one for a while, and win the election.
func (w *world) follow(leader int32, interregnum time.Duration) {
	w.leading = false
	w.run(time.Minute)
	w.machine.Answered(address(leader))
	w.run(interregnum)
	w.leading = true
}

func (w *world) owned() map[int32]int {
	owned := make(map[int32]int)
	for chain := range w.view.Chains() {
		owned[chain.Owner]++
	}
	return owned
}

func (w *world) wantOwned(want map[int32]int) {
	w.t.Helper()
	if got := w.owned(); !maps.Equal(got, want) {
		w.t.Fatalf("chains by owner: %v, want %v", got, want)
	}
}

func (w *world) wantDowns(want ...int32) {
	w.t.Helper()
	if !slices.Equal(w.downs, want) {
		w.t.Fatalf("marked down: %v, want %v", w.downs, want)
	}
}

func (w *world) wantMoves(want int) {
	w.t.Helper()
	if len(w.moves) != want {
		w.t.Fatalf("%d moves, want %d", len(w.moves), want)
	}
}
