package install

import (
	"path/filepath"
	"runtime"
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

// serveAsUnit does what systemd would for the unit's User, StateDirectory and ExecStart.
func (m machine) serveAsUnit() (stop func()) {
	m.Helper()
	m.run("root", "install -d -o quire -g quire -m 700 /var/lib/quire")
	return m.serve("quire", "cd /var/lib/quire; exec $(sed -n 's/^ExecStart=//p' "+unit+")")
}

func (r release) testDebianLife(t *testing.T) {
	harness.RequireTool(t, "dpkg")
	const next = "0.9.1-rc.1"
	host(t, r.clone, "make", "dist", "PLATFORMS="+native, "VERSION=v"+next, "DIST=dist/next")
	install, upgrade := "dpkg --install /mnt/"+debName(number, runtime.GOARCH), "dpkg --install /mnt/next/"+debName(next, runtime.GOARCH)
	m := newMachine(t, r.dist)
	// No systemd runs here. This stands in for it, and notes what the package asks.
	m.run("root", `mkdir -p bin /run/systemd/system; printf '#!/bin/sh\necho "$*" >>/run/asked\n' >bin/systemctl; chmod +x bin/systemctl`)
	const askedOfQuire = "grep quire /run/asked || true"

	m.run("root", install)
	m.expect("root", "dpkg --verify quire", "")
	m.expect("root", "stat --format='%U:%G %a' /etc/quire", "root:quire 750")
	r.expectVersion(m, tag, native)
	m.runExample(r.example)

	m.run("root", "echo 'rack: edited' >>"+config+"; echo secret >/etc/quire/cluster.secret; /usr/bin/systemctl --root=/ enable quire")
	stop := m.serveAsUnit()
	m.run("nobody", r.example.produce)
	m.run("root", upgrade)
	r.expectVersion(m, "v"+next, native)
	m.expect("root", "tail -1 "+config, "rack: edited")
	m.expect("root", askedOfQuire, "")
	m.expect("nobody", r.example.consume, "hello")
	stop()
	stop = m.serveAsUnit()
	m.expect("nobody", r.example.consume, "hello")
	stop()

	m.run("root", "install -d -o quire /var/log/quire; install -o quire /dev/null /var/log/quire/audit.log")
	const fingerprint = "find /var/lib/quire /var/log/quire /etc/quire/cluster.secret -type f -printf '%p %s %T@ %u\n' | sort"
	data := m.run("root", fingerprint)
	m.run("root", "dpkg --remove quire; test ! -e /usr/bin/quire; test ! -e "+unit+"; test -e "+config)
	m.expect("root", askedOfQuire, "stop quire.service")
	m.run("root", "dpkg --purge quire; test ! -e "+config)
	m.expect("root", "find /etc/systemd -name 'quire*'", "")
	m.expect("root", fingerprint, data)

	m.run("root", upgrade)
	stop = m.serveAsUnit()
	m.expect("nobody", r.example.consume, "hello")
	stop()
}
