package chaos_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quiremq/quire/integration/internal/harness"
)

// unknownNode stands for a caller that cannot be told.
const unknownNode = -1

// flow is one direction of a connection between two nodes, which are given by index.
type flow struct {
	from, to int
	// dialer is whichever of the two opened the connection.
	dialer int
}

// network is a proxy in front of each node's cluster port. It holds back the
// bytes of the flows that are cut, as a network that drops packets does: the
// ends see silence, and what was sent arrives late if the connection survives.
type network struct {
	t   *testing.T
	ctx context.Context
	// nodeWith returns the node that has a socket open, or unknownNode.
	nodeWith func(socket string) int
	running  sync.WaitGroup

	mu    sync.Mutex
	isCut func(flow) bool
	// changed is closed when isCut is replaced.
	changed chan struct{}
	// held counts the times that a flow had to wait.
	held int
}

func newNetwork(t *testing.T, nodeWith func(socket string) int) *network {
	n := &network{t: t, ctx: t.Context(), nodeWith: nodeWith, changed: make(chan struct{})}
	t.Cleanup(n.running.Wait)
	return n
}

// front returns the address of a new proxy for a node that listens at target.
func (n *network) front(node int, target string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		n.t.Fatal(err)
	}
	context.AfterFunc(n.ctx, func() { listener.Close() })
	n.running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			n.running.Go(func() { n.carry(conn, node, target) })
		}
	})
	return listener.Addr().String()
}

// cut replaces the set of flows that are held back, and returns how often the last one had an effect.
func (n *network) cut(isCut func(flow) bool) (held int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	close(n.changed)
	held = n.held
	n.isCut, n.changed, n.held = isCut, make(chan struct{}), 0
	return held
}

// pass waits until a flow is not cut, and returns false if ctx ends first.
func (n *network) pass(ctx context.Context, f flow) bool {
	for {
		n.mu.Lock()
		changed, isCut := n.changed, n.isCut != nil && n.isCut(f)
		if isCut {
			n.held++
		}
		n.mu.Unlock()
		if !isCut {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

func (n *network) carry(caller net.Conn, node int, target string) {
	defer caller.Close()
	// A node may call before its process id is known, so the search is repeated.
	var dialer atomic.Int64
	dialer.Store(unknownNode)
	socket := socketOf(caller)
	identify := func() int {
		if dialer.Load() == unknownNode && socket != "" {
			dialer.CompareAndSwap(unknownNode, int64(n.nodeWith(socket)))
		}
		return int(dialer.Load())
	}
	callee, err := new(net.Dialer).DialContext(n.ctx, "tcp", target)
	if err != nil {
		return
	}
	ctx, hangUp := context.WithCancel(n.ctx)
	defer hangUp()
	context.AfterFunc(ctx, func() { caller.Close(); callee.Close() })
	pump := func(from, to net.Conn, flowOf func(dialer int) flow) {
		defer hangUp()
		buffer := make([]byte, 64<<10)
		for {
			// The news that one end has closed is held back too.
			size, readErr := from.Read(buffer)
			if !n.pass(ctx, flowOf(identify())) {
				return
			}
			if _, err := to.Write(buffer[:size]); err != nil || readErr != nil {
				return
			}
		}
	}
	n.running.Go(func() { pump(callee, caller, func(d int) flow { return flow{from: node, to: d, dialer: d} }) })
	pump(caller, callee, func(d int) flow { return flow{from: d, to: node, dialer: d} })
}

func TestACutHoldsBackOneDirectionOfOneCaller(t *testing.T) {
	if !canTellCallers {
		t.Skip("only Linux tells which process has made a connection")
	}
	const caller, callee = 0, 1
	n := newNetwork(t, func(socket string) int {
		return slices.IndexFunc([]int{os.Getpid()}, func(pid int) bool { return holds(pid, socket) })
	})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	n.cut(func(f flow) bool { return f == flow{from: caller, to: callee, dialer: caller} })
	near, err := net.Dial("tcp", n.front(callee, listener.Addr().String()))
	if err != nil {
		t.Fatal(err)
	}
	defer near.Close()
	far, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer far.Close()

	arrives := func(at net.Conn, patience time.Duration) bool {
		_ = at.SetReadDeadline(time.Now().Add(patience)) // The read would fail too.
		_, err := at.Read(make([]byte, 1))
		return err == nil
	}
	fmt.Fprint(near, "x")
	fmt.Fprint(far, "y")
	if !arrives(near, harness.Patience) || arrives(far, 50*time.Millisecond) {
		t.Fatal("the cut is not one way")
	}
	if n.cut(nil); !arrives(far, harness.Patience) {
		t.Error("what was held back did not arrive after healing")
	}
}
