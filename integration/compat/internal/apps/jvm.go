package apps

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/quiremq/quire/integration/compat/internal/install"
	"github.com/quiremq/quire/integration/internal/harness"
)

// Logger is the artifact that makes Kafka's libraries log.
const Logger = "org.apache.logging.log4j:log4j-slf4j-impl:2.25.5"

// JVM is a Java program that runs until it is stopped. The embedded Command is its latest run.
type JVM struct {
	*harness.Command
	tb        testing.TB
	classpath install.Classpath
	args      []string
	stopped   bool
}

// StartJVM runs a class whose one argument is a file with these properties.
func StartJVM(tb testing.TB, classpath install.Classpath, class, properties string) *JVM {
	tb.Helper()
	dir := tb.TempDir()
	file := filepath.Join(dir, "application.properties")
	Check(tb, os.WriteFile(file, []byte(properties), 0o600))
	j := &JVM{tb: tb, classpath: classpath, args: []string{
		"-Xmx384m",
		// A killed JVM leaves its native libraries and counters behind.
		"-Djava.io.tmpdir=" + dir, "-XX:-UsePerfData",
		"-Dlog4j2.configurationFile=" + filepath.Join(harness.Root(tb), "integration", "peers", "log4j2.properties"),
		"-Dpeers.log.level=warn",
		class, file,
	}}
	j.Start()
	return j
}

// Start runs a program that has been stopped again.
func (j *JVM) Start() {
	j.tb.Helper()
	j.Command, j.stopped = harness.StartProgram(j.tb, j.classpath.Java(j.tb, j.args...)), false
}

// Kill sends SIGKILL, and waits for the end.
func (j *JVM) Kill() {
	j.tb.Helper()
	j.stop(syscall.SIGKILL)
}

// Terminate sends SIGTERM, and waits for the end.
func (j *JVM) Terminate() {
	j.tb.Helper()
	j.stop(syscall.SIGTERM)
}

func (j *JVM) stop(signal os.Signal) {
	j.tb.Helper()
	if j.died() {
		j.tb.Fatal("the application exited by itself")
	}
	j.stopped = true
	j.Signal(signal)
	j.WaitWithin(harness.ProgramPatience)
}

func (j *JVM) died() bool { return !j.stopped && j.Exited() }

// Await waits until holds returns true. It gives up as soon as the test has
// failed, or one of the programs has exited by itself.
func Await(tb testing.TB, programs []*JVM, what string, holds func() bool) {
	tb.Helper()
	harness.EventuallyWithin(tb, harness.ProgramPatience, what, func() bool {
		if slices.ContainsFunc(programs, (*JVM).died) {
			tb.Fatalf("the application exited by itself while the test waited for: %s", what)
		}
		if tb.Failed() {
			tb.FailNow()
		}
		return holds()
	})
}
