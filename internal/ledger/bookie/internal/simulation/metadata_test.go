package simulation

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

const clusterID = "AAAAAAAAAAAAAAAAAAAAAQ"

var (
	topicID           = metapb.TopicID{1}
	errOutcomeUnknown = errors.New("outcome unknown")
)

// metadata is the real state machine, and a log that every process follows with a lag.
type metadata struct {
	*process
	w       *world
	machine *raftmeta.Machine
	// views holds the view after every command.
	views []*raftmeta.View
}

func newMetadata(w *world) *metadata {
	m := &metadata{process: w.newProcess("meta"), w: w, machine: raftmeta.NewMachine()}
	m.up = true
	m.mustApply(&metapb.Command{Kind: &metapb.Command_InitCluster{InitCluster: &metapb.InitCluster{Id: clusterID}}})
	return m
}

func (m *metadata) view() *raftmeta.View { return m.views[len(m.views)-1] }

func (m *metadata) apply(command *metapb.Command) (raftmeta.Result, error) {
	w := m.w
	result, err := m.machine.Apply(command)
	if w.trace != nil {
		// Protobuf varies its spacing on purpose.
		text := strings.Join(strings.Fields(command.String()), " ")
		text = strings.ReplaceAll(text, `topic_id:"\x01`+strings.Repeat(`\x00`, 15)+`" `, "")
		w.logf(m.process, "#%d %s: %s", result.View.Index(), text, outcome(err))
	}
	if errors.Is(err, raftmeta.ErrInvalid) {
		w.fail(unexpectedError, "%v", err)
	}
	if len(m.views) > 0 {
		w.checkCommand(command, m.view(), result.View)
	}
	m.views = append(m.views, result.View)
	for _, p := range w.processes {
		if p.up && p != m.process {
			w.after(p, m.lag(), func() { p.follow(result.View) })
		}
	}
	return result, err
}

func (m *metadata) lag() time.Duration {
	if m.w.mishap(m.w.slowViews) {
		return 2*time.Millisecond + m.w.upTo(3*requestTimeout)
	}
	return m.w.upTo(500 * time.Microsecond)
}

func (p *process) follow(view *raftmeta.View) {
	if view.Index() > p.view.Index() {
		p.view = view
		p.viewChanged()
	}
}

func (m *metadata) mustApply(command *metapb.Command) {
	_, err := m.apply(command)
	m.w.must(err)
}

func (m *metadata) register(node *metapb.Node) {
	node.Session = m.view().Index()
	m.mustApply(&metapb.Command{Kind: &metapb.Command_RegisterNode{RegisterNode: &metapb.RegisterNode{
		Node: node, PreviousSession: m.view().Node(node.Id).GetSession(),
	}}})
}

func (m *metadata) createTopic() {
	m.mustApply(&metapb.Command{Kind: &metapb.Command_CreateTopic{CreateTopic: &metapb.CreateTopic{
		Topic:  &metapb.Topic{Id: topicID[:], Namespace: raftmeta.DefaultNamespace, Name: "t", Partitions: int32(m.w.chains), WriteQuorum: int32(m.w.first.Write)},
		Owners: []int32{1, 2},
	}}})
}

// moveChain is a failure detector that is always wrong: the old owner lives on.
func (m *metadata) moveChain() {
	chain := m.view().Chain(metapb.ChainID{Topic: topicID, Index: m.w.random.Int32N(int32(m.w.chains))})
	brokers := int32(len(m.w.brokers))
	m.mustApply(&metapb.Command{Kind: &metapb.Command_MoveChains{MoveChains: &metapb.MoveChains{
		Moves: []*metapb.MoveChains_Move{{
			Claim: chain.ID().Claim(chain.Epoch), To: 1 + (chain.Owner+m.w.random.Int32N(brokers-1))%brokers,
		}},
	}}})
}

// alterQuorum switches the topic between the plan's two write quorums.
func (m *metadata) alterQuorum() {
	other := int32(m.w.first.Write+m.w.second.Write) - m.view().Topic(topicID).WriteQuorum
	m.mustApply(&metapb.Command{Kind: &metapb.Command_AlterTopic{AlterTopic: &metapb.AlterTopic{TopicId: topicID[:], WriteQuorum: &other}}})
}

// decommission starts to empty one bookie, which may be none, and calls that off for any other.
func (m *metadata) decommission(leaving *bookie) {
	for _, b := range m.w.bookies {
		if leaves := b == leaving; leaves != m.view().Node(b.node).Decommissioning {
			m.mustApply(&metapb.Command{Kind: &metapb.Command_SetNodeState{SetNodeState: &metapb.SetNodeState{
				Id: b.node, Draining: &leaves, Decommissioning: &leaves,
			}}})
		}
	}
}

// propose keeps Store.Propose's contract: it retries for a while, a refusal
// means that no attempt took effect, and the proposer's view has the command
// before it learns of it. An attempt that timed out may be applied at any time.
func (m *metadata) propose(from *process, command *metapb.Command, done func(raftmeta.Result, error)) {
	w := m.w
	var attempt func(retries int, retried bool)
	attempt = func(retries int, retried bool) {
		serve := func(reply func(raftmeta.Result, error)) {
			if w.mishap(w.weather[proposing].slow / 4) {
				// A leader lost its lead, and its successor commits the command all the same.
				reply(raftmeta.Result{}, errOutcomeUnknown)
				w.after(nil, w.outage(), func() { _, _ = m.apply(command) })
				return
			}
			reply(m.apply(command))
		}
		call(w, from, m.process, request{verb: proposing}, serve, func(result raftmeta.Result, err error) {
			switch {
			case result.View != nil:
				from.follow(result.View)
				if err != nil && retried {
					err = fmt.Errorf("%w, and a retry was refused: %s", errOutcomeUnknown, err.Error())
				}
			case retries > 0:
				attempt(retries-1, true)
				return
			default:
				w.tally[outcomeUnknown]++
			}
			done(result, err)
		})
	}
	attempt(w.random.IntN(3), false)
}
