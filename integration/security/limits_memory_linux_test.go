package security_test

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/internal/buffer"
)

const (
	memoryCap = 256 << 20
	// Each kind of bad client comes in a crowd, which asks for more than the cap.
	crowdSize = 300
)

// cappedNode has a client that behaves, and makes those that do not.
type cappedNode struct {
	*harness.Process
	t *testing.T
	// secured is nil for a node without TLS and logins.
	secured *tls.Config
	// echoed counts the records that the honest client has written and read back.
	echoed atomic.Int64
}

// QUIRE_LIMITS_ROUNDS repeats the crowds, on the same node.
func TestBadClientsLeaveANodeWithinItsMemory(t *testing.T) {
	rounds, _ := strconv.Atoi(os.Getenv("QUIRE_LIMITS_ROUNDS"))
	for name, secure := range map[string]bool{"open": false, "TLS and logins": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := startCappedNode(t, secure)
			for range max(rounds, 1) {
				for _, crowd := range n.crowds() {
					began := time.Now()
					n.endure(crowd.name, crowd.misbehave)
					t.Logf("%s: %v, peak %d MiB", crowd.name, time.Since(began).Round(time.Millisecond), n.peakBytes()>>20)
				}
			}
			// The race detector multiplies a process's memory.
			if peak := n.peakBytes(); peak > memoryCap && !harness.RaceEnabled() {
				t.Errorf("the node took %d MiB", peak>>20)
			}
		})
	}
}

func startCappedNode(t *testing.T, secure bool) *cappedNode {
	n, args := &cappedNode{t: t}, []string{"--memory", strconv.Itoa(memoryCap>>20) + "MiB"}
	if secure {
		authority := harness.NewAuthority(t)
		n.secured, args = authority.Client(), append(append(args, harness.AuthArgs(t)...), authority.ServerArgs()...)
	}
	n.Process = harness.StartProcess(t, args...)
	if !harness.RaceEnabled() {
		// The kernel counts what is mapped, and so all of the arena. Beyond this the node would die.
		const most = buffer.ArenaBytes + 2*memoryCap
		limitsMust(t, unix.Prlimit(n.Pid(), unix.RLIMIT_DATA, &unix.Rlimit{Cur: most, Max: most}, nil))
	}
	client := n.client(kgo.ProducerBatchCompression(kgo.NoCompression()))
	for topic, partitions := range map[string]int32{"honest": 1, "backlog": 1, "wide": 10_000} {
		_, err := kadm.NewClient(client).CreateTopic(t.Context(), partitions, 1, nil, topic)
		limitsMust(t, err)
	}
	for range 40 {
		limitsMust(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: "backlog", Value: make([]byte, 950<<10)}).FirstErr())
	}
	var honest sync.WaitGroup
	client.AddConsumeTopics("honest")
	honest.Go(func() { n.echo(t.Context(), client) })
	t.Cleanup(honest.Wait)
	return n
}

func (n *cappedNode) client(options ...kgo.Opt) *kgo.Client {
	if n.secured != nil {
		options = append(options, kgo.DialTLSConfig(n.secured), harness.Login(harness.Superuser, harness.SuperuserPassword))
	}
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(n.Addr()), kgo.ProducerLinger(0), kgo.MetadataMinAge(50*time.Millisecond))...)
	limitsMust(n.t, err)
	n.t.Cleanup(client.Close)
	return client
}

// echo writes a record and reads it back, some twenty times a second.
func (n *cappedNode) echo(ctx context.Context, client *kgo.Client) {
	for tick := time.Tick(50 * time.Millisecond); ; <-tick {
		key := strconv.FormatInt(n.echoed.Load(), 10)
		err := client.ProduceSync(ctx, &kgo.Record{Topic: "honest", Key: []byte(key), Value: make([]byte, 100<<10)}).FirstErr()
		var read []*kgo.Record
		for err == nil && len(read) == 0 {
			fetches := client.PollFetches(ctx)
			read, err = fetches.Records(), fetches.Err()
		}
		if ctx.Err() != nil {
			return
		}
		if err != nil || len(read) != 1 || string(read[0].Key) != key {
			n.t.Errorf("the honest client wrote record %s, and read %d back: %v", key, len(read), err)
			return
		}
		n.echoed.Add(1)
	}
}

type badCrowd struct {
	name string
	// misbehave returns the connection that it leaves open, if any.
	misbehave func(i int) (net.Conn, error)
}

