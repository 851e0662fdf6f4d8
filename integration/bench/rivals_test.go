package bench_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/internal/harness"
)

const (
	peerScript = "../peers/kafka"
	// slowPatience allows for three JVMs on two cores.
	slowPatience = 5 * time.Minute
)

// rival is a cluster of three nodes, with the ids 1 to 3, of either broker.
type rival interface {
	addrs() []string
	kill(id int32)
	// restart starts a killed node, and does what it takes for it to lead partitions again.
	restart(id int32, topic string)
	stop()
}

func newClient(b *testing.B, r rival, opts ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(r.addrs()...))...)
	must(b, err)
	b.Cleanup(client.Close)
	return client
}

func await(b *testing.B, what string, every time.Duration, holds func() bool) {
	b.Helper()
	for deadline := time.Now().Add(slowPatience); !holds(); time.Sleep(every) {
		if time.Now().After(deadline) {
			b.Fatalf("gave up waiting until %s", what)
		}
	}
}

// describe returns a topic's partitions as a new client sees them, or nil.
func describe(b *testing.B, r rival, topic string) kadm.PartitionDetails {
	client := newClient(b, r)
	defer client.Close()
	ctx, cancel := context.WithTimeout(b.Context(), 5*time.Second)
	defer cancel()
	topics, _ := kadm.NewClient(client).ListTopics(ctx, topic) // The caller asks again.
	return topics[topic].Partitions
}

func fullyReplicated(partitions kadm.PartitionDetails) bool {
	return len(partitions) > 0 && !slices.ContainsFunc(partitions.Sorted(), func(p kadm.PartitionDetail) bool {
		return p.Leader < 0 || len(p.ISR) < len(p.Replicas)
	})
}

type quire struct{ *harness.Cluster }

func startQuire(b *testing.B) quire { return quire{harness.StartCluster(b, harness.ClusterOptions{})} }

func (q quire) addrs() []string            { return q.Addrs() }
func (q quire) kill(id int32)              { q.Node(id).Kill() }
func (q quire) restart(id int32, _ string) { q.Node(id).Restart() }

func (q quire) stop() {
	for _, node := range q.Nodes {
		node.Wipe()
	}
}

// logged counts the lines with a message in all nodes' logs.
func (q quire) logged(message string) (lines int) {
	for _, node := range q.Nodes {
		lines += strings.Count(node.Stdout(), "  "+message+"  ")
	}
	return lines
}

type kafka struct {
	b         *testing.B
	nodes     int
	dir, port string
	settings  []string
	bootstrap []string
}

func newKafka(b *testing.B, nodes int, settings ...string) *kafka {
	harness.RequireTool(b, "java")
	k := &kafka{b: b, nodes: nodes, dir: b.TempDir(), port: freePortRange(b, 6), settings: settings}
	if nodes > 1 {
		k.settings = append(k.settings, "min.insync.replicas=2")
	}
	b.Cleanup(k.stop)
	return k
}

func startKafka(b *testing.B) *kafka { return startKafkaNodes(b, 3) }

func startKafkaNodes(b *testing.B, nodes int, settings ...string) *kafka {
	k := newKafka(b, nodes, settings...)
	k.start()
	return k
}

// freePortRange returns the first of n free loopback ports, below those that the harness hands out.
func freePortRange(b *testing.B, n int) string {
	free := 0
	for port := 19100; port < 20000; port++ {
		socket, err := new(net.ListenConfig).Listen(b.Context(), "tcp", fmt.Sprintf("127.0.0.1:%d", port))
		if err != nil {
			free = 0
			continue
		}
		socket.Close()
		if free++; free == n {
			return strconv.Itoa(port - n + 1)
		}
	}
	b.Fatal("found no free ports")
	return ""
}

func (k *kafka) start(only ...string) {
	args := append([]string{"start", "--nodes", strconv.Itoa(k.nodes), "--dir", k.dir, "--port", k.port}, only...)
	for _, setting := range k.settings {
		args = append(args, "--set", setting)
	}
	command := exec.CommandContext(k.b.Context(), peerScript, args...)
	command.Stderr = os.Stderr
	out, err := command.Output()
	must(k.b, err)
	if len(only) == 0 {
		k.bootstrap = strings.Split(strings.TrimSpace(string(out)), ",")
	}
}

func (k *kafka) addrs() []string { return k.bootstrap }

func (k *kafka) pidFile(id int32) string { return filepath.Join(k.dir, fmt.Sprint(id), "pid") }

// pid returns 0 if the node is not running.
func (k *kafka) pid(id int32) int {
	text, err := os.ReadFile(k.pidFile(id))
	if os.IsNotExist(err) {
		return 0
	}
	pid, parseErr := strconv.Atoi(strings.TrimSpace(string(text)))
	must(k.b, err, parseErr)
	return pid
}

func (k *kafka) kill(id int32) {
	if pid := k.pid(id); pid != 0 {
		must(k.b, syscall.Kill(pid, syscall.SIGKILL), os.Remove(k.pidFile(id)))
		await(k.b, "Kafka has died", 10*time.Millisecond, func() bool { return syscall.Kill(pid, 0) != nil })
	}
}

func (k *kafka) restart(id int32, topic string) {
	k.start("--only", fmt.Sprint(id))
	await(k.b, "Kafka has caught up", time.Second, func() bool { return fullyReplicated(describe(k.b, k, topic)) })
	// By itself Kafka would wait five minutes.
	_, err := kadm.NewClient(newClient(k.b, k)).ElectLeaders(k.b.Context(), kadm.ElectPreferredReplica, nil)
	must(k.b, err)
}

func (k *kafka) stop() {
	for id := range int32(3) {
		k.kill(id + 1)
	}
}
