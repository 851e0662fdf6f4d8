package install

import (
	"strings"
	"testing"
)

const (
	unitState   = "systemctl show --value --property SubState quire"
	restartUnit = "systemctl restart quire; until quire health; do sleep 0.1; done"
)

// testUnitByHand does what docs/systemd.md tells its reader to do.
func (r release) testUnitByHand(t *testing.T) {
	const page = "docs/systemd.md"
	build, install, _ := strings.Cut(r.documented(t, page, "useradd"), "\n")
	host(t, r.clone, "sh", "-c", build)
	m := newMachine(t, r.clone)
	m.run("root", "cd /mnt; "+install)
	m.run("nobody", r.example.produce)
	m.await("journalctl --unit quire | grep -c 'created topic' || true", "1")

	m.run("root", "systemctl kill --signal QUIT quire")
	m.await("systemctl show --value --property NRestarts quire", "1")
	m.run("root", "until quire health; do sleep 0.1; done")
	m.expect("nobody", r.example.consume, "hello")

	// Only the drop-in lets the node write to a directory of its own.
	m.run("root", "umount /mnt; install -d -o quire /mnt/quire; echo 'offload-url: file:///mnt/quire' >>"+config+"; systemctl restart quire")
	m.await("journalctl --unit quire | grep -o -m 1 'read-only file system' || true", "read-only file system")
	m.run("root", "mkdir /etc/systemd/system/quire.service.d; cat >/etc/systemd/system/quire.service.d/override.conf <<END\n"+
		r.documented(t, page, "ReadWritePaths")+"END\nsystemctl daemon-reload; "+restartUnit)
	m.run("nobody", "quire topic create cold --set remote.storage.enable=true; echo old | quire topic produce cold; quire topic offload cold --evict")
	m.expect("nobody", "kcat -b localhost -t cold -C -e -q", "old")

	m.run("root", "quire metadata backup /tmp/backup; chown quire /tmp/backup; systemctl stop quire")
	m.run("root", strings.TrimSpace(r.documented(t, page, "metadata restore"))+" --from /tmp/backup --yes; "+restartUnit)
	m.expect("nobody", r.example.consume, "hello")

	m.run("root", `cd /etc/quire; sed -Ei 's/^#(auth|superuser|tls|audit|memory)/\1/' quire.yaml; openssl rand -hex 24 >admin.password
		openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=quire -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem
		chgrp quire *; chmod 640 *; systemctl restart quire`)
	m.await(`kcat -b 127.0.0.1 -t cold -C -e -q -X security.protocol=SASL_SSL -X ssl.ca.location=/etc/quire/cert.pem \
		-X sasl.mechanism=SCRAM-SHA-512 -X sasl.username=admin -X sasl.password=$(cat /etc/quire/admin.password) || true`, "old")
	m.await("grep -o -m 1 admin /var/log/quire/audit.log | sort -u", "admin")

	// One that systemd would start again is in the state auto-restart.
	m.run("root", "echo 'data-dri: /tmp' >>"+config+"; systemctl restart quire")
	m.await(unitState, "failed")
}
