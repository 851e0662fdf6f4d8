package transport

import (
	"bytes"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
)

var fromA = raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte("a"), Addr: []byte("a")}

func noops(term, first, last uint64) (entries []*raft.Log) {
	for index := first; index <= last; index++ {
		entries = append(entries, &raft.Log{Index: index, Term: term, Type: raft.LogNoop})
	}
	return entries
}

func TestEntriesAfterASnapshotMayBeSentTwice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all := newServers(t, "a", "b")
		all["b"].run(t)
		emptyList := []byte{0x90} // In MessagePack, as the mock keeps its state.
		var installed raft.InstallSnapshotResponse
		check(t, all["a"].InstallSnapshot("b", "b", &raft.InstallSnapshotRequest{
			RPCHeader: fromA, SnapshotVersion: raft.SnapshotVersionMax, Term: 2, LastLogIndex: 10, LastLogTerm: 2, Size: 1, ConfigurationIndex: 1,
			Configuration: raft.EncodeConfiguration(raft.Configuration{Servers: []raft.Server{{ID: "a", Address: "a"}}}),
		}, &installed, bytes.NewReader(emptyList)))
		for i, previousTerm := range []uint64{2, 2, 1} {
			var resp raft.AppendEntriesResponse
			check(t, all["a"].AppendEntries("b", "b", &raft.AppendEntriesRequest{
				RPCHeader: fromA, Term: 2, PrevLogEntry: 10, PrevLogTerm: previousTerm, Entries: noops(2, 11, 12),
			}, &resp))
			if resp.Success != (previousTerm == 2) {
				t.Fatalf("request %d, after an entry of term %d, gets %+v", i, previousTerm, resp)
			}
		}
	})
}

func TestAFollowerCommitsNoEntryThatTheLeaderHasNotMatched(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all := newServers(t, "a", "b")
		follower := all["b"].run(t)
		for _, req := range []*raft.AppendEntriesRequest{
			{RPCHeader: fromA, Term: 1, Entries: noops(1, 1, 5)},
			{RPCHeader: fromA, Term: 2, Entries: noops(1, 1, 2), LeaderCommitIndex: 9},
		} {
			check(t, all["a"].AppendEntries("b", "b", req, new(raft.AppendEntriesResponse)))
		}
		if got := follower.CommitIndex(); got != 2 {
			t.Fatalf("it has committed up to %d, want 2", got)
		}
	})
}

func TestALeaderHearsOfTheLaterTermOfAFollowerThatWasAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all := newServers(t, "a", "b")
		var term atomic.Uint64
		all["b"].answer(func(rpc raft.RPC) { rpc.Respond(&raft.AppendEntriesResponse{Term: term.Load()}, nil) })
		all["b"].away.Store(true)
		leader := all["a"].run(t, "b")
		check(t, leader.Apply(nil, 0).Error())
		time.Sleep(heartbeatTimeout)
		term.Store(leader.CurrentTerm() + 5)
		all["b"].away.Store(false)
		time.Sleep(time.Minute)
		if got := leader.CurrentTerm(); got == term.Load()-5 {
			t.Fatalf("the leader is still in term %d", got)
		}
	})
}
