package install

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/quiremq/quire/integration/internal/harness"
)

// boot lays a file system in memory over the host's, so that nothing which is installed or started reaches the host.
// Its systemd stops short of the host's services.
const boot = `
mount -t proc proc /proc
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs "$1"
cd "$1"
mkdir changes work root
mount -t overlay overlay -o lowerdir=/,upperdir=changes,workdir=work root
systemd-nspawn --quiet --directory root --private-network --register=no --keep-unit --link-journal=no --console=passive \
	--bind-ro "$2:/mnt" --tmpfs /run/home:uid=65534,mode=755 --boot -- systemd.unit=basic.target &
until test -S "/proc/$(pgrep -xo systemd)/root/run/systemd/private"; do kill -0 $!; sleep 0.05; done
echo booted
exec cat`

// enter goes on from the namespaces of boot to those of its systemd.
const enter = `exec nsenter --all --target "$(pgrep -xo systemd)" "$@"`

// machine is a throw-away copy of the host, with its own files, processes, network and systemd.
type machine struct {
	*testing.T
	init *harness.Command
}

// newMachine shows it the directory downloads as /mnt.
func newMachine(t *testing.T, downloads string) machine {
	for _, tool := range []string{"systemd-nspawn", "nsenter", "pgrep", "setpriv", "sudo", "kcat"} {
		harness.RequireTool(t, tool)
	}
	if os.Getuid() != 0 {
		t.Fatal("making namespaces and mounts needs root")
	}
	// Its first process ends with its input, so that no machine outlives the test.
	input, held, err := os.Pipe()
	must(t, err)
	t.Cleanup(func() { input.Close(); held.Close() })
	cmd := exec.Command("sh", "-ec", boot, "boot", t.TempDir(), downloads)
	cmd.Stdin = input
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS}
	m := machine{t, harness.StartProgram(t, cmd)}
	m.init.AwaitLog("booted")
	m.expect("root", "systemctl start basic.target; systemctl is-active basic.target", "active")
	return m
}

func (m machine) command(user, script string) *exec.Cmd {
	group := user
	if user == "nobody" {
		group = "nogroup"
	}
	cmd := exec.Command("nsenter", "--target", strconv.Itoa(m.init.Pid()), "--mount", "--pid", "sh", "-c", enter, "enter",
		"setpriv", "--reuid", user, "--regid", group, "--clear-groups", "sh", "-ec", "cd; "+script)
	cmd.Env = []string{"HOME=/run/home", "PATH=/run/home/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "EDITOR=true"}
	return cmd
}

// run returns the output of a script, which must succeed.
func (m machine) run(user, script string) string {
	m.Helper()
	c := harness.StartProgram(m, m.command(user, script))
	if code := c.WaitWithin(4 * harness.Patience); code != 0 {
		m.Fatalf("%s: exit code %d", script, code)
	}
	return strings.TrimSpace(c.Stdout())
}

func (m machine) expect(user, script, want string) {
	m.Helper()
	if got := m.run(user, script); got != want {
		m.Errorf("%s: got %q, want %q", script, got, want)
	}
}

// await waits until a script prints what is wanted.
func (m machine) await(script, want string) {
	m.Helper()
	harness.Eventually(m, script+" to print "+want, func() bool { return m.run("root", script) == want })
}

// serve starts a node, and returns what stops it as an operator would.
func (m machine) serve(user, line string) (stop func()) {
	m.Helper()
	m.run("root", "install -o "+user+" /dev/null /run/node.pid")
	node := harness.StartProgram(m, m.command(user, "echo $$ >/run/node.pid; "+line))
	node.AwaitReady()
	return func() {
		m.Helper()
		m.run(user, "kill $(cat /run/node.pid)")
		if code := node.Wait(); code != 0 {
			m.Errorf("the node stopped with exit code %d", code)
		}
	}
}

// example is the first of the README.
type example struct{ serve, produce, consume string }

// documented returns the first block of code in a page of the clone that mentions a phrase.
func (r release) documented(t *testing.T, page, phrase string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(r.clone, page))
	must(t, err)
	for _, block := range regexp.MustCompile("(?s)```\\w+\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		if strings.Contains(block[1], phrase) {
			return block[1]
		}
	}
	t.Fatalf("%s has no code with %q", page, phrase)
	return ""
}

func (r release) readExample(t *testing.T) example {
	code := r.documented(t, "README.md", "quire serve") + r.documented(t, "README.md", "kcat")
	lines := regexp.MustCompile(`(?m)\bquire (serve\b[^&#\n]*).*\n+(echo hello .*kcat .*)\n(kcat .*)$`).FindStringSubmatch(code)
	if lines == nil {
		t.Fatal("the README has no quire serve that is followed by two lines of kcat")
	}
	return example{"exec quire " + lines[1], lines[2], lines[3]}
}

// runExample uses the quire that is on the PATH, as a user without privileges.
func (m machine) runExample(e example) {
	m.Helper()
	stop := m.serve("nobody", e.serve)
	m.run("nobody", e.produce)
	m.expect("nobody", e.consume, "hello")
	stop()
	m.run("nobody", "test -d quire-data")
}
