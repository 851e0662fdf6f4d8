package profile

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"go.yaml.in/yaml/v3"

	"github.com/quiremq/quire/internal/durable"
	"github.com/quiremq/quire/internal/textfile"
)

// FileVariable names another file than the one in the user's config directory.
const FileVariable = "QUIRE_PROFILES_FILE"

// version rises with the first key that an earlier release would not know. A file without one has 1.
const version = 1

const (
	lockPatience = 20 * time.Second
	lockPoll     = 20 * time.Millisecond
)

// Saved is what the file holds.
type Saved struct {
	Version int `yaml:"version"`
	// Current is the profile that counts where none is named. It may be empty.
	Current  string             `yaml:"current,omitempty"`
	Profiles map[string]Profile `yaml:"profiles"`
}

// Names returns the profiles' names in order.
func (s *Saved) Names() []string { return slices.Sorted(maps.Keys(s.Profiles)) }

// Find returns a profile, or an error that lists those that there are.
func (s *Saved) Find(name string) (Profile, error) {
	switch p, ok := s.Profiles[name]; {
	case ok:
		return p, nil
	case len(s.Profiles) == 0:
		return nil, fmt.Errorf("there is no profile %q, nor any other: make one with quire profile create", name)
	}
	return nil, fmt.Errorf("there is no profile %q: choose one of %s", name, strings.Join(s.Names(), ", "))
}

func filePath() (string, error) {
	if path := os.Getenv(FileVariable); path != "" {
		return path, nil
	}
	dir, err := os.UserConfigDir()
	if err != nil {
		return "", fmt.Errorf("profiles have no place (%w): name a file with %s", err, FileVariable)
	}
	return filepath.Join(dir, "quire", "profiles.yaml"), nil
}

// Load reads the file. Without it, or a home for it as in a container, there are no profiles.
func Load() (*Saved, error) {
	path, _ := filePath() // No file has the empty path.
	return load(path)
}

func load(path string) (*Saved, error) {
	text, err := textfile.Read(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot read the profiles (%w): let this user read the file, or name another with %s", err, FileVariable)
	}
	// First, and alone, as a later version may have another shape.
	var head struct{ Version int }
	if yaml.Unmarshal(text, &head) == nil && head.Version > version {
		return nil, fmt.Errorf("%s has version %d, and this release knows only %d: use a newer quire, or name another file with %s", path, head.Version, version, FileVariable)
	}
	saved, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w: correct the file, or delete it", path, err)
	}
	return saved, nil
}

func parse(text []byte) (*Saved, error) {
	var root map[string]yaml.Node
	saved := new(Saved)
	for _, into := range []any{&root, saved} {
		if err := yaml.Unmarshal(text, into); err != nil {
			return nil, errors.New(strings.Join(strings.Fields(strings.TrimPrefix(err.Error(), "yaml: ")), " "))
		}
	}
	for key := range root {
		if key != "version" && key != "current" && key != "profiles" {
			return nil, fmt.Errorf("the key %q is unknown, as there are only version, current and profiles", key)
		}
	}
	if saved.Profiles == nil {
		saved.Profiles = map[string]Profile{}
	}
	for _, name := range saved.Names() {
		p := saved.Profiles[name]
		for key := range p {
			if !slices.Contains(Keys(), key) {
				return nil, fmt.Errorf("the key %q of profile %q is unknown, as there are only %s", key, name, strings.Join(Keys(), ", "))
			}
		}
		maps.DeleteFunc(p, func(_, value string) bool { return value == "" })
		if p[API] == "" {
			return nil, fmt.Errorf("profile %q has no api, which is the one address that it is for", name)
		}
	}
	return saved, nil
}

// Change reads the file, applies change, and writes it again unless that fails. Other processes wait meanwhile.
func Change(change func(*Saved) error) error {
	path, err := filePath()
	if err != nil {
		return err
	}
	// A link, as into a repository of dotfiles, stays one.
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	lock, err := lockFile(path)
	if err != nil {
		return cannotSave(err)
	}
	defer lock.Unlock() //nolint:errcheck // The lock ends with the process too.
	saved, err := load(path)
	if err != nil {
		return err
	}
	if err := change(saved); err != nil {
		return err
	}
	if err := saved.write(path); err != nil {
		return cannotSave(err)
	}
	return nil
}

func cannotSave(err error) error {
	return fmt.Errorf("cannot save the profiles (%w): let this user write there, or name another file with %s", err, FileVariable)
}

func lockFile(path string) (*flock.Flock, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), lockPatience)
	defer cancel()
	lock := flock.New(path + ".lock")
	_, err := lock.TryLockContext(ctx, lockPoll)
	return lock, err
}

func (s *Saved) write(path string) error {
	s.Version = version
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(s), encoder.Close()); err != nil {
		return err
	}
	return durable.Replace(path, func(draft string) error { return os.WriteFile(draft, text.Bytes(), 0o600) })
}
