package raftmeta

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"connectrpc.com/connect"
	"github.com/hashicorp/raft"

	"github.com/quiremq/quire/internal/raftmeta/internal/peerpb"
)

const exportChunkBytes = 1 << 20

// WriteBackup writes all of the view, in the format of a snapshot.
func (v *View) WriteBackup(to io.Writer, at time.Time) error {
	return writeDatedSnapshot(to, v, at.UnixMilli())
}

// ReadBackup reads and checks all of a backup, and returns it with the time at which it was taken.
func ReadBackup(from io.Reader) (*View, time.Time, error) {
	s, takenAtMs, err := readDatedSnapshot(from, "the backup")
	if err != nil {
		return nil, time.Time{}, err
	}
	return s.freeze(), time.UnixMilli(takenAtMs), nil
}

// lastEntry returns where a server's log ends, which may be in a snapshot.
func lastEntry(log raft.LogStore, snapshots raft.SnapshotStore) (term, index uint64, _ error) {
	listed, err := snapshots.List()
	if err != nil {
		return 0, 0, err
	}
	if len(listed) > 0 {
		term, index = listed[0].Term, listed[0].Index
	}
	last, err := log.LastIndex()
	if err != nil || last <= index {
		return term, index, err
	}
	var entry raft.Log
	err = log.GetLog(last, &entry)
	return entry.Term, entry.Index, err
}

// replayAll returns the state after every command that a server has, committed or not.
// To its proposer an uncommitted one has an unknown outcome, so it may take effect.
func replayAll(log raft.LogStore, snapshots raft.SnapshotStore) (*state, error) {
	s, index, err := newestSnapshot(snapshots)
	if err != nil {
		return nil, err
	}
	last, err := log.LastIndex()
	for index++; err == nil && index <= last; index++ {
		var entry raft.Log
		if err := log.GetLog(index, &entry); err != nil {
			return nil, damaged("the metadata log", fmt.Errorf("at Raft index %d: %w", index, err))
		}
		if entry.Type != raft.LogCommand {
			continue
		}
		if _, err := s.replay(&entry); err != nil {
			return nil, err
		}
	}
	return s, err
}

// newestSnapshot passes over one that is damaged, as Raft does.
func newestSnapshot(snapshots raft.SnapshotStore) (*state, uint64, error) {
	listed, err := snapshots.List()
	if err != nil || len(listed) == 0 {
		return newState(), 0, err
	}
	for _, meta := range listed {
		var from io.ReadCloser
		if _, from, err = snapshots.Open(meta.ID); err != nil {
			continue
		}
		var s *state
		s, err = readSnapshot(from)
		if from.Close(); err == nil || errors.Is(err, ErrNewerFormat) {
			return s, meta.Index, err
		}
	}
	return nil, 0, err
}

// Testify implements peerpbconnect.PeerHandler.
func (p peerService) Testify(context.Context, *connect.Request[peerpb.TestifyRequest]) (*connect.Response[peerpb.Testimony], error) {
	term, index, err := lastEntry(p.store.log, p.store.snapshots)
	if err = errors.Join(err, p.store.Err()); err != nil {
		return nil, connect.NewError(connect.CodeUnavailable, err)
	}
	testimony := &peerpb.Testimony{
		Greeting: p.greeting(), LastTerm: term, LastIndex: index,
		ServedCluster: p.Served.Cluster, ServedOrigin: p.Served.Origin, Level: max(p.ServedLevel, p.store.View().Level()),
	}
	for _, voter := range p.members().voters() {
		testimony.Voters = append(testimony.Voters, string(voter))
	}
	return connect.NewResponse(testimony), nil
}

// Export implements peerpbconnect.PeerHandler.
func (p peerService) Export(_ context.Context, _ *connect.Request[peerpb.ExportRequest], stream *connect.ServerStream[peerpb.ExportChunk]) error {
	s, err := replayAll(p.store.log, p.store.snapshots)
	if err != nil {
		return connect.NewError(connect.CodeUnavailable, err)
	}
	chunks := bufio.NewWriterSize(chunkSender{stream}, exportChunkBytes)
	return writeSnapshot(chunks, s.freeze()) // It flushes.
}

type chunkSender struct {
	stream *connect.ServerStream[peerpb.ExportChunk]
}

func (c chunkSender) Write(data []byte) (int, error) {
	return len(data), c.stream.Send(&peerpb.ExportChunk{Data: data})
}

// chunkReceiver reads an export.
type chunkReceiver struct {
	stream *connect.ServerStreamForClient[peerpb.ExportChunk]
	unread []byte
}

func (c *chunkReceiver) Read(into []byte) (int, error) {
	for len(c.unread) == 0 {
		if !c.stream.Receive() {
			if err := c.stream.Err(); err != nil {
				return 0, err
			}
			return 0, io.EOF
		}
		c.unread = c.stream.Msg().Data
	}
	n := copy(into, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}
