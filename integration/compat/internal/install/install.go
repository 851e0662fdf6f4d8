// Package install fetches and builds the outside programs that the tests run.
//
// Each installation lives in ${XDG_CACHE_HOME:-~/.cache}/quire, under a name
// that holds a hash of all that went into it. So it is made once, by one
// process, and again only when a pinned version or a source file changes.
package install

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/gofrs/flock"

	"github.com/quiremq/quire/integration/internal/harness"
)

// installPatience allows for a slow download.
const installPatience = 5 * harness.ProgramPatience

// cached returns the directory that fill has filled from these inputs.
func cached(tb testing.TB, name string, inputs []string, fill func(dir string)) string {
	tb.Helper()
	hash := sha256.Sum256(fmt.Appendf(nil, "%q", inputs))
	dir := filepath.Join(cacheDir(tb), fmt.Sprintf("%s-%x", name, hash[:6]))
	check(tb, os.MkdirAll(filepath.Dir(dir), 0o750))
	lock := flock.New(dir + ".lock")
	check(tb, lock.Lock())
	defer func() { check(tb, lock.Unlock()) }()

	// A virtual environment cannot be renamed, so a file marks the directory as whole.
	whole := filepath.Join(dir, ".installed")
	if _, err := os.Stat(whole); err == nil {
		return dir
	}
	check(tb, os.RemoveAll(dir))
	check(tb, os.Mkdir(dir, 0o750))
	fill(dir)
	check(tb, os.WriteFile(whole, nil, 0o600))
	return dir
}

func cacheDir(tb testing.TB) string {
	tb.Helper()
	if dir := os.Getenv("XDG_CACHE_HOME"); dir != "" {
		return filepath.Join(dir, "quire")
	}
	home, err := os.UserHomeDir()
	check(tb, err)
	return filepath.Join(home, ".cache", "quire")
}

// run runs an installer to its end, and returns its standard output.
func run(tb testing.TB, program string, args ...string) string {
	tb.Helper()
	installer := harness.StartProgram(tb, exec.Command(program, args...))
	if code := installer.WaitWithin(installPatience); code != 0 {
		tb.Fatalf("%s exited with code %d", program, code)
	}
	return installer.Stdout()
}

func read(tb testing.TB, path string) string {
	tb.Helper()
	content, err := os.ReadFile(path)
	check(tb, err)
	return string(content)
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
