package node

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/quiremq/quire/internal/config"
	"github.com/quiremq/quire/internal/disk"
	"github.com/quiremq/quire/internal/durable"
	"github.com/quiremq/quire/internal/ledger/bookie"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/version"
)

const (
	identityVersion = 1
	loneNodeID      = 1
)

// identity is the content of identity.json. Its version stands for the layout
// of the whole data directory.
type identity struct {
	Version int `json:"version"`
	// Level is the highest that the cluster has been at. Anything in the directory may be of that level.
	Level   uint32 `json:"level"`
	Cluster string `json:"cluster_id"`
	Node    int32  `json:"node_id"`
	// Origin is that of the newest generation of the metadata that the node has registered with.
	Origin uint64 `json:"origin,omitempty"`
}

func (i identity) lineage() raftmeta.Lineage {
	return raftmeta.Lineage{Cluster: i.Cluster, Origin: i.Origin}
}

// dataDir is a locked data directory. A first start creates raft/, then
// bookie/, registers, and writes identity.json. A crash may leave any prefix
// of that; any other combination means that something was taken away.
type dataDir struct {
	path string
	lock *flock.Flock
	cfg  *config.Config
	// identity is zero until it has been read or written.
	identity  identity
	hasBookie bool
}

func (d *dataDir) raftPath() string     { return filepath.Join(d.path, "raft") }
func (d *dataDir) bookiePath() string   { return filepath.Join(d.path, "bookie") }
func (d *dataDir) identityPath() string { return filepath.Join(d.path, "identity.json") }

func openDataDir(cfg *config.Config, bookieFS disk.FS) (*dataDir, error) {
	d, err := lockDataDir(cfg)
	if err != nil {
		return nil, err
	}
	if err := d.inspect(bookieFS); err != nil {
		_ = d.close() // The first cause says more.
		return nil, err
	}
	return d, nil
}

func lockDataDir(cfg *config.Config) (*dataDir, error) {
	path := cfg.DataDir
	d := &dataDir{path: path, lock: flock.New(filepath.Join(path, "lock")), cfg: cfg}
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
	if d.hasBookie && !d.cfg.Has(config.Bookie) {
		return fmt.Errorf("%s holds records, which --roles without bookie would strand: keep that role, or decommission the node and empty its --data-dir", d.bookiePath())
	}
	// A node that knows its cluster, and where to find it, gets a new replica from there.
	identified := d.identity.Version != 0
	if !hasRaft && (d.hasBookie || identified) && (!identified || len(d.cfg.Join) == 0) {
		return fmt.Errorf("%s, which held the metadata, is missing or empty: put it back, see quire metadata restore --help, or start afresh with an empty --data-dir", d.raftPath())
	}
	return nil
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
	if d.identity.Level > version.Level {
		return fmt.Errorf("the data directory %s is at level %d, from a newer release of Quire, and this one (%s) knows level %d: run that release or a later one",
			d.path, d.identity.Level, version.String(), version.Level)
	}
	if err != nil || d.identity.Version < 1 || d.identity.Cluster == "" || d.identity.Node < 0 {
		return fmt.Errorf("%s is damaged: delete it, and it will be rebuilt from the metadata", d.identityPath())
	}
	return d.checkNodeID(d.identity.Node)
}

func (d *dataDir) checkNodeID(stored int32) error {
	if d.cfg.NodeID != nil && int32(*d.cfg.NodeID) != stored {
		return fmt.Errorf("the data directory %s belongs to node %d, not %d: leave out --node-id, or choose another --data-dir", d.path, stored, *d.cfg.NodeID)
	}
	return nil
}

// checkAgainst checks the directory against its metadata.
func (d *dataDir) checkAgainst(view *raftmeta.View) error {
	identified := d.identity.Version != 0
	if identified && d.identity.Cluster != view.ClusterID() {
		return fmt.Errorf("%s belongs to cluster %s, but the rest of %s to cluster %s: put back this node's own raft directory",
			d.raftPath(), view.ClusterID(), d.path, d.identity.Cluster)
	}
	if !d.identity.lineage().MayFollow(view.Lineage()) {
		return fmt.Errorf("%s has served a later restore of the metadata than that in %s: remove that directory, and start with --join", d.path, d.raftPath())
	}
	// Restored metadata may date from before the node joined, or may be all that is left of it.
	restored := view.Lineage().Origin != d.identity.Origin
	// A supervisor would otherwise undo the removal, by starting the node again.
	if identified && !restored && view.Node(d.identity.Node) == nil {
		return fmt.Errorf("the data directory %s belongs to node %d, which has been decommissioned: to join as a new node, start with an empty --data-dir",
			d.path, d.identity.Node)
	}
	// A wiped bookie may start as a new one only where others can refill it.
	wasBookie := identified && view.Node(d.identity.Node).GetBookie() != 0 || !identified && !restored && len(d.cfg.Join) == 0
	if wasBookie && !d.hasBookie && len(view.Bookies()) == 1 {
		return fmt.Errorf("%s, which held the only copy of the records, is missing or empty: put it back, or start afresh with an empty --data-dir", d.bookiePath())
	}
	return nil
}

// checkAge refuses metadata from before the bookie's newest ledger, as after a
// partial restore. It would give that ledger's id out again, and mix two ledgers' entries.
func (d *dataDir) checkAge(view *raftmeta.View, store *bookie.Bookie) error {
	if newest := store.HighestLedger(); newest >= view.NextLedgerID() {
		return fmt.Errorf("%s is older than %s, and does not know its ledger %d: put back both from the same backup, or see quire metadata restore --from %[1]s", d.raftPath(), d.bookiePath(), newest)
	}
	return nil
}

// keepIdentity records who the node has registered as, and where, unless that is on record.
func (d *dataDir) keepIdentity(view *raftmeta.View, node int32) error {
	in := view.Lineage()
	// A restore that did not hear this node can take the metadata back to an earlier level, but not the bookie.
	next := identity{Version: identityVersion, Level: max(d.identity.Level, view.Level()), Cluster: in.Cluster, Origin: in.Origin, Node: node}
	if next == d.identity {
		return nil
	}
	content, err := json.MarshalIndent(next, "", "  ")
	if err != nil {
		return err
	}
	err = durable.Replace(d.identityPath(), func(draft string) error { return os.WriteFile(draft, append(content, '\n'), 0o600) })
	if err != nil {
		return d.unusable(err)
	}
	d.identity = next
	return nil
}
