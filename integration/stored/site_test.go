package stored_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/quiremq/quire/integration/internal/harness"
)

// timeless are the settings under which nothing expires, however old the data is. Where a limit cannot be
// made long enough, the check for it is put off beyond the test's end.
var timeless = []string{
	"log.retention.ms=-1", "offsets.retention.minutes=2147483647", "offsets.retention.check.interval.ms=2147483647",
	"producer.id.expiration.ms=2147483647", // Its first check comes ten minutes after a start.
	"transactional.id.expiration.ms=2147483647", "transaction.remove.expired.transaction.cleanup.interval.ms=2147483647",
	"transaction.abort.timed.out.transaction.cleanup.interval.ms=2147483647",
	"group.consumer.max.session.timeout.ms=1800000", "group.consumer.session.timeout.ms=1800000",
	"group.share.max.session.timeout.ms=1800000", "group.share.session.timeout.ms=1800000",
	// A move would end a share session, and might count a delivery that nobody saw.
	"quire.rebalance.delay.ms=2147483647",
}

// site is a cluster's files under one directory, and the nodes that run on them.
type site struct {
	t *testing.T
	*facts
	root  string
	nodes []*harness.Process
	// next is the node that gets the next Kafka request.
	next  int
	conns map[connKey]*harness.Conn
	// grown is set once the logs may end later than the facts say.
	grown bool
}

func (s *site) path(names ...string) string {
	return filepath.Join(append([]string{s.root}, names...)...)
}

func nodeDir(id int) string { return fmt.Sprint("node-", id) }

// newNode has no superuser's flags, so that every login is checked against stored credentials.
func (s *site) newNode(id int, settings ...string) *harness.Process {
	node := harness.NewProcess(s.t, "--node-id", strconv.Itoa(id), "--rack", fmt.Sprint("rack-", id), "--data-dir", s.path(nodeDir(id)),
		"--offload-url", "file://"+s.path(objectsDir), "--auth", "--cluster-secret-file", harness.TempFile(s.t, harness.ClusterSecret))
	named := map[string]bool{}
	for _, setting := range slices.Concat(settings, timeless) {
		if name, _, _ := strings.Cut(setting, "="); !named[name] {
			named[name] = true
			node.AddArgs("--set", setting)
		}
	}
	return node
}

// reopen unpacks a cluster, whose nodes get new ports. It does not start them.
func reopen(t *testing.T, dir string) *site {
	s := &site{t: t, facts: readFacts(t, dir), root: unpack(t, dir)}
	var join []string
	for i := range s.Cluster.Nodes {
		// A stored lock of a share group lasts at most one lock duration more, however young the set is.
		node := s.newNode(i+1, "group.share.min.record.lock.duration.ms=1000", "group.share.record.lock.duration.ms=1000",
			"group.share.delivery.count.limit=10", "quire.node.timeout.ms=600000")
		s.nodes, join = append(s.nodes, node), append(join, node.ClusterAddr())
	}
	if len(s.nodes) > 1 {
		for _, node := range s.nodes {
			node.AddArgs("--join", strings.Join(join, ","))
		}
	}
	return s
}

func (s *site) start() {
	s.conns = map[connKey]*harness.Conn{}
	for _, node := range s.nodes {
		node.Launch()
	}
	for _, node := range s.nodes {
		node.Await()
	}
}

func (s *site) stop() {
	for _, node := range s.nodes {
		if s.Cluster.Killed {
			node.Signal(syscall.SIGKILL)
		}
	}
	for _, node := range s.nodes {
		if s.Cluster.Killed {
			node.Wait()
		} else {
			node.Terminate()
		}
	}
}

// restore puts a backup, or a replica's directory, in the place of a lone node's metadata.
func (s *site) restore(from string) {
	s.output(s.nodes[0].LaunchVerb("", "metadata", "restore", "--yes", "--from", from))
}

// output waits for a command to succeed.
func (s *site) output(command *harness.Command) string {
	s.t.Helper()
	if code := command.WaitWithin(harness.ProgramPatience); code != 0 {
		s.t.Fatalf("exit code %d: %s", code, command.Stderr())
	}
	return command.Stdout()
}

func (s *site) patiently() context.Context {
	ctx, cancel := context.WithTimeout(s.t.Context(), 2*harness.Patience)
	s.t.Cleanup(cancel)
	return ctx
}

// await repeats a try until it returns no error, and otherwise fails with the last one.
func (s *site) await(what string, try func() error) {
	s.t.Helper()
	var last error
	defer func() {
		if last != nil {
			s.t.Error(last)
		}
	}()
	harness.Eventually(s.t, what, func() bool {
		last = try()
		return last == nil
	})
}

// occupy takes an address that stored nodes remember, and hangs up on all callers, so that the nodes reach nothing
// but this test there. It waits for another run of the test that has it.
func occupy(t *testing.T, address string) {
	var socket net.Listener
	var err error
	harness.EventuallyWithin(t, harness.ProgramPatience, address+" to be free", func() bool {
		socket, err = new(net.ListenConfig).Listen(t.Context(), "tcp", address)
		return !errors.Is(err, syscall.EADDRINUSE)
	})
	if errors.Is(err, syscall.EADDRNOTAVAIL) {
		return // As on macOS, where a loopback address other than 127.0.0.1 leads nowhere.
	}
	must(t, err)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for caller, err := socket.Accept(); err == nil; caller, err = socket.Accept() {
			caller.Close()
		}
	}()
	t.Cleanup(func() {
		socket.Close()
		<-done
	})
}
