package harness

import (
	"encoding/json"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// readyLine captures the fields of the "ready" log line, as text or as JSON.
var readyLine = regexp.MustCompile(`(?m)(?:  ready  \{|"message":"ready",)(.*)\n`)

// Ready is what a node logs once it serves.
type Ready struct {
	// Kafka holds the bound addresses, as NAME://HOST:PORT.
	Kafka   []string `json:"kafka"`
	HTTP    string   `json:"http"`
	Node    int32    `json:"node"`
	Cluster string   `json:"cluster"`
}

// Addr returns the first Kafka listener's address.
func (r Ready) Addr() string {
	if len(r.Kafka) == 0 {
		return ""
	}
	_, addr, _ := strings.Cut(r.Kafka[0], "://")
	return addr
}

// AwaitReady waits for the node to log that it serves.
func (c *Command) AwaitReady() Ready {
	c.tb.Helper()
	var match []string
	Eventually(c.tb, "quire to be ready", func() bool {
		exited := c.Exited()
		match = readyLine.FindStringSubmatch(c.Stdout())
		return exited || match != nil
	})
	if match == nil {
		c.tb.Fatalf("quire exited with code %d before it was ready: %s", c.Wait(), c.Stderr())
	}
	var ready Ready
	if err := json.Unmarshal([]byte("{"+match[1]), &ready); err != nil {
		c.tb.Fatalf("reading %q: %v", match[0], err)
	}
	return ready
}

// Process is a node in a process of its own. The embedded Command is its latest run.
type Process struct {
	*Command
	tb                   testing.TB
	args                 []string
	binary, dataDir      string
	kafka, http, cluster string
	ready                Ready
}

// StartProcess runs "quire serve" with args, and waits until it is ready.
// Unless args say otherwise, it has a new data directory and free ports.
func StartProcess(tb testing.TB, args ...string) *Process {
	tb.Helper()
	p := NewProcess(tb, args...)
	p.Restart()
	return p
}

// NewProcess is StartProcess up to, but without, running the node.
func NewProcess(tb testing.TB, args ...string) *Process {
	tb.Helper()
	p := &Process{tb: tb, binary: Binary(tb), args: slices.Concat([]string{"serve"}, args), dataDir: tb.TempDir()}
	p.ChangeAddresses()
	return p
}

// ChangeAddresses gives the node's next run new ports.
func (p *Process) ChangeAddresses() {
	p.kafka, p.http, p.cluster = ReserveAddr(p.tb), ReserveAddr(p.tb), ReserveAddr(p.tb)
}

// AddArgs adds to the flags of the node's next run.
func (p *Process) AddArgs(args ...string) { p.args = append(p.args, args...) }

// UseBinary has the node's next run be another build of quire.
func (p *Process) UseBinary(path string) { p.binary = path }

// Launch runs a node that is not running, and does not wait for it.
func (p *Process) Launch() {
	p.tb.Helper()
	p.Command = launch(p.tb, exec.Command(p.binary, p.args...), p.variables(), p.args)
}

// LaunchVerb runs another verb that takes the node's options.
func (p *Process) LaunchVerb(input string, verb ...string) *Command {
	p.tb.Helper()
	return LaunchWithInput(p.tb, input, p.variables(), slices.Concat(verb, p.args[1:])...)
}

// variables are our own choices, which any flag in args beats.
func (p *Process) variables() []string {
	return []string{"QUIRE_DATA_DIR=" + p.dataDir, "QUIRE_KAFKA_LISTEN=" + p.kafka, "QUIRE_HTTP_LISTEN=" + p.http, "QUIRE_CLUSTER_LISTEN=" + p.cluster}
}

// Await waits until the latest run is ready.
func (p *Process) Await() {
	p.tb.Helper()
	p.ready = p.AwaitReady()
}

// ID returns the node id of a node that has been ready.
func (p *Process) ID() int32 { return p.ready.Node }

// Addr returns the first Kafka listener's address, or "" without the broker role.
func (p *Process) Addr() string { return p.ready.Addr() }

// HTTPAddr returns the address of the HTTP port.
func (p *Process) HTTPAddr() string { return p.ready.HTTP }

// ClusterAddr returns the address that the harness chose for the cluster port.
func (p *Process) ClusterAddr() string { return p.cluster }

// DataDir returns the data directory that the harness made.
func (p *Process) DataDir() string { return p.dataDir }

// Wipe kills the node, and empties its data directory.
func (p *Process) Wipe() {
	p.tb.Helper()
	p.Kill()
	if err := os.RemoveAll(p.dataDir); err != nil {
		p.tb.Fatal(err)
	}
}

// Terminate sends SIGTERM, and fails the test unless the node exits with code 0.
func (p *Process) Terminate() {
	p.tb.Helper()
	p.Signal(syscall.SIGTERM)
	if code := p.Wait(); code != 0 {
		p.tb.Fatalf("quire exited with code %d after SIGTERM: %s", code, p.Stderr())
	}
}

// Restart starts the node again on the same directory and ports, after
// Terminate if it is still running, and waits until it is ready.
func (p *Process) Restart() {
	p.tb.Helper()
	if p.Command != nil && !p.Exited() {
		p.Terminate()
	}
	p.Launch()
	p.Await()
}
