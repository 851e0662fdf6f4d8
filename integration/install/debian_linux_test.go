package install

import (
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/quiremq/quire/integration/internal/harness"
)

const (
	unit   = "/usr/lib/systemd/system/quire.service"
	config = "/etc/quire/quire.yaml"
)

func debName(number, arch string) string { return "quire_" + number + "_" + arch + ".deb" }

func (r release) testDebianContents(t *testing.T, arch string) {
	harness.RequireTool(t, "dpkg-deb")
	deb, dir := filepath.Join(r.dist, debName(number, arch)), t.TempDir()
	if got, want := host(t, dir, "dpkg-deb", "--show", "--showformat=${Package} ${Version} ${Architecture}", deb), "quire "+number+" "+arch; got != want {
		t.Errorf("the package is %q, want %q", got, want)
	}
	host(t, dir, "dpkg-deb", "--extract", deb, ".")
	expectFiles(t, dir, []string{
		"usr/bin/quire", unit[1:], config[1:],
		"usr/share/doc/quire/copyright", "usr/share/doc/quire/README.md", "usr/share/doc/quire/THIRD-PARTY-NOTICES",
		"usr/share/bash-completion/completions/quire", "usr/share/fish/vendor_completions.d/quire.fish", "usr/share/zsh/vendor-completions/_quire",
	})
	checkExecutable(t, filepath.Join(dir, "usr/bin/quire"), "linux/"+arch)
	checkNotices(t, filepath.Join(dir, "usr/bin/quire"), filepath.Join(dir, "usr/share/doc/quire/THIRD-PARTY-NOTICES"))
}

func (r release) testDebianLife(t *testing.T) {
	harness.RequireTool(t, "apt")
	const next = "0.9.1-rc.1"
	host(t, r.clone, "make", "dist", "PLATFORMS="+native, "VERSION=v"+next, "DIST=dist/next")
	upgrade := "dpkg --install /mnt/next/" + debName(next, runtime.GOARCH)
	install, start, _ := strings.Cut(strings.ReplaceAll(r.documented(t, "docs/install.md", "apt install"), "amd64", runtime.GOARCH), "\n")
	const running = "quire cluster status | grep -o '^Release.*,'"
	m := newMachine(t, r.dist)

	m.run("root", "cd /mnt; "+install)
	m.expect("root", "dpkg --verify quire", "")
	m.expect("root", "stat --format='%U:%G %a' /etc/quire", "root:quire 750")
	m.expect("root", unitState, "dead")
	r.expectVersion(m, tag, native)
	m.runExample(r.example)

	m.run("root", "echo 'rack: edited' >>"+config+"; echo secret >/etc/quire/cluster.secret")
	m.run("root", start)
	m.run("nobody", r.example.produce)
	m.run("root", upgrade)
	r.expectVersion(m, "v"+next, native)
	m.expect("root", "tail -1 "+config, "rack: edited")
	m.expect("nobody", running, "Release     "+tag+",")
	m.expect("nobody", r.example.consume, "hello")
	m.run("root", restartUnit)
	m.expect("nobody", running, "Release     v"+next+",")
	m.expect("nobody", r.example.consume, "hello")

	// Only a stopped node leaves its files alone.
	m.run("root", "systemctl stop quire; install -o quire /dev/null /var/log/quire/audit.log")
	const fingerprint = "find /var/lib/quire /var/log/quire /etc/quire/cluster.secret -type f -printf '%p %s %T@ %u\n' | sort"
	data := m.run("root", fingerprint)
	m.run("root", "apt remove --yes quire; test ! -e /usr/bin/quire; test ! -e "+unit+"; test -e "+config)
	m.run("root", "apt purge --yes quire; test ! -e "+config)
	m.expect("root", "find /etc/systemd -name 'quire*'", "")
	m.expect("root", fingerprint, data)

	m.run("root", upgrade+"; "+restartUnit)
	m.expect("nobody", r.example.consume, "hello")
	m.run("root", "apt remove --yes quire")
	m.expect("root", unitState, "dead")
}
