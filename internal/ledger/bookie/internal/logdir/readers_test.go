package logdir

import (
	"errors"
	"io/fs"
	"os"
	"testing"

	"github.com/quiremq/quire/internal/disk"
)

func TestSharedFilesAreBoundedAndGoWithTheirNames(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	d, _, err := Open(disk.OS(), t.TempDir(), "cluster")
	must(err)
	defer d.UnshareAll()
	var all []*Reader
	const last = 2 * maxReaders
	for number := uint32(2); number <= last; number++ {
		must(os.WriteFile(d.Path(number), []byte{1}, 0o600))
		r, err := d.Share(number, disk.ReadOnly)
		must(err)
		all = append(all, r)
	}
	must(d.Retire(last, 0, 0))
	if _, err := d.Share(last, disk.ReadOnly); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("sharing a retired file: %v", err)
	}
	open := 0
	for _, r := range all {
		_, err := r.ReadAt(make([]byte, 1), 0)
		must(err)
		r.Release()
		if _, err := r.ReadAt(make([]byte, 1), 0); err == nil {
			open++
		}
	}
	if open != maxReaders-1 {
		t.Errorf("%d files stay open", open)
	}
}
