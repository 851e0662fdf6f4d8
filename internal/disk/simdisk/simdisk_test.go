package simdisk

import (
	"bytes"
	"errors"
	"io/fs"
	"strings"
	"syscall"
	"testing"

	"github.com/quiremq/quire/internal/disk"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func write(file disk.File, letter string) error {
	_, err := file.WriteAt(bytes.Repeat([]byte(letter), pageBytes), 0)
	return err
}

// overwritten returns a disk whose file /f is "aaa..." as synced and "bbb..." as read.
func overwritten(t *testing.T, seed uint64) (*Disk, disk.File) {
	d := New(seed)
	must(t, d.MakeDir("/"))
	file, err := d.Open("/f", disk.Create)
	must(t, err)
	must(t, write(file, "a"), file.Sync(), d.SyncDir("/"), write(file, "b"))
	return d, file
}

func contents(t *testing.T, d *Disk) string {
	file, err := d.Open("/f", disk.ReadOnly)
	must(t, err)
	b := make([]byte, pageBytes)
	_, err = file.ReadAt(b, 0)
	must(t, err)
	return string(b)
}

func TestCrashLosesKeepsOrTearsUnsyncedBytesBySeed(t *testing.T) {
	seen := map[[2]bool]bool{}
	for seed := range uint64(50) {
		d, _ := overwritten(t, seed)
		twin, _ := overwritten(t, seed)
		got := contents(t, d.Crash())
		if got != contents(t, twin.Crash()) || strings.Trim(got, "ab") != "" {
			t.Fatalf("seed %d is not repeatable, or lost synced bytes", seed)
		}
		seen[[2]bool{strings.Contains(got, "a"), strings.Contains(got, "b")}] = true
	}
	if len(seen) != 3 {
		t.Fatalf("outcomes: %v", seen)
	}
}

func TestCrashMayUndoAnUnsyncedRename(t *testing.T) {
	seen := map[string]bool{}
	for seed := range uint64(50) {
		d, _ := overwritten(t, seed)
		must(t, d.Rename("/f", "/g"), d.Rename("/g", "/h"))
		files, err := d.Kill().Crash().List("/")
		if err != nil || len(files) != 1 {
			t.Fatalf("seed %d: %v, %v", seed, files, err)
		}
		seen[files[0].Name] = true
	}
	if !seen["f"] || !seen["h"] {
		t.Fatalf("outcomes: %v", seen)
	}
}

func TestCrashedDiskCannotReachItsSurvivor(t *testing.T) {
	d, file := overwritten(t, 1)
	survivor := d.Crash()
	before := contents(t, survivor)
	for _, err := range []error{write(file, "c"), file.Sync(), d.Remove("/f"), d.SyncDir("/")} {
		if !errors.Is(err, ErrCrashed) {
			t.Fatalf("got %v", err)
		}
	}
	if must(t, d.FlipBit("/f", 0, 0)); contents(t, survivor) != before {
		t.Fatal("the survivor changed")
	}
}

func TestSyncAfterAFailedOneSavesNothing(t *testing.T) {
	d, file := overwritten(t, 1)
	d.FailNextSync("f")
	if err := file.Sync(); !errors.Is(err, syscall.EIO) {
		t.Fatalf("got %v", err)
	}
	if must(t, file.Sync()); contents(t, d)[0] != 'b' || strings.Contains(contents(t, d.Crash()), "b") {
		t.Fatal("the write should be readable and not durable")
	}
}

func TestCapacityAndAlignmentAreEnforced(t *testing.T) {
	d, file := overwritten(t, 1)
	d.SetCapacity(2 * pageBytes)
	if err := file.Allocate(3 * pageBytes); !disk.IsFull(err) {
		t.Fatalf("got %v", err)
	}
	direct, err := d.Open("/f", disk.Write|disk.Direct)
	must(t, err)
	if _, err := direct.WriteAt([]byte("x"), 0); !errors.Is(err, syscall.EINVAL) {
		t.Fatalf("got %v", err)
	}
	if must(t, d.Remove("/f")); d.Used() != 0 || !errors.Is(d.Remove("/f"), fs.ErrNotExist) {
		t.Fatalf("%d bytes are used", d.Used())
	}
}
