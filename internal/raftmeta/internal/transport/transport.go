// Package transport carries Raft's messages between servers, and takes the
// waits out of hashicorp/raft that its configuration cannot.
//
// Invariants:
//   - A Raft address is a server id, never a socket address. Raft's messages
//     name no recipient, so under a socket address a wiped node would vote as
//     its old self.
//   - No answer is made up. A request may be delayed or repeated, as any network might.
//   - A follower is told only of commits that it is known to hold.
package transport

import (
	"errors"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

const (
	connectionsPerPeer = 2
	ioTimeout          = 10 * time.Second
	handOverTimeout    = time.Second

	preVoteRetries = 3
	preVotePause   = 150 * time.Millisecond
)

// Transport is Raft's network transport. Raft closes it when it shuts down.
type Transport struct {
	*raft.NetworkTransport
	streams *streams
	raft    atomic.Pointer[raft.Raft]
	// requests are those of other servers, on their way to Raft.
	requests chan raft.RPC
	// prompting keeps the two reloads of a Prompt together.
	prompting sync.Mutex
	followers followers
}

// New returns the transport of the server with that id. With no network it reaches nobody.
func New(id raft.ServerID, network *Network, logger hclog.Logger) *Transport {
	layer := newStreams(id, network)
	t := &Transport{
		streams:  layer,
		requests: make(chan raft.RPC),
		NetworkTransport: raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
			Stream: layer, MaxPool: connectionsPerPeer, Timeout: ioTimeout, Logger: logger,
			// No pipeline, so that all replication passes through AppendEntries. What waits goes in one batch.
			MaxRPCsInFlight: 1,
		}),
	}
	go t.relay()
	return t
}

// Consumer returns the requests of other servers.
func (t *Transport) Consumer() <-chan raft.RPC { return t.requests }

// relay passes requests on to Raft until the transport is closed.
func (t *Transport) relay() {
	closed := t.streams.open.Done()
	for {
		select {
		case rpc := <-t.NetworkTransport.Consumer():
			switch req := rpc.Command.(type) {
			case *raft.RequestPreVoteRequest:
				t.vouchFor(req)
			case *raft.AppendEntriesRequest:
				t.matchSnapshot(req)
			}
			select {
			case t.requests <- rpc:
			case <-closed:
				return
			}
		case <-closed:
			return
		}
	}
}

// vouchFor gives a candidate the id of a voter that this server knows of: see
// RequestVote. Raft refuses a pre-vote without an id, and only the recipient can
// choose one, as it may have missed any promotion, even its own.
func (t *Transport) vouchFor(req *raft.RequestPreVoteRequest) {
	r := t.raft.Load()
	if r == nil {
		return
	}
	for _, server := range r.GetConfiguration().Configuration().Servers {
		if server.Suffrage == raft.Voter {
			req.ID = []byte(server.ID)
			return
		}
	}
}

// matchSnapshot makes Raft's check of the previous entry for it, where that entry ends the snapshot. Raft looks there
// only while no entry follows. A repeated request would be refused, and the leader would send the snapshot for ever.
func (t *Transport) matchSnapshot(req *raft.AppendEntriesRequest) {
	r := t.raft.Load()
	if r == nil || req.PrevLogEntry == 0 {
		return
	}
	stats := r.Stats()
	if stats["last_snapshot_index"] == strconv.FormatUint(req.PrevLogEntry, 10) && stats["last_snapshot_term"] == strconv.FormatUint(req.PrevLogTerm, 10) {
		req.PrevLogEntry, req.PrevLogTerm = 0, 0
	}
}

// Attach names the Raft that uses the transport. It must precede Prompt.
func (t *Transport) Attach(r *raft.Raft) { t.raft.Store(r) }

// SetHeartbeatHandler does nothing, so that heartbeats queue behind other
// messages. The fast path changes Raft's term beside its main goroutine, which
// can let state machines diverge.
func (*Transport) SetHeartbeatHandler(func(raft.RPC)) {}

// Prompt has a leader send its heartbeats now, and a follower check now whether
// its leader is overdue. Raft does both whenever the heartbeat timeout is lowered.
func (t *Transport) Prompt() {
	t.prompting.Lock()
	defer t.prompting.Unlock()
	r := t.raft.Load()
	usual := r.ReloadableConfig()
	lowered := usual
	lowered.HeartbeatTimeout--
	// Neither fails while the leader's lease is shorter than the heartbeat timeout.
	_ = r.ReloadConfig(lowered)
	_ = r.ReloadConfig(usual)
}

// Reconnect gives up the connections to a server, which may lead nowhere.
func (t *Transport) Reconnect(id raft.ServerID) {
	t.streams.drop(func(conn *stream) bool { return conn.to == id })
}

// RequestPreVote asks again after a refusal. A voter refuses until it has missed
// the leader itself, and Raft would let a whole election timeout pass.
func (t *Transport) RequestPreVote(id raft.ServerID, target raft.ServerAddress,
	req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse,
) error {
	for retries := 0; ; retries++ {
		err := overLiveConnection(func() error { return t.NetworkTransport.RequestPreVote(id, target, req, resp) })
		if err == nil && (resp.Granted || resp.Term > req.Term) || retries == preVoteRetries {
			return err
		}
		select {
		case <-time.After(preVotePause):
		case <-t.streams.open.Done():
			return err
		}
		if r := t.raft.Load(); r == nil || r.State() != raft.Candidate || r.CurrentTerm() >= req.Term {
			return err
		}
	}
}

// RequestVote names the candidate by its address alone. Raft uses the id only to
// refuse a candidate that has no vote in the recipient's configuration. That may
// be out of date, and a newly promoted server with the longest log could then
// neither win nor let another win.
func (t *Transport) RequestVote(id raft.ServerID, target raft.ServerAddress,
	req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse,
) error {
	sent := *req
	sent.ID = nil
	return overLiveConnection(func() error { return t.NetworkTransport.RequestVote(id, target, &sent, resp) })
}

// TimeoutNow soon gives up on a silent successor, as the leader takes no command meanwhile.
func (t *Transport) TimeoutNow(id raft.ServerID, target raft.ServerAddress,
	req *raft.TimeoutNowRequest, resp *raft.TimeoutNowResponse,
) error {
	defer time.AfterFunc(handOverTimeout, func() { t.Reconnect(id) }).Stop()
	return t.NetworkTransport.TimeoutNow(id, target, req, resp)
}

// overLiveConnection repeats a request that may have met only a pooled
// connection to the peer's earlier process.
func overLiveConnection(send func() error) error {
	for stale := 0; ; stale++ {
		err := send()
		if err == nil || stale == connectionsPerPeer || errors.Is(err, errNoRoute) || errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
	}
}
