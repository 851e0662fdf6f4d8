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
const boot = `
mount -t tmpfs tmpfs "$1"
cd "$1"
mkdir changes work root
mount -t overlay overlay -o lowerdir=/,upperdir=changes,workdir=work root
mount -t proc proc root/proc
mount -t tmpfs tmpfs root/run
mount --rbind /dev root/dev
mount --bind -o ro "$2" root/mnt
install -d -o nobody root/run/home
ip link set lo up
exec chroot root sh -c 'echo booted; exec cat'`

// machine is a throw-away copy of the host, with its own files, processes and network.
type machine struct {
	*testing.T
	init *harness.Command
}

// newMachine shows it the directory downloads as /mnt.
func newMachine(t *testing.T, downloads string) machine {
	for _, tool := range []string{"ip", "nsenter", "setpriv", "kcat"} {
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
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNET, Unshareflags: syscall.CLONE_NEWNS}
	m := machine{t, harness.StartProgram(t, cmd)}
	m.init.AwaitLog("booted")
	return m
}

func (m machine) command(user, script string) *exec.Cmd {
	group := user
	if user == "nobody" {
		group = "nogroup"
	}
	cmd := exec.Command("nsenter", "--target", strconv.Itoa(m.init.Pid()), "--mount", "--net", "--pid", "--root", "--wd",
		"setpriv", "--reuid", user, "--regid", group, "--clear-groups", "sh", "-ec", "cd; "+script)
	cmd.Env = []string{"HOME=/run/home", "PATH=/run/home/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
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

func readExample(t *testing.T, checkout string) example {
	readme, err := os.ReadFile(filepath.Join(checkout, "README.md"))
	must(t, err)
	var code strings.Builder
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(readme, -1) {
		code.Write(block[1])
	}
	lines := regexp.MustCompile(`(?m)\bquire (serve\b[^&#\n]*).*\n+(echo hello .*kcat .*)\n(kcat .*)$`).FindStringSubmatch(code.String())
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
