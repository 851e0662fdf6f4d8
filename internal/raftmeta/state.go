package raftmeta

import (
	"encoding/base64"

	"github.com/quiremq/quire/internal/metapb"
)

// maxProducerIDBlock keeps one command from using up a generation's ids.
const maxProducerIDBlock = 1 << 20

// Result is what a command brought about.
type Result struct {
	// View is a view at or after the command. It is set with a refusal too.
	View *View
	// Ledger is, as of the command, the ledger that it created, or else the one
	// that it named. It is nil if that ledger has been removed.
	Ledger *metapb.Ledger
	// FirstProducerID starts the block taken by AllocateProducerIds.
	FirstProducerID int64
}

// state is the state machine: a View that one goroutine may change. It touches
// no clock, disk or network. Each command checks everything before it changes
// anything, and replaces records instead of editing them, as views share them.
type state struct{ View }

func newState() *state { return &state{emptyView()} }

// freeze returns a view that later commands leave alone.
func (s *state) freeze() *View {
	return &View{
		index:   s.index,
		cluster: s.cluster,
		nodes:   s.nodes.fork(),
		topics:  s.topics.fork(),
		names:   s.names.fork(),
		chains:  s.chains.fork(),
		ledgers: s.ledgers.fork(),
		groups:  s.groups.fork(),
		sizes:   s.sizes.fork(),

		accessTables: s.forkAccess(),
		schemaTables: s.forkSchemas(),
		objectTables: s.forkObjects(),
		topicsIndex:  s.topicsIndex,
		ownersIndex:  s.ownersIndex,
	}
}

// apply runs the command at a Raft index, and may keep parts of it. Every
// error is a refusal. The result has no View.
func (s *state) apply(index uint64, command *metapb.Command) (Result, error) {
	s.index = index
	switch command.Kind.(type) {
	case *metapb.Command_RollLedger, *metapb.Command_ChangeRegistry,
		*metapb.Command_BeginObject, *metapb.Command_CommitObject, *metapb.Command_DropObjects, *metapb.Command_EvictLedgers:
	default:
		s.ownersIndex = index
	}
	if s.cluster.Id == "" && command.GetInitCluster() == nil {
		return Result{}, refuse(ErrConflict, "the cluster has no id yet")
	}
	return s.dispatch(command)
}

func (s *state) dispatch(command *metapb.Command) (result Result, err error) {
	switch c := command.Kind.(type) {
	case *metapb.Command_InitCluster:
		err = s.initCluster(c.InitCluster)
	case *metapb.Command_RegisterNode:
		err = s.registerNode(c.RegisterNode)
	case *metapb.Command_SetNodeState:
		err = s.setNodeState(c.SetNodeState)
	case *metapb.Command_RemoveNode:
		err = s.removeNode(c.RemoveNode)
	case *metapb.Command_MoveChains:
		err = s.moveChains(c.MoveChains)
	case *metapb.Command_AlterTopic:
		err = s.alterTopic(c.AlterTopic)
	case *metapb.Command_SetBrokerSettings:
		err = s.setBrokerSettings(c.SetBrokerSettings)
	case *metapb.Command_SetGroupSettings:
		err = s.setGroupSettings(c.SetGroupSettings)
	case *metapb.Command_AssignReplicas:
		err = s.assignReplicas(c.AssignReplicas)
	case *metapb.Command_CreateTopic:
		err = s.createTopic(c.CreateTopic)
	case *metapb.Command_AddPartitions:
		err = s.addPartitions(c.AddPartitions)
	case *metapb.Command_DeleteTopic:
		err = s.deleteTopic(c.DeleteTopic)
	case *metapb.Command_RollLedger:
		result.Ledger, err = s.rollLedger(c.RollLedger)
	case *metapb.Command_AddFragment:
		result.Ledger, err = s.addFragment(c.AddFragment)
	case *metapb.Command_BeginRecovery:
		result.Ledger, err = s.beginRecovery(c.BeginRecovery)
	case *metapb.Command_FinishRecovery:
		result.Ledger, err = s.finishRecovery(c.FinishRecovery)
	case *metapb.Command_RepairLedger:
		result.Ledger, err = s.repairLedger(c.RepairLedger)
	case *metapb.Command_AcceptLoss:
		result.Ledger, err = s.acceptLoss(c.AcceptLoss)
	case *metapb.Command_TrimChain:
		err = s.trimChain(c.TrimChain)
	case *metapb.Command_CreateDraft:
		result.Ledger, err = s.createDraft(c.CreateDraft)
	case *metapb.Command_SwapDraft:
		result.Ledger, err = s.swapDraft(c.SwapDraft)
	case *metapb.Command_DropDraft:
		err = s.dropDraft(c.DropDraft)
	case *metapb.Command_MarkClean:
		err = s.markClean(c.MarkClean)
	case *metapb.Command_AllocateProducerIds:
		result.FirstProducerID, err = s.allocateProducerIDs(c.AllocateProducerIds)
	case *metapb.Command_ChangeTenancy:
		err = s.changeTenancy(c.ChangeTenancy)
	case *metapb.Command_ChangeNamespace:
		err = s.changeNamespace(c.ChangeNamespace)
	case *metapb.Command_ChangeRegistry:
		err = s.changeRegistry(c.ChangeRegistry)
	case *metapb.Command_DiscardLeftovers:
		err = s.discardLeftovers(c.DiscardLeftovers)
	case *metapb.Command_FinalizeUpgrade:
		err = s.finalizeUpgrade(c.FinalizeUpgrade)
	default:
		err = s.dispatchTiering(command)
	}
	return result, err
}

