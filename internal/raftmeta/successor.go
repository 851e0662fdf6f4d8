package raftmeta

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/quiremq/quire/internal/durable"
	"github.com/quiremq/quire/internal/raftmeta/internal/peerpb"
)

// A server never changes its generation. Another server takes its place: that is
// built beside its directory, becomes the successor by one rename, and is
// installed by the next Open. The old directory is set aside, and never deleted.

func successorOf(dir string) string { return filepath.Clean(dir) + ".next" }

// writeSuccessor makes a new server of a lineage. With a view it is that one's only voter, and otherwise empty.
func writeSuccessor(dir string, membership *peerpb.Membership, first *View) error {
	draft := filepath.Clean(dir) + ".draft"
	if err := errors.Join(os.RemoveAll(draft), createLog(draft, false)); err != nil {
		return err
	}
	stored, err := openExistingStorage(draft, hclog.NewNullLogger())
	if err != nil {
		return err
	}
	if first != nil {
		membership.Founders = []string{string(stored.id)}
		err = writeFirstSnapshot(stored, first)
	}
	if err := errors.Join(err, writeMembership(stored.log, membership), stored.log.Close()); err != nil {
		return err
	}
	// An earlier successor has never run, but may be what this one was restored from.
	if err := setAside(successorOf(dir), dir); err != nil {
		return err
	}
	return durable.Rename(draft, successorOf(dir))
}

func writeFirstSnapshot(stored storage, first *View) error {
	const term = 1
	voters := raft.Configuration{Servers: []raft.Server{{Suffrage: raft.Voter, ID: stored.id, Address: raft.ServerAddress(stored.id)}}}
	_, encoder := raft.NewInmemTransport("") // The store asks it only for an address's bytes.
	sink, err := stored.snapshots.Create(raft.SnapshotVersionMax, first.index, term, voters, first.index, encoder)
	if err != nil {
		return err
	}
	if err := writeSnapshot(sink, first); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return errors.Join(sink.Close(), stored.log.SetUint64(termKey, term))
}

// installSuccessor does nothing if there is none. A crash at any point leaves it to be done again.
func installSuccessor(dir string) error {
	if waiting, err := hasLog(successorOf(dir)); !waiting {
		return err
	}
	if err := setAside(dir, dir); err != nil {
		return err
	}
	return durable.Rename(successorOf(dir), dir)
}

// setAside moves a directory, if it exists, to a new name beside dir.
func setAside(path, dir string) error {
	err := durable.Rename(path, fmt.Sprintf("%s.replaced-%s-%.4s", filepath.Clean(dir), time.Now().UTC().Format("20060102T150405Z"), rand.Text()))
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return err
}

// SupersededError says that the cluster's metadata has been restored. The next Open of a directory
// joins that generation. A store in memory has to be told of it, as Served and Join.
type SupersededError struct {
	By        Lineage
	Addresses []string
}

func (e *SupersededError) Error() string {
	return fmt.Sprintf("the cluster's metadata has been restored, as generation %d", e.By.Generation())
}

// makeWayFor ends the store, and has its next Open join a later generation.
func (p *peers) makeWayFor(later *peerpb.Membership) {
	p.succeeding.Lock()
	defer p.succeeding.Unlock()
	if p.store.Err() != nil {
		return
	}
	if p.dir != "" {
		joining := &peerpb.Membership{Cluster: later.Cluster, Origin: later.Origin, Founders: later.Founders, Servers: later.Servers}
		if err := writeSuccessor(p.dir, joining, nil); err != nil {
			p.store.stop(fmt.Errorf("making way for the restored metadata: %w", err))
			return
		}
	}
	superseded := &SupersededError{By: lineageOf(later)}
	for _, server := range later.Servers {
		superseded.Addresses = append(superseded.Addresses, server.Address)
	}
	p.store.stop(superseded)
}

// leftBehind returns, for the leader to greet, the addresses of the nodes that have yet to hear of a restore.
func (p *peers) leftBehind() []string {
	view := p.store.View()
	if view.Restore() == nil || !p.store.IsLeader() {
		return nil
	}
	var addresses []string
	for node := range view.Nodes() {
		if node.Down && node.DownSinceMs <= view.Restore().AtMs && !slices.Contains(addresses, node.Address) {
			addresses = append(addresses, node.Address)
		}
	}
	return addresses
}
