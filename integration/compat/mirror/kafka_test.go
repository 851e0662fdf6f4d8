package mirror

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/quiremq/quire/integration/compat/internal/apps"
	"github.com/quiremq/quire/integration/compat/internal/install"
	"github.com/quiremq/quire/integration/compat/internal/target"
	"github.com/quiremq/quire/integration/internal/harness"
)

// startKafka runs one node of Apache Kafka, unless QUIRE_TEST_KAFKA names one.
func startKafka(t *testing.T) target.Cluster {
	if os.Getenv("QUIRE_TEST_KAFKA") != "" {
		return target.Start(t, 1)
	}
	dir, broker, controller := t.TempDir(), harness.ReserveAddr(t), harness.ReserveAddr(t)
	_, port, err := net.SplitHostPort(broker)
	apps.Check(t, err)
	args := []string{"--dir", dir, "--port", port}
	for _, setting := range []string{
		// The script would take a second port that is not reserved.
		fmt.Sprintf("listeners=PLAINTEXT://%s,CONTROLLER://%s", broker, controller), "controller.quorum.voters=1@" + controller,
		"group.initial.rebalance.delay.ms=0", "log.cleaner.backoff.ms=500",
		"offsets.topic.num.partitions=1", "transaction.state.log.num.partitions=1",
	} {
		args = append(args, "--set", setting)
	}
	t.Cleanup(func() { runPeer(t, "stop", "--dir", dir) })
	return target.Cluster{Addrs: strings.Fields(runPeer(t, "start", args...)), Kafka: true}
}

func runPeer(t *testing.T, verb string, args ...string) string {
	t.Helper()
	cmd := install.KafkaTool(t, verb, args...)
	// The script chooses the broker's collector.
	cmd.Env = append(cmd.Env, "KAFKA_OPTS=-XX:TieredStopAtLevel=1", "KAFKA_HEAP_OPTS=-Xmx512m")
	output, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		t.Fatalf("kafka %s: %s", verb, exit.Stderr)
	}
	apps.Check(t, err)
	return string(output)
}
