// Package durable makes files and directories that survive a power cut whole or not at all.
package durable

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// syncFile is replaced by tests, which cannot cut the power.
var syncFile = (*os.File).Sync

// Sync syncs a file's contents, or a directory's entries.
func Sync(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	if err := syncFile(file); err != nil {
		_ = file.Close() // The sync's error says more.
		return err
	}
	return file.Close()
}

// MkdirAll creates dir and its missing parents, and syncs the entry of each that it creates.
func MkdirAll(dir string) error {
	dir = filepath.Clean(dir)
	parent := filepath.Dir(dir)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := MkdirAll(parent); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o750); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return Sync(parent)
}

// Replace has write create a file under the name draft, syncs it, and moves it
// to path. A draft left by a crash is removed first.
func Replace(path string, write func(draft string) error) error {
	draft := path + ".new"
	if err := os.Remove(draft); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := write(draft); err != nil {
		return err
	}
	if err := Sync(draft); err != nil {
		return err
	}
	return Rename(draft, path)
}

// Rename gives a file or directory another name in the same directory, and syncs that.
func Rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return Sync(filepath.Dir(to))
}
