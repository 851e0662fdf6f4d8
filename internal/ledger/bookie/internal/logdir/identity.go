package logdir

import (
	"encoding/binary"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/quiremq/quire/internal/disk"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/logfile"
)

const (
	identityName  = "identity"
	identityMagic = "QuireBky"
	// MaxClusterBytes bounds a cluster id.
	MaxClusterBytes = 255
)

// Identity is who the bookie is, and the few facts that must outlive both the
// log files and the index. It is the body of each of two sealed blocks:
//
//	bookie u64 | floor u64 | suspect through u64 | sweeps u64 | cluster length u8 | cluster
//
// The blocks are overwritten one after the other, which takes no free space.
// The numbers only rise.
type Identity struct {
	Bookie  uint64
	Cluster string
	// Floor is the index of the newest view on whose word a ledger was dropped.
	Floor uint64
	// SuspectThrough bounds the ledgers that damage of unknown extent may have touched.
	SuspectThrough uint64
	// Sweeps counts the times that files were deleted. An index that has seen
	// fewer describes a log that no longer exists.
	Sweeps uint64
}

func (id Identity) encode() []byte {
	block := make([]byte, 16, disk.BlockBytes)
	for _, field := range [...]uint64{id.Bookie, id.Floor, id.SuspectThrough, id.Sweeps} {
		block = binary.LittleEndian.AppendUint64(block, field)
	}
	block = append(append(block, byte(len(id.Cluster))), id.Cluster...)[:disk.BlockBytes]
	logfile.SealBlock(block, identityMagic)
	return block
}

func decodeIdentity(block []byte) (Identity, error) {
	body, err := logfile.OpenBlock(block, identityMagic)
	if err != nil {
		return Identity{}, err
	}
	field := func(i int) uint64 { return binary.LittleEndian.Uint64(body[8*i:]) }
	return Identity{
		Bookie: field(0), Floor: field(1), SuspectThrough: field(2), Sweeps: field(3),
		Cluster: string(body[33:][:body[32]]),
	}, nil
}

// Identity returns what is on the disk.
func (d *Dir) Identity() Identity {
	d.identityMu.Lock()
	defer d.identityMu.Unlock()
	return d.identity
}

// UpdateIdentity durably applies a change.
func (d *Dir) UpdateIdentity(change func(*Identity)) error {
	d.identityMu.Lock()
	defer d.identityMu.Unlock()
	next := d.identity
	if change(&next); next == d.identity {
		return nil
	}
	if err := d.writeIdentity(identityName, disk.Write, next, 0, 1); err != nil {
		return err
	}
	d.identity = next
	return nil
}

func (d *Dir) writeIdentity(name string, mode disk.Mode, id Identity, copies ...int64) error {
	return d.change(func() error {
		file, err := d.fs.Open(filepath.Join(d.path, name), mode)
		if err != nil {
			return err
		}
		for _, slot := range copies {
			if _, err = file.WriteAt(id.encode(), slot*disk.BlockBytes); err == nil {
				err = file.Sync()
			}
			if err != nil {
				break
			}
		}
		return errors.Join(err, file.Close())
	})
}

func (d *Dir) createIdentity() error {
	const draft = identityName + spareSuffix
	if err := d.writeIdentity(draft, disk.Create, d.identity, 0, 1); err != nil {
		return err
	}
	return d.rename(filepath.Join(d.path, draft), filepath.Join(d.path, identityName))
}

// loadIdentity takes the first copy if it is intact, as that is written first.
// It returns the order in which to rewrite them without risking the only good one.
func (d *Dir) loadIdentity() (rewrite []int64, err error) {
	path := filepath.Join(d.path, identityName)
	file, err := d.fs.Open(path, disk.ReadOnly)
	if err != nil {
		return nil, err
	}
	blocks := make([]byte, 2*disk.BlockBytes)
	if err := errors.Join(logfile.ReadFull(logfile.PastBadSectors{File: file}, blocks, 0), file.Close()); err != nil {
		return nil, err
	}
	first, firstErr := decodeIdentity(blocks)
	second, secondErr := decodeIdentity(blocks[disk.BlockBytes:])
	d.identity, rewrite, err = first, []int64{0, 1}, firstErr
	switch {
	case errors.Is(firstErr, logfile.ErrNoHeader):
		d.identity, err = second, secondErr
	case secondErr != nil:
		rewrite = []int64{1, 0}
	}
	if errors.Is(err, logfile.ErrNoHeader) {
		return nil, fmt.Errorf("%s: %w: %s", path, err, CureForLoss)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return rewrite, nil
}
