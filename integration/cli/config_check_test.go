package cli

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/quiremq/quire/integration/internal/harness"
)

// The running node holds these ports, and the lock on the directory.
func testConfigCheckBesideTheNode(s shell, node *harness.Process) {
	s.run("config check --data-dir "+node.DataDir()+" --kafka-listen "+node.Addr()+" --http-listen "+node.HTTPAddr()+" --cluster-listen "+node.ClusterAddr(),
		0, "The configuration is valid", "!Warning")
}

func TestConfigCheckShowsWhereEachOptionComesFrom(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	data, audit, advertise := filepath.Join(dir, "data"), filepath.Join(dir, "audit"), filepath.Join(dir, "advertise")
	file := harness.TempFile(t, "\uFEFFrack: file\r\nmemory: 1GiB\r\nmax-disk-bytes: 100GB\r\nnode-id: \"0\"\r\nkafka-listen: in://0.0.0.0:9092\r\n"+
		"set:\r\n  num.partitions: 3\r\n  log.retention.ms: 72h\r\n  num.io.threads: 2\r\n")
	newShell(t).with("QUIRE_CONFIG="+file, "QUIRE_RACK=variable", "QUIRE_MEMORY=1.5GiB", "QUIRE_SET=num.partitions=4").run(
		"config check --rack flag --data-dir "+data+" --audit-log "+audit+" --kafka-advertise-file "+advertise, 0,
		"rack flag flag", "memory 1536MiB QUIRE_MEMORY", "max-disk-bytes 100GB "+file+":3", "node-id 0 "+file+":4", "kafka-listen IN://0.0.0.0:9092 "+file+":5",
		"log-level info default", "set num.partitions 4 QUIRE_SET", "set log.retention.ms 3d "+file+":8",
		"Warning: num.io.threads has no effect", "Warning: --kafka-advertise-file", "Warning: --kafka-listen 0.0.0.0:9092: anyone")
	for _, path := range []string{data, audit} {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s was made: %v", path, err)
		}
	}
}

func TestConfigCheckFindsWhatWouldStopAStart(t *testing.T) {
	t.Parallel()
	s, absent, garbage := newShell(t), filepath.Join(t.TempDir(), "absent"), harness.TempFile(t, "garbage")
	// A key that only this verb knows would stop serve.
	s.run("config check --config "+harness.TempFile(t, "rack: a\njson: true\n"), 2, `:2: unknown key "json"`)
	s.run("config check --superuser admin --superuser-password-file "+absent+" --cluster-secret-file "+absent+" --offload-url s3://key:hunter2@bucket", 2,
		"--superuser-password-file: open", "--cluster-secret-file: cannot read", "credentials do not belong", "!hunter2")

	report := decode[struct {
		Valid    bool
		Problems []string
	}](s, s.run("config check --json --tls-cert-file "+garbage+" --tls-key-file "+garbage+" --cluster-listen 0.0.0.0:9092 --cluster-advertise node:9092"+
		" --audit-log "+absent+"/log --offload-url file://"+absent, 2,
		"cannot use the --tls files", "would be open to anyone", "would take the same port", "--audit-log: cannot write", "does not exist: create it").Stdout())
	if report.Valid || len(report.Problems) != 5 {
		t.Errorf("got %+v", report)
	}
}

func TestConfigCheckShowsNoSecretOfAURL(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	const check = "config check --auth --oauth-audience quire --oauth-issuer https://issuer.invalid --oauth-keys "
	s.run(check+"https://issuer.invalid/keys?key=hunter2", 0, "https://issuer.invalid/keys?key=hidden", "!hunter2")
	s.run(check+"https://issuer.invalid/keys?hunter2#hunter2 --json", 0, "https://issuer.invalid/keys?", "!hunter2")
	s.run(check+"http://issuer.invalid/keys?key=hunter2 --json", 2, "use https", "!hunter2")
}
