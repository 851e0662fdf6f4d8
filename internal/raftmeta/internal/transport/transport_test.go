package transport

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// The tests run in a synctest bubble, so their times are simulated.
const heartbeatTimeout = time.Second

// server is a transport on pipes, and the listener beneath it.
type server struct {
	*Transport
	id       raft.ServerID
	incoming chan net.Conn
	closed   context.Context
	close    context.CancelFunc
	away     atomic.Bool
}

type pipeListener struct{ *server }

func (l pipeListener) Addr() net.Addr { return address(l.id) }
func (l pipeListener) Close() error   { l.close(); return nil }

func (l pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.incoming:
		return conn, nil
	case <-l.closed.Done():
		return nil, net.ErrClosed
	}
}

func newServers(t *testing.T, ids ...raft.ServerID) map[raft.ServerID]*server {
	all := make(map[raft.ServerID]*server)
	dial := func(_ context.Context, id raft.ServerID) (net.Conn, error) {
		to := all[id]
		if to == nil || to.away.Load() {
			return nil, io.ErrClosedPipe
		}
		near, far := net.Pipe()
		select {
		case to.incoming <- far:
			return near, nil
		case <-to.closed.Done():
			return nil, io.ErrClosedPipe
		}
	}
	for _, id := range ids {
		s := &server{id: id, incoming: make(chan net.Conn)}
		s.closed, s.close = context.WithCancel(context.Background())
		s.Transport = New(id, &Network{Listener: pipeListener{s}, Dial: dial}, hclog.NewNullLogger())
		all[id] = s
		t.Cleanup(func() { s.Close() })
	}
	return all
}

// answer has the server reply without a Raft.
func (s *server) answer(reply func(raft.RPC)) {
	go func() {
		for {
			select {
			case rpc := <-s.Consumer():
				reply(rpc)
			case <-s.closed.Done():
				return
			}
		}
	}()
}

// run starts a Raft in which only "a" votes. Its commit timeout never passes.
func (s *server) run(t *testing.T, followers ...raft.ServerID) *raft.Raft {
	config := raft.DefaultConfig()
	config.LocalID, config.Logger, config.CommitTimeout = s.id, hclog.NewNullLogger(), time.Hour
	config.HeartbeatTimeout = heartbeatTimeout
	log := raft.NewInmemStore()
	r, err := raft.NewRaft(config, new(raft.MockFSM), log, log, raft.NewInmemSnapshotStore(), s.Transport)
	check(t, err)
	s.Attach(r)
	t.Cleanup(func() { s.Close(); check(t, r.Shutdown().Error()) })
	if s.id == "a" {
		servers := []raft.Server{{ID: "a", Address: "a"}}
		for _, id := range followers {
			servers = append(servers, raft.Server{ID: id, Address: raft.ServerAddress(id), Suffrage: raft.Nonvoter})
		}
		check(t, r.BootstrapCluster(raft.Configuration{Servers: servers}).Error())
		s.Prompt()
		synctest.Wait()
	}
	return r
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestHeartbeatsQueueWithOtherMessages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newServers(t, "a")["a"]
		raft.Transport(a.Transport).SetHeartbeatHandler(func(rpc raft.RPC) {
			t.Error("a heartbeat took the fast path")
			rpc.Respond(new(raft.AppendEntriesResponse), nil)
		})
		a.answer(func(rpc raft.RPC) { rpc.Respond(new(raft.AppendEntriesResponse), nil) })
		heartbeat := &raft.AppendEntriesRequest{RPCHeader: raft.RPCHeader{Addr: []byte("a")}, Term: 1}
		check(t, a.AppendEntries("a", "a", heartbeat, new(raft.AppendEntriesResponse)))
	})
}

func TestSocketAddressIsNotARaftAddress(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer listener.Close()
	if conn, err := newServers(t, "a")["a"].streams.Dial(raft.ServerAddress(listener.Addr().String()), time.Second); err == nil {
		conn.Close()
		t.Error("the stream layer dialled a socket address")
	}
}

func TestPromptedLeaderTellsOfACommitAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all := newServers(t, "a", "b")
		follower, leader := all["b"].run(t), all["a"].run(t, "b")
		for range 20 {
			check(t, leader.Apply(nil, 0).Error())
			all["a"].Prompt()
			synctest.Wait()
			if got, want := follower.CommitIndex(), leader.CommitIndex(); got != want {
				t.Fatalf("the follower has committed %d, and the leader %d", got, want)
			}
		}
	})
}

func TestHeartbeatsAreFewAndCommitNothingThatTheFollowerLacks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all := newServers(t, "a", "b")
		var heartbeats atomic.Int32
		all["b"].answer(func(rpc raft.RPC) {
			req := rpc.Command.(*raft.AppendEntriesRequest)
			isHeartbeat := len(req.Entries) == 0 && req.PrevLogEntry == 0
			if isHeartbeat && req.LeaderCommitIndex > 0 {
				t.Errorf("a follower that took no entry was told to commit %d", req.LeaderCommitIndex)
			} else if isHeartbeat {
				heartbeats.Add(1)
			}
			rpc.Respond(&raft.AppendEntriesResponse{Term: req.Term, Success: isHeartbeat}, nil)
		})
		check(t, all["a"].run(t, "b").Apply(nil, 0).Error())
		time.Sleep(heartbeatTimeout)
		if n := heartbeats.Load(); n < 4 || n > 12 {
			t.Errorf("%d heartbeats in one timeout, want five to ten", n)
		}
	})
}

func TestFollowerThatWasAwayCatchesUpWithoutABackOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all := newServers(t, "a", "b")
		follower, leader := all["b"].run(t), all["a"].run(t, "b")
		for absence := range 5 {
			all["b"].away.Store(true)
			all["a"].Reconnect("b")
			for range 60 + absence {
				check(t, leader.Apply(nil, 0).Error())
				time.Sleep(time.Second)
			}
			all["b"].away.Store(false)
			time.Sleep(heartbeatTimeout)
			if got, want := follower.CommitIndex(), leader.CommitIndex(); got != want {
				t.Fatalf("the follower has committed %d, and the leader %d", got, want)
			}
		}
	})
}

func TestRefusedPreVoteIsAskedAgainWithinTheElection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all := newServers(t, "b", "c")
		missesLeader := time.Now().Add(preVotePause / 2)
		var elected sync.WaitGroup
		elected.Add(1)
		all["c"].answer(func(rpc raft.RPC) {
			switch req := rpc.Command.(type) {
			case *raft.RequestPreVoteRequest:
				rpc.Respond(&raft.RequestPreVoteResponse{Term: req.Term, Granted: time.Now().After(missesLeader)}, nil)
			case *raft.RequestVoteRequest:
				defer elected.Done()
				rpc.Respond(&raft.RequestVoteResponse{Term: req.Term}, nil)
			}
		})
		voters := []raft.Server{{ID: "b", Address: "b"}, {ID: "c", Address: "c"}}
		check(t, all["b"].run(t).BootstrapCluster(raft.Configuration{Servers: voters}).Error())
		all["b"].Prompt()
		elected.Wait()
		if late := time.Since(missesLeader); late > preVotePause {
			t.Errorf("the election began %s after the voter would have granted it", late)
		}
	})
}

func TestHandOverToASilentServerIsSoonGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, began := newServers(t, "a", "b")["a"], time.Now()
		err := a.TimeoutNow("b", "b", new(raft.TimeoutNowRequest), new(raft.TimeoutNowResponse))
		if took := time.Since(began); err == nil || took > handOverTimeout {
			t.Errorf("got error %v after %s", err, took)
		}
	})
}
