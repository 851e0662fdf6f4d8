// Package install installs the last commit in each way that docs/install.md gives, outside the checkout.
package install

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/internal/version"
)

var (
	enabled   = flag.Bool("install", false, "run the tests of installing, which take minutes")
	platforms = flag.String("platforms", "", "the platforms to build, among them this one (default: all)")
)

const (
	native = "linux/" + runtime.GOARCH
	// The tag is given only in clones.
	number, tag = "0.9.0", "v" + number
)

// release is a tagged clone, and what make dist has built in it.
type release struct {
	clone, dist, commit string
	example             example
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// host returns the output of a command, which must succeed. Words before the program's name are variables, as for env.
func host(t *testing.T, dir string, words ...string) string {
	t.Helper()
	var notes bytes.Buffer
	// The variables of the make that runs this test are not for those that it runs.
	cmd := exec.CommandContext(t.Context(), "env", append([]string{"MAKEFLAGS=", "PLATFORMS=", "VERSION="}, words...)...)
	cmd.Dir, cmd.Stderr = dir, &notes
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", strings.Join(words, " "), err, output, &notes)
	}
	return strings.TrimSpace(string(output))
}

func clone(t *testing.T, origin string, options ...string) string {
	t.Helper()
	dir := t.TempDir()
	host(t, dir, append([]string{"git", "clone", "--quiet", "file://" + origin, "."}, options...)...)
	return dir
}

func TestInstalling(t *testing.T) {
	if !*enabled {
		t.Skip("make install-test runs this")
	}
	r := release{clone: clone(t, harness.Root(t), "--no-tags")}
	r.dist, r.commit = filepath.Join(r.clone, "dist"), host(t, r.clone, "git", "rev-parse", "HEAD")
	r.example = r.readExample(t)
	t.Run("go install", r.testGoInstall)

	host(t, r.clone, "git", "tag", tag)
	t.Run("quiretest", r.testQuiretest)

	host(t, r.clone, "make", "dist", "PLATFORMS="+*platforms)
	t.Run("checksums", r.testChecksums)
	for _, platform := range built() {
		t.Run("archive "+platform, func(t *testing.T) { r.testArchive(t, platform) })
		if arch, isLinux := strings.CutPrefix(platform, "linux/"); isLinux {
			t.Run("contents of deb "+arch, func(t *testing.T) { r.testDebianContents(t, arch) })
		}
	}
	t.Run("life of deb", r.testDebianLife)
	t.Run("unit by hand", r.testUnitByHand)
}

func built() []string {
	if *platforms != "" {
		return strings.Fields(*platforms)
	}
	return []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64"}
}

// expectVersion wants a version that ends as given.
func (r release) expectVersion(m machine, ending, platform string) {
	m.Helper()
	var got version.Info
	must(m.T, json.Unmarshal([]byte(m.run("nobody", "quire version --json")), &got))
	if !strings.HasPrefix(got.Version, "v") || !strings.HasSuffix(got.Version, ending) || got.Commit != r.commit || got.Modified || got.Platform != platform {
		m.Errorf("quire version says %+v, want %s of commit %s for %s", got, ending, r.commit, platform)
	}
}

func (r release) testGoInstall(t *testing.T) {
	bin := t.TempDir()
	must(t, os.Chmod(bin, 0o755))
	// The Makefile turns cgo off. A user with a C compiler has it on, and gets other code in Pebble.
	// The machine's go env may turn off the stamp of the commit too.
	host(t, r.clone, "CGO_ENABLED=", "GOFLAGS=-buildvcs=auto", "GOBIN="+bin, "go", "install", "./cmd/quire")
	m := newMachine(t, bin)
	m.run("nobody", "ln -s /mnt bin")
	r.expectVersion(m, "-"+r.commit[:12], native)
	m.runExample(r.example)
}

// testQuiretest has the go command fetch the tag with git, and so make and check the module's zip as a proxy would.
func (r release) testQuiretest(t *testing.T) {
	const module = "github.com/quiremq/quire"
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/shop")))
	goEnv := func(name string) string { return host(t, dir, "go", "env", name) }
	env := []string{
		// The made-up tag must stay out of the real module cache, which still serves the other modules.
		"GOMODCACHE=" + t.TempDir(), "GOFLAGS=-modcacherw " + goEnv("GOFLAGS"),
		"GOPROXY=file://" + goEnv("GOMODCACHE") + "/cache/download," + goEnv("GOPROXY"), "GOPRIVATE=github.com/quiremq",
		"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + r.clone + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
	}
	goTool := func(args ...string) string { return host(t, dir, slices.Concat(env, []string{"go"}, args)...) }
	goTool("mod", "init", "example.com/shop")
	goTool("get", module+"/integration/quiretest@"+tag)
	if output := goTool("test", "-vet=off", "-mod=mod", "-v", "."); !strings.Contains(output, "--- PASS: TestAnOrderComesBack") {
		t.Errorf("the module's test did not run:\n%s", output)
	}
}

func (r release) testChecksums(t *testing.T) {
	checked := strings.Count(host(t, r.dist, "sha256sum", "--check", "--strict", "SHA256SUMS"), ": OK")
	files, err := os.ReadDir(r.dist)
	must(t, err)
	if want := len(built()) + strings.Count(strings.Join(built(), " "), "linux/"); checked != want || len(files) != want+1 {
		t.Errorf("%d of %d files have a checksum, want %d and the list", checked, len(files), want)
	}

	again := clone(t, r.clone)
	host(t, again, "chmod", "-R", "go-rwx", ".")
	host(t, again, "TZ=Asia/Tokyo", "GOFLAGS=-tags=other", "make", "dist", "PLATFORMS="+native)
	first := host(t, r.dist, "cat", "SHA256SUMS")
	for line := range strings.SplitSeq(host(t, again, "cat", "dist/SHA256SUMS"), "\n") {
		if !strings.Contains(first, line) {
			t.Errorf("a second build gave %s, and the first:\n%s", line, first)
		}
	}
}
