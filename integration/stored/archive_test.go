package stored_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/klauspost/compress/zstd"
)

// The archive, and what it has beside a directory for each node.
const (
	archiveFile  = "data.tar.zst"
	objectsDir   = "objects"
	backupFile   = "metadata.bak"
	profilesFile = "profiles.yaml"

	maxArchiveBytes = 300 << 10
)

// pack keeps only names and contents, and fails if a file has one of the texts that are this machine's.
func pack(t *testing.T, root, dir string, local ...string) {
	var packed bytes.Buffer
	// The window spans the nodes, which store much the same.
	compressed, err := zstd.NewWriter(&packed, zstd.WithEncoderLevel(zstd.SpeedBestCompression), zstd.WithWindowSize(32<<20))
	must(t, err)
	archive, files := tar.NewWriter(compressed), os.DirFS(root)
	must(t, fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		if entry.IsDir() {
			return archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: 0o700})
		}
		content, err := fs.ReadFile(files, name)
		must(t, err, archive.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: int64(len(content))}))
		refuseLocal(t, name, content, local)
		_, err = archive.Write(content)
		return err
	}), archive.Close(), compressed.Close())
	if packed.Len() > maxArchiveBytes {
		t.Errorf("the archive takes %d bytes, and git keeps it for good: stay within %d", packed.Len(), maxArchiveBytes)
	}
	must(t, os.WriteFile(filepath.Join(dir, archiveFile), packed.Bytes(), 0o600))
}

func refuseLocal(t *testing.T, name string, content []byte, local []string) {
	for _, text := range local {
		if bytes.Contains(content, []byte(text)) {
			t.Errorf("%s has %q, which belongs to this machine", name, text)
		}
	}
}

// unpack returns a new directory with the archive's files.
func unpack(t *testing.T, dir string) string {
	packed, err := os.ReadFile(filepath.Join(dir, archiveFile))
	must(t, err)
	compressed, err := zstd.NewReader(bytes.NewReader(packed), zstd.WithDecoderConcurrency(1))
	must(t, err)
	defer compressed.Close()
	root, err := os.OpenRoot(t.TempDir())
	must(t, err)
	defer root.Close()
	for archive := tar.NewReader(compressed); ; {
		entry, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return root.Name()
		}
		if must(t, err); entry.Typeflag == tar.TypeDir {
			must(t, root.Mkdir(filepath.Clean(entry.Name), 0o700))
			continue
		}
		file, err := root.OpenFile(entry.Name, os.O_CREATE|os.O_WRONLY, 0o600)
		must(t, err)
		_, err = io.Copy(file, archive)
		must(t, err, file.Close())
	}
}
