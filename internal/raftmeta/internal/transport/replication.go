package transport

import (
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// recheckInterval is how often a held request looks whether it is still wanted.
const recheckInterval = 100 * time.Millisecond

// Progress is what a leader has seen of one follower in its term.
type Progress struct {
	// Since is when the first request was sent.
	Since time.Time
	// Heard is when the last answer came that accepted the term, or zero.
	Heard time.Time
	// Asked is the latest time at which a request that got such an answer was sent.
	Asked time.Time
	// Match is the index up to which the follower holds the leader's log.
	Match uint64
	// Installing is set while a snapshot is on its way.
	Installing bool
	// Ahead is when it last answered from a later term, which Raft ignores in the answer to a heartbeat.
	Ahead time.Time
	// Offered is set once this leader has tried to hand over to it.
	Offered bool
}

// followers holds the progress of the newest term in which this server has led.
type followers struct {
	mu       sync.Mutex
	term     uint64
	progress map[raft.ServerID]Progress
	// answered is closed at the next answer. It is nil while nobody waits.
	answered chan struct{}
}

// update returns the follower's progress after edit, or none if the term is over.
func (f *followers) update(term uint64, id raft.ServerID, edit func(*Progress)) Progress {
	f.mu.Lock()
	defer f.mu.Unlock()
	if term < f.term {
		return Progress{}
	}
	if term > f.term {
		f.term, f.progress = term, make(map[raft.ServerID]Progress)
	}
	p, ok := f.progress[id]
	if !ok {
		p.Since = time.Now()
	}
	heard := p.Heard
	edit(&p)
	f.progress[id] = p
	if p.Heard.After(heard) && f.answered != nil {
		close(f.answered)
		f.answered = nil
	}
	return p
}

func (f *followers) record(term uint64, id raft.ServerID, asked time.Time, match uint64) {
	f.update(term, id, func(p *Progress) {
		p.Heard, p.Match = time.Now(), max(p.Match, match)
		if asked.After(p.Asked) {
			p.Asked = asked
		}
	})
}

// Offer notes a hand-over to a follower, and reports whether it may begin. One that times out leaves a request in
// the follower's queue, which holds one. The next would block on that for as long as the follower is behind, or for
// good once the term is over, and meanwhile Raft refuses all commands. So later ones begin only while the follower
// has nothing to catch up on, when that queue is all but certain to be empty.
func (t *Transport) Offer(id raft.ServerID) (allowed bool) {
	r := t.raft.Load()
	term, last := r.CurrentTerm(), r.LastIndex()
	t.followers.update(term, id, func(p *Progress) { allowed, p.Offered = !p.Offered || p.Match >= last, true })
	return allowed
}

// Followers returns a copy of their progress in a term, and a channel that is closed at the next answer.
func (t *Transport) Followers(term uint64) (map[raft.ServerID]Progress, <-chan struct{}) {
	f := &t.followers
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.answered == nil {
		f.answered = make(chan struct{})
	}
	if term != f.term {
		return nil, f.answered
	}
	return maps.Clone(f.progress), f.answered
}

// Forget frees what is kept for the servers that have been removed.
func (t *Transport) Forget(isMember func(raft.ServerID) bool) {
	f := &t.followers
	f.mu.Lock()
	defer f.mu.Unlock()
	known := len(f.progress)
	maps.DeleteFunc(f.progress, func(id raft.ServerID, _ Progress) bool { return !isMember(id) })
	if len(f.progress) < known {
		t.CloseStreams() // Raft's pool has no finer way to let go.
	}
}

// AppendEntries holds entries for a follower that is out of reach, and sends
// them as soon as it answers a heartbeat. Told of each failure, Raft would back
// off for up to ten seconds.
func (t *Transport) AppendEntries(id raft.ServerID, target raft.ServerAddress,
	req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse,
) error {
	if len(req.Entries) == 0 && req.PrevLogEntry == 0 && req.LeaderCommitIndex == 0 {
		return t.heartbeat(id, target, *req, resp)
	}
	match := req.PrevLogEntry + uint64(len(req.Entries))
	// A follower would commit up to the end of its log, where it may hold another leader's entries.
	sent := *req
	sent.LeaderCommitIndex = min(req.LeaderCommitIndex, match)
	for {
		err := t.exchange(id, target, &sent, resp, match)
		if err == nil {
			break
		}
		if !t.awaitReturn(req.Term, id) {
			return err
		}
	}
	if resp.Success && min(match, t.committed(req.Term)) > req.LeaderCommitIndex {
		t.Prompt() // The others have committed these entries meanwhile.
	}
	return nil
}

// heartbeat adds the commit index, which Raft sends only with entries or after
// its commit timeout. Beyond Match the follower may hold another leader's entries.
func (t *Transport) heartbeat(id raft.ServerID, target raft.ServerAddress,
	req raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse,
) error {
	progress := t.followers.update(req.Term, id, func(*Progress) {})
	req.LeaderCommitIndex = min(progress.Match, t.committed(req.Term))
	return t.exchange(id, target, &req, resp, 0)
}

// committed returns the commit index, or 0 once the term is over: a later
// leader may have committed other entries than those that Match stands for.
func (t *Transport) committed(term uint64) uint64 {
	r := t.raft.Load()
	if r == nil {
		return 0
	}
	if index := r.CommitIndex(); r.CurrentTerm() == term {
		return index
	}
	return 0
}

// exchange sends a request whose success means that the follower matches up to match.
func (t *Transport) exchange(id raft.ServerID, target raft.ServerAddress,
	req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse, match uint64,
) error {
	asked := time.Now()
	err := overLiveConnection(func() error { return t.NetworkTransport.AppendEntries(id, target, req, resp) })
	if err == nil && resp.Term == req.Term {
		if !resp.Success {
			match = 0
		}
		t.followers.record(req.Term, id, asked, match)
	}
	if err == nil && resp.Term > req.Term {
		t.followers.update(req.Term, id, func(p *Progress) { p.Ahead = time.Now() })
	}
	return err
}

// InstallSnapshot reports a failure only once the follower is back: see AppendEntries.
func (t *Transport) InstallSnapshot(id raft.ServerID, target raft.ServerAddress,
	req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, data io.Reader,
) error {
	asked := time.Now()
	t.followers.update(req.Term, id, func(p *Progress) { p.Installing = true })
	err := t.NetworkTransport.InstallSnapshot(id, target, req, resp, data)
	if err == nil && resp.Success {
		t.followers.record(req.Term, id, asked, req.LastLogIndex)
	}
	t.followers.update(req.Term, id, func(p *Progress) { p.Installing = false })
	if err != nil {
		t.awaitReturn(req.Term, id)
	}
	return err
}

// awaitReturn waits for a follower to answer again. It returns false once this
// server no longer leads it in that term.
func (t *Transport) awaitReturn(term uint64, id raft.ServerID) bool {
	failed := time.Now()
	recheck := time.NewTicker(recheckInterval)
	defer recheck.Stop()
	for t.leads(term, id) {
		progress, answered := t.Followers(term)
		if progress[id].Heard.After(failed) || progress[id].Ahead.After(failed) {
			return true
		}
		select {
		case <-answered:
		case <-recheck.C:
		case <-t.streams.open.Done():
			return false
		}
	}
	return false
}

func (t *Transport) leads(term uint64, id raft.ServerID) bool {
	r := t.raft.Load()
	return r != nil && r.State() == raft.Leader && r.CurrentTerm() == term &&
		slices.ContainsFunc(r.GetConfiguration().Configuration().Servers, func(s raft.Server) bool { return s.ID == id })
}
