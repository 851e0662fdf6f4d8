package lifecycle_test

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/quiremq/quire/integration/internal/harness"
)

func TestFlagBeatsVariableBeatsFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "quire.yaml")
	content := "\ufeffrack: file\r\nnode-id: 3\r\nmemory: 256MiB\r\nset:\r\n  num.partitions: 3\r\n"
	check(t, os.WriteFile(file, []byte(content), 0o600))
	env := append([]string{"QUIRE_RACK=variable", "QUIRE_NODE_ID=2"}, freePorts...)
	ready := harness.Launch(t, env, "serve", "--config", file, "--rack", "flag").AwaitReady()

	reply := metadata(t, ready.Addr())
	equal(t, "rack", *reply.Brokers[0].Rack, "flag")
	equal(t, "node id", reply.Brokers[0].NodeID, 2)
	equal(t, "partitions", len(reply.Topics[0].Partitions), 3)
}

func TestEachListenerAdvertisesItsOwnAddress(t *testing.T) {
	ready := serve(t, "--kafka-listen", "INSIDE://127.0.0.1:0", "--kafka-listen", "OUTSIDE://127.0.0.1:0",
		"--kafka-advertise", "OUTSIDE://quire.invalid:19092").AwaitReady()
	for i, want := range []string{ready.Addr(), "quire.invalid:19092"} {
		_, addr, _ := strings.Cut(ready.Kafka[i], "://")
		broker := metadata(t, addr).Brokers[0]
		equal(t, "advertised on "+ready.Kafka[i], net.JoinHostPort(broker.Host, fmt.Sprint(broker.Port)), want)
	}
}

func localhost(p *harness.Process) string {
	return strings.Replace(p.Addr(), "127.0.0.1", "localhost", 1)
}

func TestLocalhostWorksForFranzGo(t *testing.T) {
	p := harness.StartProcess(t)
	produce(t, localhost(p), "hello")
	expectValues(t, localhost(p), "hello")
}

func TestLocalhostWorksForKcat(t *testing.T) {
	kcat, p := harness.Kcat(t), harness.StartProcess(t)
	run := func(input string, args ...string) string {
		cmd := exec.CommandContext(patient(t), kcat, append(args, "-b", localhost(p), "-t", topic)...)
		cmd.Stdin = strings.NewReader(input)
		output, err := cmd.CombinedOutput()
		check(t, err)
		return string(output)
	}
	equal(t, "the producer's output", run("hello\n", "-P"), "")
	equal(t, "the consumer's output", run("", "-C", "-q", "-c", "1"), "hello\n")
}

func TestLocalhostIsServedOverIPv6Too(t *testing.T) {
	probe, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		t.Skipf("this machine has no IPv6 loopback: %v", err)
	}
	probe.Close()
	p := harness.StartProcess(t)
	equal(t, "brokers", len(metadata(t, strings.Replace(p.Addr(), "127.0.0.1", "[::1]", 1)).Brokers), 1)
}

func TestLogIsShortAndReadableByDefault(t *testing.T) {
	p := harness.StartProcess(t)
	p.Terminate()
	const stamp = `\d{4}-\d\d-\d\dT[\d:.]+\S+  INFO  `
	if !regexp.MustCompile(`^` + stamp + `ready  \{.*\}\n` + stamp + `stopping\n` + stamp + `stopped\n$`).MatchString(p.Stdout()) {
		t.Errorf("want only the lines ready, stopping and stopped, got:\n%s", p.Stdout())
	}
	equal(t, "stderr", p.Stderr(), "")
}

func TestJSONLogAtDebugLevelIncludesRafts(t *testing.T) {
	p := harness.StartProcess(t, "--log-format", "json", "--log-level", "debug")
	p.Terminate()
	fromRaft := 0
	for line := range strings.Lines(p.Stdout()) {
		var entry struct{ Time, Level, Part, Message string }
		if err := json.Unmarshal([]byte(line), &entry); err != nil || entry.Time == "" || entry.Level == "" || entry.Message == "" {
			t.Errorf("%q is not a log entry: %v", line, err)
		}
		if entry.Part == "meta.raft" {
			fromRaft++
		}
	}
	equal(t, "Raft has logged", fromRaft > 0, true)
	equal(t, "stderr", p.Stderr(), "")
}

func TestManualListsEveryFlag(t *testing.T) {
	manual, err := os.ReadFile("../../docs/running.md")
	check(t, err)
	help := serve(t, "--help")
	equal(t, "exit code", help.Wait(), 0)
	flags := regexp.MustCompile(`(?m)^ {6}(--[a-z-]+)`).FindAllStringSubmatch(help.Stdout(), -1)
	if len(flags) == 0 {
		t.Fatal("the help lists no flag")
	}
	for _, flag := range flags {
		equal(t, flag[1]+" is in the manual's table", strings.Contains(string(manual), "| `"+flag[1]), true)
	}
}
