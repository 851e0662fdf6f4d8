package harness

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Command is one run of the real binary, or of an outside program.
type Command struct {
	tb             testing.TB
	name           string
	cmd            *exec.Cmd
	stdout, stderr output
	exited         chan struct{}
}

// Launch runs quire with exactly these arguments, in an empty directory, and
// with env in place of the test's own QUIRE_* variables. When the test ends it
// is killed, and the test fails if it reported a panic or a data race.
func Launch(tb testing.TB, env []string, args ...string) *Command {
	tb.Helper()
	return launch(tb, exec.Command(Binary(tb), args...), env, args)
}

// LaunchWithInput is Launch for a process that reads standard input.
func LaunchWithInput(tb testing.TB, input string, env []string, args ...string) *Command {
	tb.Helper()
	return LaunchReading(tb, strings.NewReader(input), env, args...)
}

// LaunchReading is LaunchWithInput for input that comes by and by.
func LaunchReading(tb testing.TB, input io.Reader, env []string, args ...string) *Command {
	tb.Helper()
	cmd := exec.Command(Binary(tb), args...)
	cmd.Stdin = input
	return launch(tb, cmd, env, args)
}

// LaunchWithFileLimit is Launch for a process that may have only so many files open.
func LaunchWithFileLimit(tb testing.TB, files int, env []string, args ...string) *Command {
	tb.Helper()
	script := fmt.Sprintf(`ulimit -n %d && exec "$0" "$@"`, files)
	return launch(tb, exec.Command("sh", slices.Concat([]string{"-c", script, Binary(tb)}, args)...), env, args)
}

func launch(tb testing.TB, cmd *exec.Cmd, env, args []string) *Command {
	tb.Helper()
	cmd.Dir = tb.TempDir()
	cmd.Env = slices.Concat(Environ(cmd.Dir), env)
	c := newCommand(tb, "quire", cmd)
	if err := whileLocked(Binary(tb), cmd.Start); err != nil {
		tb.Fatal(err)
	}
	c.watch(args, func() {
		if stderr := c.Stderr(); strings.Contains(stderr, "DATA RACE") || strings.Contains(stderr, "\ngoroutine ") {
			tb.Error("quire panicked or has a data race")
		}
	})
	return c
}

// Environ returns the test's own variables for a run of quire, less those that it would obey. Its profiles are in dir,
// and never the developer's.
func Environ(dir string) []string {
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "QUIRE_") })
	return slices.Concat(inherited, awsEnv, []string{"GORACE=atexit_sleep_ms=0", "QUIRE_PROFILES_FILE=" + filepath.Join(dir, "profiles.yaml")})
}

// StartProgram starts an outside program, and collects its output. When the
// test ends it is killed, and a failed test shows what it wrote.
func StartProgram(tb testing.TB, cmd *exec.Cmd) *Command {
	tb.Helper()
	c := newCommand(tb, filepath.Base(cmd.Path), cmd)
	if err := cmd.Start(); err != nil {
		tb.Fatal(err)
	}
	c.watch(cmd.Args[1:], func() {})
	return c
}

func newCommand(tb testing.TB, name string, cmd *exec.Cmd) *Command {
	c := &Command{tb: tb, name: name, cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &c.stdout, &c.stderr
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = childAttributes()
	}
	// A child of the program may outlive it, and hold its output open.
	cmd.WaitDelay = Patience / 3
	return c
}

// watch reaps the process, and has the end of the test kill it and call inspect.
func (c *Command) watch(args []string, inspect func()) {
	go func() {
		_ = c.cmd.Wait() // Wait reports the exit code.
		close(c.exited)
	}()
	c.tb.Cleanup(func() {
		c.Kill()
		inspect()
		if c.tb.Failed() {
			c.tb.Logf("%s %s\n%s%s", c.name, strings.Join(args, " "), c.Stdout(), c.Stderr())
		}
	})
}

// Pid returns the process id.
func (c *Command) Pid() int { return c.cmd.Process.Pid }

// Stdout returns what has been written to standard output so far: the log.
func (c *Command) Stdout() string { return c.stdout.String() }

// TakeStdout is Stdout, and forgets what it returns.
func (c *Command) TakeStdout() string { return c.stdout.take() }

// AwaitLog returns the log once it has all the texts. A line may get there after the reply that it is about.
func (c *Command) AwaitLog(texts ...string) (log string) {
	c.tb.Helper()
	Eventually(c.tb, "the log to have "+strings.Join(texts, " and "), func() bool {
		log = c.Stdout()
		return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(log, text) })
	})
	return log
}

// Stderr returns what has been written to standard error so far.
func (c *Command) Stderr() string { return c.stderr.String() }

// Exited reports whether the process has ended.
func (c *Command) Exited() bool {
	select {
	case <-c.exited:
		return true
	default:
		return false
	}
}

// Signal sends a signal, unless the process has ended.
func (c *Command) Signal(signal os.Signal) {
	c.tb.Helper()
	if err := c.cmd.Process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		c.tb.Errorf("sending %s: %v", signal, err)
	}
}

// Wait returns the exit code, which is -1 after death by a signal.
func (c *Command) Wait() int {
	c.tb.Helper()
	return c.WaitWithin(Patience)
}

// WaitWithin is Wait with another patience.
func (c *Command) WaitWithin(patience time.Duration) int {
	c.tb.Helper()
	select {
	case <-c.exited:
	case <-time.After(patience):
		c.tb.Fatalf("%s is still running after %s", c.name, patience)
	}
	return c.cmd.ProcessState.ExitCode()
}

// Kill sends SIGKILL, and waits for the end.
func (c *Command) Kill() {
	c.tb.Helper()
	c.Signal(os.Kill)
	c.Wait()
}

// output is a buffer that can be read while the process writes to it.
type output struct {
	mu      sync.Mutex
	written bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.written.Write(p)
}

func (o *output) take() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	taken := o.written.String()
	o.written = bytes.Buffer{}
	return taken
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.written.String()
}