func (n *cappedNode) crowds() []badCrowd {
	frame := func(req kmsg.Request) []byte { return kmsg.NewRequestFormatter().AppendRequest(nil, req, 1) }
	sending := func(raw []byte) func(int) (net.Conn, error) {
		return func(int) (net.Conn, error) { return n.send(raw) }
	}
	backlog := func(offset int64) *kmsg.FetchRequest {
		return &kmsg.FetchRequest{Version: 12, MaxBytes: 50 << 20, SessionEpoch: -1, Topics: []kmsg.FetchRequestTopic{{Topic: "backlog", Partitions: []kmsg.FetchRequestTopicPartition{
			{FetchOffset: offset, PartitionMaxBytes: 50 << 20, CurrentLeaderEpoch: -1, LastFetchedEpoch: -1},
		}}}}
	}
	parked := backlog(40)
	parked.MinBytes, parked.MaxWaitMillis = 1, 3_600_000
	parked.ForgottenTopics = slices.Repeat([]kmsg.FetchRequestForgottenTopic{{Topic: strings.Repeat("t", 16<<10)}}, 64)
	large := frame(&kmsg.ProduceRequest{Version: 9, Topics: []kmsg.ProduceRequestTopic{{Partitions: []kmsg.ProduceRequestTopicPartition{{Records: make([]byte, 30<<20)}}}}})
	return []badCrowd{
		{"stall before a login", func(i int) (net.Conn, error) {
			socket, err := n.dial()
			if err == nil && i%2 == 0 {
				// To TLS, a record of 16 KiB that begins a hello of 64.
				_, _ = socket.Write(append([]byte{22, 3, 1, 0x40, 0, 1, 0, 0xff, 0xff}, make([]byte, 16_000)...))
			}
			return socket, err
		}},
		{"reconnect in a storm", func(int) (net.Conn, error) { return nil, n.reconnect(frame(&kmsg.ApiVersionsRequest{})) }},
		{"stall in large frames", sending(large[:1<<20])},
		{"park large requests", sending(frame(parked))},
		{"never read their records", func(i int) (net.Conn, error) { return n.sendUntilAnswered(frame(backlog(int64(i % 32)))) }},
		{"never read their metadata", func(int) (net.Conn, error) { return n.sendUntilAnswered(frame(&kmsg.MetadataRequest{Version: 7})) }},
	}
}

// endure demands that the honest client gets on, and a new one gets in, while a crowd is there.
func (n *cappedNode) endure(name string, misbehave func(int) (net.Conn, error)) {
	sockets := make([]net.Conn, crowdSize)
	var crowd errgroup.Group
	for i := range sockets {
		crowd.Go(func() (err error) {
			sockets[i], err = misbehave(i)
			return err
		})
	}
	if err := crowd.Wait(); err != nil {
		n.t.Errorf("clients that %s: %v", name, err)
	}
	before := n.echoed.Load()
	harness.Eventually(n.t, "the honest client gets on beside clients that "+name, func() bool { return n.echoed.Load() >= before+10 })
	newcomer := n.client()
	limitsMust(n.t, newcomer.Ping(n.t.Context()))
	newcomer.Close()
	for _, socket := range sockets {
		if secured, ok := socket.(*tls.Conn); ok {
			socket = secured.NetConn()
		}
		if socket != nil {
			_ = socket.Close()
		}
	}
}

// dial asks for segments as on Ethernet. With loopback's, the kernel would take whole replies off the node's hands.
func (n *cappedNode) dial() (net.Conn, error) {
	dialer := net.Dialer{Timeout: harness.Patience, Control: func(_, _ string, raw syscall.RawConn) (err error) {
		_ = raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_MAXSEG, 1400) })
		return err
	}}
	socket, err := dialer.Dial("tcp", n.Addr())
	if err != nil {
		return nil, err
	}
	return socket, socket.SetDeadline(time.Now().Add(harness.Patience))
}

func (n *cappedNode) logIn() (net.Conn, error) {
	socket, err := n.dial()
	if err != nil || n.secured == nil {
		return socket, err
	}
	socket = tls.Client(socket, n.secured)
	for _, req := range plainLoginRequests(harness.Superuser, harness.SuperuserPassword) {
		_, err = socket.Write(kmsg.NewRequestFormatter().AppendRequest(nil, req, 1))
		var reply struct {
			Size, ID int32
			Code     int16
		}
		if err == nil {
			err = binary.Read(socket, binary.BigEndian, &reply)
		}
		if err == nil {
			_, err = io.CopyN(io.Discard, socket, int64(reply.Size-6))
		}
		if err != nil || reply.Code != 0 {
			return socket, fmt.Errorf("logging in: code %d, %w", reply.Code, err)
		}
	}
	return socket, nil
}

// send gives the node a second to take the bytes. It need not, and may hang up.
func (n *cappedNode) send(raw []byte) (net.Conn, error) {
	socket, err := n.logIn()
	if err == nil {
		err = socket.SetWriteDeadline(time.Now().Add(time.Second))
		_, _ = socket.Write(raw)
	}
	return socket, err
}

// sendUntilAnswered returns once the reply has begun, or the node has hung up. It does without
// send, whose second can pass in so large a crowd before a byte is written.
func (n *cappedNode) sendUntilAnswered(raw []byte) (net.Conn, error) {
	socket, err := n.logIn()
	if err != nil {
		return socket, err
	}
	if _, err = socket.Write(raw); err == nil {
		_, err = socket.Read(make([]byte, 1))
	}
	if os.IsTimeout(err) {
		return socket, err
	}
	return socket, nil
}

// reconnect leaves a few times without a word, and then in the middle of a request.
func (n *cappedNode) reconnect(request []byte) error {
	for range 5 {
		socket, err := n.dial()
		if err != nil {
			return err
		}
		_ = socket.Close()
	}
	socket, err := n.send(request)
	if socket != nil {
		_ = socket.Close()
	}
	return err
}

var peakMemoryLine = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

func (n *cappedNode) peakBytes() int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", n.Pid()))
	limitsMust(n.t, err)
	kibibytes, err := strconv.Atoi(string(peakMemoryLine.FindSubmatch(status)[1]))
	limitsMust(n.t, err)
	return kibibytes << 10
}
