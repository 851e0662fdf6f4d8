package main

import (
	"bytes"
	"cmp"
	"debug/buildinfo"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

const mainPackage = "./cmd/quire"

var versionForm = regexp.MustCompile(`^v\d+\.\d+\.\d+(-[0-9A-Za-z.-]*[0-9A-Za-z])?(\+[0-9A-Za-z.]+)?$`)

// build is the program, compiled for one platform.
type build struct {
	os, arch string
	version  string
	// time is the commit's, and is given to every file.
	time            time.Time
	binary, notices []byte
}

func compile(platform, version string) (*build, error) {
	b := &build{time: time.Unix(0, 0)}
	b.os, b.arch, _ = strings.Cut(platform, "/")
	dir, err := os.MkdirTemp("", "quire-dist-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }() // It holds only a copy.

	path, link := filepath.Join(dir, "quire"), "-ldflags=-s -w"
	if version != "" {
		link += " -X github.com/quiremq/quire/internal/version.release=" + version
	}
	if _, err := b.goTool("build", link, "-o", path, mainPackage); err != nil {
		return nil, err
	}
	if b.binary, err = os.ReadFile(path); err != nil {
		return nil, err
	}
	if err := b.readStamp(version); err != nil {
		return nil, err
	}
	b.notices, err = collectNotices(b)
	return b, err
}

// readStamp takes the version and the time from what the toolchain recorded, so that the names agree with `quire version`.
func (b *build) readStamp(given string) error {
	info, err := buildinfo.Read(bytes.NewReader(b.binary))
	if err != nil {
		return err
	}
	if b.version = cmp.Or(given, info.Main.Version); !versionForm.MatchString(b.version) {
		return errors.New("the version is unknown, as Go found no git clone here: give one, as in make dist VERSION=v1.2.3")
	}
	for _, setting := range info.Settings {
		if setting.Key == "vcs.time" {
			b.time, err = time.Parse(time.RFC3339, setting.Value)
		}
	}
	return err
}

// goTool runs go for the platform, with none of the builder's own choices.
func (b *build) goTool(args ...string) ([]byte, error) {
	cmd := exec.Command("go", args...)
	cmd.Env = append(os.Environ(), "GOOS="+b.os, "GOARCH="+b.arch,
		"CGO_ENABLED=0", "GOFLAGS=-trimpath", "GOAMD64=v1", "GOARM64=v8.0", "GOEXPERIMENT=", "GOFIPS140=off", "GOWORK=off")
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("go %s: %w", args[0], err)
	}
	return output, nil
}
