package harness

import (
	"encoding/json"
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
	args    []string
	dataDir string
	ready   Ready
}

// StartProcess runs "quire serve" with args, and waits until it is ready.
// Unless args say otherwise, it has a new data directory and free ports.
func StartProcess(tb testing.TB, args ...string) *Process {
	tb.Helper()
	p := &Process{args: slices.Concat([]string{"serve"}, args), dataDir: tb.TempDir()}
	p.start(tb, []string{"127.0.0.1:0"}, "127.0.0.1:0")
	return p
}

// start passes its own choices as variables, which any flag in args beats.
func (p *Process) start(tb testing.TB, kafka []string, http string) {
	tb.Helper()
	env := []string{"QUIRE_DATA_DIR=" + p.dataDir, "QUIRE_KAFKA_LISTEN=" + strings.Join(kafka, ","), "QUIRE_HTTP_LISTEN=" + http}
	p.Command = Launch(tb, env, p.args...)
	p.ready = p.AwaitReady()
}

// Addr returns the first Kafka listener's address.
func (p *Process) Addr() string { return p.ready.Addr() }

// HTTPAddr returns the address of the health routes.
func (p *Process) HTTPAddr() string { return p.ready.HTTP }

// DataDir returns the data directory that StartProcess made.
func (p *Process) DataDir() string { return p.dataDir }

// Terminate sends SIGTERM, and fails the test unless the node exits with code 0.
func (p *Process) Terminate() {
	p.tb.Helper()
	p.Signal(syscall.SIGTERM)
	if code := p.Wait(); code != 0 {
		p.tb.Fatalf("quire exited with code %d after SIGTERM: %s", code, p.Stderr())
	}
}

// Restart starts the node again on the same directory and ports, after
// Terminate if it is still running.
func (p *Process) Restart() {
	p.tb.Helper()
	if !p.Exited() {
		p.Terminate()
	}
	p.start(p.tb, p.ready.Kafka, p.ready.HTTP)
}
