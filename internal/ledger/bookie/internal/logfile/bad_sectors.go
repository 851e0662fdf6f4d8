package logfile

import (
	"errors"
	"io"
	"syscall"

	"github.com/quiremq/quire/internal/disk"
)

// PastBadSectors reads whole blocks, and gives zeros for those that the device twice cannot read, so that
// they are damage like any other. ZFS and btrfs report all rot that way. It is not for
// the newest file's groups, where zeros could pass for a torn write and have entries cut off.
type PastBadSectors struct{ File io.ReaderAt }

// ReadAt fails if no block can be read, as it is then more likely the device that has failed.
func (p PastBadSectors) ReadAt(b []byte, offset int64) (int, error) {
	n, failure := p.File.ReadAt(b, offset)
	if !errors.Is(failure, syscall.EIO) {
		return n, failure
	}
	for at := 0; at < len(b); at += disk.BlockBytes {
		block := b[at:min(at+disk.BlockBytes, len(b))]
		err := ReadFull(p.File, block, offset+int64(at))
		if errors.Is(err, syscall.EIO) {
			err = ReadFull(p.File, block, offset+int64(at))
		}
		switch {
		case err == nil:
			failure = nil
		case errors.Is(err, syscall.EIO):
			clear(block)
		default:
			return 0, err
		}
	}
	if failure != nil {
		return 0, failure
	}
	return len(b), nil
}
