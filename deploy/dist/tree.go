package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"maps"
	"os"
	"path"
	"slices"
	"time"
)

const (
	plain      = 0o644
	executable = 0o755
)

type file struct {
	mode    int64
	content []byte
}

// tree is files by their paths.
type tree map[string]file

// copyIn adds files of the repository, given by their paths in the tree.
func (t tree) copyIn(mode int64, sources map[string]string) error {
	for name, source := range sources {
		content, err := os.ReadFile(source)
		if err != nil {
			return err
		}
		t[name] = file{mode, content}
	}
	return nil
}

// pack returns a .tar.gz in which the tree, with its directories, lies under top and belongs to root.
func (t tree) pack(top string, modified time.Time) ([]byte, error) {
	headers := map[string]*tar.Header{}
	for name, f := range t {
		headers[name] = &tar.Header{Typeflag: tar.TypeReg, Mode: f.mode, Size: int64(len(f.content))}
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			headers[dir+"/"] = &tar.Header{Typeflag: tar.TypeDir, Mode: executable}
		}
	}
	headers[""] = &tar.Header{Typeflag: tar.TypeDir, Mode: executable}

	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	w := tar.NewWriter(zipper)
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		h := headers[name]
		h.Name, h.ModTime, h.Uname, h.Gname, h.Format = top+"/"+name, modified, "root", "root", tar.FormatGNU
		if err := w.WriteHeader(h); err != nil {
			return nil, err
		}
		if _, err := w.Write(t[name].content); err != nil {
			return nil, err
		}
	}
	err := errors.Join(w.Close(), zipper.Close())
	return packed.Bytes(), err
}
