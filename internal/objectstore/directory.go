package objectstore

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/quiremq/quire/internal/durable"
)

// markerName is a file that the first Put leaves. It tells the store from the bare mount point beneath it.
const markerName = ".quire-store"

// temporaryName matches the files that put writes before it renames them: key, then time.
var temporaryName = regexp.MustCompile(`^(.+)\.([0-9a-f]{16})\.tmp$`)

// directory keeps each object in a file.
type directory struct {
	root string
	// marked is set once the marker has been seen. From then on, the store is gone if the marker is.
	marked atomic.Bool
}

// present returns an error unless root is there, and is the directory that it was.
func (d *directory) present() error {
	wasMarked := d.marked.Load()
	_, err := os.Stat(filepath.Join(d.root, markerName))
	if err == nil {
		d.marked.Store(true)
		return nil
	}
	if !isAbsent(err) {
		return explainFile(err)
	}
	switch info, err := os.Stat(d.root); {
	case isAbsent(err):
		return misconfigured("the directory %s does not exist: create it, or mount it", d.root)
	case err != nil:
		return explainFile(err)
	case !info.IsDir():
		return misconfigured("%s is not a directory: name one", d.root)
	case wasMarked:
		return misconfigured("the directory %s has lost its file %s: mount it again", d.root, markerName)
	}
	return nil
}

func (d *directory) close() {}

func (d *directory) check(context.Context) error {
	if err := d.present(); err != nil {
		return err
	}
	return explainFile(os.NewSyscallError("access", unix.Access(d.root, unix.R_OK|unix.W_OK|unix.X_OK)))
}

func (d *directory) put(ctx context.Context, key string, _ int64, write func(io.Writer) error) error {
	if err := d.present(); err != nil {
		return err
	}
	if !d.marked.Load() {
		// The syncs below cover the marker's entry.
		if err := os.WriteFile(filepath.Join(d.root, markerName), nil, 0o666); err != nil {
			return explainFile(err)
		}
		d.marked.Store(true)
	}
	err := writeFile(ctx, filepath.Join(d.root, key), write)
	// Any directory on the way may be new, or made by a Put that has not synced it yet.
	for dir := key; err == nil && dir != "."; {
		dir = path.Dir(dir)
		err = durable.Sync(filepath.Join(d.root, dir))
	}
	return cmp.Or(d.present(), explainFile(err))
}

// writeFile gives a file its name only once it is whole and synced. The caller syncs the directories.
func writeFile(ctx context.Context, name string, write func(io.Writer) error) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return err
	}
	file, err := createTemporary(name)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(cancelableWriter{ctx, file}, 64<<10)
	if err = write(buffered); err == nil {
		err = buffered.Flush()
	}
	if err == nil {
		err = file.Sync()
	}
	if err = cmp.Or(err, file.Close(), ctx.Err()); err == nil {
		err = os.Rename(file.Name(), name)
	}
	if err != nil {
		_ = os.Remove(file.Name()) // What stays, List finds.
	}
	return err
}

// createTemporary never shares a file with another upload of the same object, which may be another machine's.
func createTemporary(name string) (file *os.File, err error) {
	const attempts = 100
	for attempt := range int64(attempts) {
		file, err = os.OpenFile(fmt.Sprintf("%s.%016x.tmp", name, time.Now().UnixNano()+attempt), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if !errors.Is(err, fs.ErrExist) {
			break
		}
	}
	return file, err
}

type cancelableWriter struct {
	ctx context.Context
	to  io.Writer
}

func (w cancelableWriter) Write(p []byte) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	return w.to.Write(p)
}

func (d *directory) get(_ context.Context, key string, offset, length int64) (*opened, error) {
	for range 2 { // Twice, since a mount may go and return around one look.
		if err := d.present(); err != nil {
			return nil, err
		}
		if body, err := openRange(filepath.Join(d.root, key), offset, length); !isAbsent(err) {
			return body, explainFile(err)
		}
	}
	return nil, d.explainAbsence()
}

func openRange(name string, offset, length int64) (*opened, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil && info.IsDir() {
		err = fs.ErrNotExist
	}
	if err != nil {
		_ = file.Close() // It was only read.
		return nil, err
	}
	return &opened{struct {
		io.Reader
		io.Closer
	}{io.NewSectionReader(file, offset, length), file}, info.Size()}, nil
}

func (d *directory) size(ctx context.Context, key string) (int64, error) {
	body, err := d.get(ctx, key, 0, 1)
	if err != nil {
		return 0, err
	}
	return body.objectBytes, body.Close()
}

// explainAbsence reports ErrNotFound only if the marker is still there after the looks that found no file.
func (d *directory) explainAbsence() error {
	if err := d.present(); err != nil {
		return err
	}
	if !d.marked.Load() {
		return misconfigured("nothing has ever been stored in %s: mount it, name the directory that the other brokers use, or, if it is new, create the empty file %s in it",
			d.root, markerName)
	}
	return ErrNotFound
}

func (d *directory) remove(_ context.Context, item Item) error {
	name := item.Key
	if item.Upload != "" {
		name += "." + item.Upload + ".tmp"
		if match := temporaryName.FindStringSubmatch(name); match == nil || match[1] != item.Key {
			return fmt.Errorf("%q is not an upload", item.Upload)
		}
	}
	err := os.Remove(filepath.Join(d.root, name))
	if isAbsent(err) {
		return d.present()
	}
	return explainFile(err)
}

// list fails at a directory that it cannot read, so that no object is taken for gone.
func (d *directory) list(ctx context.Context, prefix string, yield func(Item) bool) error {
	if err := d.present(); err != nil {
		return err
	}
	top := path.Dir(prefix + "x")
	err := fs.WalkDir(os.DirFS(d.root), top, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case isAbsent(err):
			return nil
		case err != nil || ctx.Err() != nil:
			return cmp.Or(err, ctx.Err())
		case entry.IsDir():
			if name == top || strings.HasPrefix(name+"/", prefix) {
				return nil
			}
			return fs.SkipDir
		}
		item := Item{Key: name}
		if match := temporaryName.FindStringSubmatch(name); match != nil {
			item = Item{Key: match[1], Upload: match[2]}
		}
		if strings.HasPrefix(item.Key, prefix) && !yield(item) {
			return fs.SkipAll
		}
		return nil
	})
	return cmp.Or(explainFile(err), d.present())
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func explainFile(err error) error {
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) {
		return misconfigured("let user %d read and write the directory (%v)", os.Getuid(), err)
	}
	return err
}
