package node

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"

	"github.com/quiremq/quire/internal/config"
	"github.com/quiremq/quire/internal/disk"
	"github.com/quiremq/quire/internal/durable"
	"github.com/quiremq/quire/ledger/bookie"
	"github.com/quiremq/quire/raftmeta"
)

const (
	identityVersion = 1
	defaultNodeID   = 1
)

// identity is the content of identity.json. Its version stands for the layout
// of the whole data directory.
type identity struct {
	Version int    `json:"version"`
	Cluster string `json:"cluster_id"`
	Node    int32  `json:"node_id"`
}

// dataDir is a locked data directory. A first start creates raft/, then
// identity.json, then bookie/, and then registers. A crash may leave any prefix
// of that; any other combination means that something was taken away.
type dataDir struct {
	path     string
	lock     *flock.Flock
	wantedID *config.NodeID
	// identity is zero until it has been read or written.
	identity  identity
	hasBookie bool
}

func (d *dataDir) raftPath() string     { return filepath.Join(d.path, "raft") }
func (d *dataDir) bookiePath() string   { return filepath.Join(d.path, "bookie") }
func (d *dataDir) identityPath() string { return filepath.Join(d.path, "identity.json") }

func openDataDir(path string, bookieFS disk.FS, wantedID *config.NodeID) (*dataDir, error) {
	d := &dataDir{path: path, lock: flock.New(filepath.Join(path, "lock")), wantedID: wantedID}
	if err := durable.MkdirAll(path); err != nil {
		return nil, d.unusable(err)
	}
	locked, err := d.lock.TryLock()
	if err != nil {
		return nil, d.unusable(err)
	}
	if !locked {
		return nil, fmt.Errorf("the data directory %s is locked by another Quire node: stop that node, or choose another --data-dir", path)
	}
	if err := d.inspect(bookieFS); err != nil {
		_ = d.close() // The first cause says more.
		return nil, err
	}
	return d, nil
}

func (d *dataDir) close() error { return d.lock.Unlock() }

func (d *dataDir) unusable(cause error) error {
	return fmt.Errorf("cannot use the data directory %s (%w): give --data-dir a directory that this user can write to", d.path, cause)
}

func (d *dataDir) inspect(bookieFS disk.FS) error {
	if err := d.readIdentity(); err != nil {
		return err
	}
	hasRaft, err := raftmeta.Exists(d.raftPath())
	if err != nil {
		return d.unusable(err)
	}
	if d.hasBookie, err = bookie.Exists(bookieFS, d.bookiePath()); err != nil {
		return d.unusable(err)
	}
	if !hasRaft && (d.hasBookie || d.identity.Version != 0) {
		return d.missing(d.raftPath(), "the metadata")
	}
	return nil
}

func (d *dataDir) missing(path, content string) error {
	return fmt.Errorf("%s, which held %s, is missing or empty: put it back, or start afresh with an empty --data-dir", path, content)
}

func (d *dataDir) readIdentity() error {
	content, err := os.ReadFile(d.identityPath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return d.unusable(err)
	}
	// A newer format may have retyped a field, so its version counts even if the rest fails.
	err = json.Unmarshal(content, &d.identity)
	if d.identity.Version > identityVersion {
		return fmt.Errorf("the data directory %s has format %d, from a newer release of Quire, and this one reads up to %d: run that release or a later one",
			d.path, d.identity.Version, identityVersion)
	}
	if err != nil || d.identity.Version < 1 || d.identity.Cluster == "" || d.identity.Node < 0 {
		return fmt.Errorf("%s is damaged: delete it, and it will be rebuilt from the metadata", d.identityPath())
	}
	return d.checkNodeID(d.identity.Node)
}

func (d *dataDir) checkNodeID(stored int32) error {
	if d.wantedID != nil && int32(*d.wantedID) != stored {
		return fmt.Errorf("the data directory %s belongs to node %d, not %d: leave out --node-id, or choose another --data-dir", d.path, stored, *d.wantedID)
	}
	return nil
}

// bind checks the directory against its metadata, and gives it an identity if it has none.
func (d *dataDir) bind(view *raftmeta.View) error {
	if d.identity.Version == 0 {
		if err := d.createIdentity(view); err != nil {
			return err
		}
	}
	if d.identity.Cluster != view.ClusterID() {
		return fmt.Errorf("%s belongs to cluster %s, but the rest of %s to cluster %s: put back this node's own raft directory",
			d.raftPath(), view.ClusterID(), d.path, d.identity.Cluster)
	}
	// A wiped bookie may start as a new one only where others can refill it.
	if !d.hasBookie && view.Node(d.identity.Node).GetBookie() != 0 && len(view.Bookies()) == 1 {
		return d.missing(d.bookiePath(), "the only copy of the records")
	}
	return nil
}

// checkAge refuses metadata from before the bookie's newest ledger, as after a
// partial restore. It would give that ledger's id out again, and mix two ledgers' entries.
func (d *dataDir) checkAge(view *raftmeta.View, store *bookie.Bookie) error {
	if newest := store.HighestLedger(); newest != 0 && view.Ledger(newest) == nil && !view.Released(newest, store.ID()) {
		return fmt.Errorf("%s is older than %s, and does not know its ledger %d: put back both from the same backup", d.raftPath(), d.bookiePath(), newest)
	}
	return nil
}

func (d *dataDir) createIdentity(view *raftmeta.View) error {
	d.identity = identity{Version: identityVersion, Cluster: view.ClusterID(), Node: defaultNodeID}
	if d.wantedID != nil {
		d.identity.Node = int32(*d.wantedID)
	}
	if registered := slices.Collect(view.Nodes()); len(registered) == 1 {
		d.identity.Node = registered[0].Id
	}
	if err := d.checkNodeID(d.identity.Node); err != nil {
		return err
	}
	content, err := json.MarshalIndent(d.identity, "", "  ")
	if err != nil {
		return err
	}
	err = durable.Replace(d.identityPath(), func(draft string) error { return os.WriteFile(draft, append(content, '\n'), 0o600) })
	if err != nil {
		return d.unusable(err)
	}
	return nil
}
