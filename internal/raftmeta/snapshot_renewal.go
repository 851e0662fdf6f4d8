package raftmeta

import (
	"io"
	"time"

	"github.com/hashicorp/raft"
	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/pace"
)

// renewalPause keeps a disk that spoils every snapshot from being kept busy with them.
const renewalPause = 5 * time.Second

// watchedSnapshots tells of a snapshot that cannot be opened. A leader sends only its newest,
// so while that is damaged no server that needs one can join or catch up.
type watchedSnapshots struct {
	raft.SnapshotStore
	unreadable chan<- struct{}
}

func (w watchedSnapshots) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	meta, from, err := w.SnapshotStore.Open(id)
	if err != nil {
		pace.Nudge(w.unreadable)
	}
	return meta, from, err
}

// renewSnapshots takes a new snapshot whenever one is found unreadable, for as long as the store runs.
func (s *Store) renewSnapshots(unreadable <-chan struct{}) {
	for s.Err() == nil {
		select {
		case <-unreadable:
			_, err := s.submit(s.running, func() raft.Future { return s.raft.Snapshot() })
			s.logger.Warn("a snapshot of the metadata could not be read, so a new one was asked for: check the disk", zap.Error(err))
			pace.Sleep(s.running, renewalPause)
		case <-s.Done():
		}
	}
}