func (s *state) initCluster(c *metapb.InitCluster) error {
	if raw, err := base64.RawURLEncoding.DecodeString(c.Id); err != nil || len(raw) != len(metapb.TopicID{}) {
		return refuse(ErrInvalid, "a cluster id is 16 bytes in unpadded URL-safe base64")
	}
	if s.cluster.Id == "" {
		s.cluster = &metapb.Cluster{Id: c.Id, NextLedgerId: 1, Level: c.Level}
	}
	return nil
}

func (s *state) allocateProducerIDs(c *metapb.AllocateProducerIds) (int64, error) {
	if c.Count < 1 || c.Count > maxProducerIDBlock {
		return 0, refuse(ErrInvalid, "a block holds 1 to %d producer ids, not %d", maxProducerIDBlock, c.Count)
	}
	first := s.cluster.NextProducerId
	if (first+c.Count)>>generationShift != first>>generationShift {
		return 0, refuse(ErrInvalid, "this generation's producer ids are used up")
	}
	s.cluster = copyCluster(s.cluster)
	s.cluster.NextProducerId += c.Count
	return first, nil
}

// The copies below are shallow: replace a slice, never write to or append to it.

func copyCluster(c *metapb.Cluster) *metapb.Cluster {
	return &metapb.Cluster{
		Id: c.Id, NextLedgerId: c.NextLedgerId, NextProducerId: c.NextProducerId, DeletedTopics: c.DeletedTopics,
		Replicated: c.Replicated, LastGivenNodeId: c.LastGivenNodeId, RetiredServers: c.RetiredServers,
		BrokerSettings: c.BrokerSettings, Tenancy: c.Tenancy, ObjectStore: c.ObjectStore, Restore: c.Restore, Level: c.Level,
	}
}

func copyTopic(t *metapb.Topic) *metapb.Topic {
	return &metapb.Topic{
		Id: t.Id, Namespace: t.Namespace, Name: t.Name,
		Partitions: t.Partitions, WriteQuorum: t.WriteQuorum, Settings: t.Settings, Revision: t.Revision, Policy: t.Policy,
		OffloadBefore: t.OffloadBefore, EvictBefore: t.EvictBefore,
	}
}

func copyChain(c *metapb.Chain) *metapb.Chain {
	return &metapb.Chain{
		TopicId: c.TopicId, Index: c.Index, Owner: c.Owner, Epoch: c.Epoch, Start: c.Start,
		ClosedEnd: c.ClosedEnd, Ledgers: c.Ledgers, Epochs: c.Epochs, LastToken: c.LastToken, Pinned: c.Pinned,
		Replicas: c.Replicas, AssignedAt: c.AssignedAt,
		Draft: c.Draft, CompactedEnd: c.CompactedEnd, Clean: c.Clean, RevisitAtMs: c.RevisitAtMs,
	}
}

func copyLedger(l *metapb.Ledger) *metapb.Ledger {
	return &metapb.Ledger{
		Id: l.Id, TopicId: l.TopicId, Index: l.Index, State: l.State, WriteQuorum: l.WriteQuorum,
		AckQuorum: l.AckQuorum, Fragments: l.Fragments, End: l.End, Token: l.Token, ChangedAt: l.ChangedAt,
		Short: l.Short, Targets: l.Targets, Lost: l.Lost, Writer: l.Writer, Compacted: l.Compacted, Offload: l.Offload,
	}
}

// appended returns a new slice, with no spare room, of list and then last.
func appended[T any](list []T, last T) []T {
	longer := make([]T, len(list)+1)
	longer[copy(longer, list)] = last
	return longer
}
