package profile

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

func TestALoginIsReplacedWhole(t *testing.T) {
	byPassword := Profile{User: "alice", PasswordFile: "p", CertFile: "c", KeyFile: "k"}
	for _, c := range []struct{ saved, given, want Profile }{
		{byPassword, nil, byPassword},
		{byPassword, Profile{User: "alice"}, Profile{PasswordFile: "p", CertFile: "c", KeyFile: "k"}},
		{byPassword, Profile{User: "bob"}, Profile{CertFile: "c", KeyFile: "k"}},
		{byPassword, Profile{TokenFile: "t"}, Profile{CertFile: "c", KeyFile: "k"}},
		{byPassword, Profile{PasswordFile: "q", CertFile: "d"}, Profile{User: "alice"}},
		{Profile{TokenFile: "t", CAFile: "a"}, Profile{User: "bob"}, Profile{CAFile: "a"}},
	} {
		if got := c.saved.Beneath(c.given); !maps.Equal(got, c.want) {
			t.Errorf("%v beneath %v: got %v, want %v", c.saved, c.given, got, c.want)
		}
	}
}

func useFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "profiles.yaml")
	t.Setenv(FileVariable, path)
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func add(name string) error {
	return Change(func(s *Saved) error {
		s.Profiles[name] = Profile{API: name + ":1"}
		return nil
	})
}

func TestChangesAtOnceAreAllKeptThroughALink(t *testing.T) {
	target, link := useFile(t, ""), filepath.Join(t.TempDir(), "link")
	if err := os.Symlink(target, link); err != nil {
		t.Fatal(err)
	}
	t.Setenv(FileVariable, link)
	errs := make([]error, 4)
	var writers sync.WaitGroup
	for i := range errs {
		writers.Go(func() { errs[i] = add(fmt.Sprint("p", i)) })
	}
	writers.Wait()
	saved, loadErr := load(target)
	info, statErr := os.Stat(target)
	if err := errors.Join(errors.Join(errs...), loadErr, statErr); err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprint(saved.Version, saved.Names(), info.Mode()); got != "1 [p0 p1 p2 p3] -rw-------" {
		t.Errorf("got %s", got)
	}
}

func TestAFileEditedByHand(t *testing.T) {
	useFile(t, "\uFEFFcurrent: 007\r\nprofiles:\r\n  007:\r\n    api: a:1\r\n    user: no\r\n    namespace:\r\n")
	saved, err := Load()
	if err != nil || !maps.Equal(saved.Profiles[saved.Current], Profile{API: "a:1", User: "no"}) {
		t.Errorf("got %v and %v", saved, err)
	}
	for text, want := range map[string]string{
		"profiles:\n  a:\n    api: a:1\n    password: hunter2\n": `the key "password" of profile "a" is unknown`,
		"profiles:\n  a:\n":                        `profile "a" has no api`,
		"profile:\n  a: b\n":                       `the key "profile" is unknown`,
		"profiles:\n\ta:\n":                        "line 2",
		"profiles: [a]\n":                          "line 1",
		"version: 2\nprofiles: [a]\nlater: true\n": "has version 2, and this release knows only 1: use a newer quire",
	} {
		path := useFile(t, text)
		err := add("new")
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
		if after, _ := os.ReadFile(path); string(after) != text {
			t.Errorf("%q was overwritten with %q", text, after)
		}
	}
}

func TestWithoutAHomeThereAreNoProfiles(t *testing.T) {
	for _, variable := range []string{FileVariable, "HOME", "XDG_CONFIG_HOME"} {
		t.Setenv(variable, "")
	}
	if saved, err := Load(); err != nil || len(saved.Profiles) > 0 {
		t.Errorf("got %v and %v", saved, err)
	}
	if err := add("new"); err == nil || !strings.Contains(err.Error(), FileVariable) {
		t.Errorf("got %v", err)
	}
}
