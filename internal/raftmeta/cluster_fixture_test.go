package raftmeta

import (
	"context"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/rpc"
)

// patience bounds every wait of a cluster test. Only a failing test reaches it.
const patience = time.Minute

// door is an address that the test holds to its end, and that leads to a node's port.
type door struct {
	net.Listener
	tasks sync.WaitGroup

	mu    sync.Mutex
	to    string
	conns []net.Conn
	// jams counts the calls of jam. A connection passes bytes only until the next.
	jams   int
	jammed bool
	// narrow breaks each connection that carries more than a heartbeat's worth at once.
	narrow atomic.Bool
}

func newDoor(t *testing.T) *door {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	d := &door{Listener: listener}
	accepting := make(chan struct{})
	go func() {
		defer close(accepting)
		for conn, err := d.Accept(); err == nil; conn, err = d.Accept() {
			d.admit(conn)
		}
	}()
	t.Cleanup(func() {
		d.Close()
		<-accepting
		for _, conn := range d.conns {
			conn.Close()
		}
		d.tasks.Wait()
	})
	return d
}

func (d *door) admit(outer net.Conn) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.conns = append(d.conns, outer)
	if d.jammed {
		return
	}
	if d.to == "" {
		outer.Close()
		return
	}
	inner, err := net.Dial("tcp", d.to)
	if err != nil {
		outer.Close()
		return
	}
	d.conns = append(d.conns, inner)
	jams := d.jams
	d.tasks.Go(func() { d.pass(outer, inner, jams) })
	d.tasks.Go(func() { d.pass(inner, outer, jams) })
}

func (d *door) pass(from io.Reader, to net.Conn, jams int) {
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		d.mu.Lock()
		lost := d.jams != jams
		d.mu.Unlock()
		if lost {
			return
		}
		if d.narrow.Load() && n > 4<<10 {
			n, err = 0, io.ErrShortWrite
		}
		if _, writeErr := to.Write(buffer[:n]); err != nil || writeErr != nil {
			to.Close()
			return
		}
	}
}

func (d *door) leadTo(address string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.to, d.jammed = address, d.jammed && address == ""
}

// jam makes the connections through the door go silent for good, as when a host
// loses power. New ones do too, until the door leads somewhere again.
func (d *door) jam() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.jams++
	d.jammed = true
}

// member is a node that a test can stop, wipe, move and start again.
type member struct {
	*Store
	t       *testing.T
	ctx     context.Context
	door    *door
	dir     string // empty for one in memory
	secret  []byte
	peering Peering
	limits  limits
	log     *zap.Logger
	logs    *observer.ObservedLogs
}

// newMembers returns n voters on disk that have not started.
func newMembers(t *testing.T, n int) []*member {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	members := make([]*member, n)
	for i := range members {
		core, logs := observer.New(zap.InfoLevel)
		members[i] = &member{t: t, ctx: ctx, door: newDoor(t), dir: t.TempDir(), peering: Peering{Voter: true}, log: zap.New(core), logs: logs}
		t.Cleanup(members[i].stop)
	}
	return members
}

// expecting returns n voters that list each other, and would form a cluster of expect.
func expecting(t *testing.T, n, expect int) []*member {
	members := newMembers(t, n)
	for _, m := range members {
		m.joins(members...).peering.BootstrapExpect = expect
	}
	return members
}

// formed returns a running cluster of three, registered as nodes 1 to 3.
func formed(t *testing.T) []*member {
	members := expecting(t, 3, 3)
	startAll(members...)
	for i, m := range members {
		m.register(int32(i + 1))
	}
	return members
}

// newDiskless returns a broker's replica that would join through the others.
func newDiskless(through ...*member) *member {
	m := newMembers(through[0].t, 1)[0].joins(through...)
	m.dir, m.peering.Voter = "", false
	return m
}

func (m *member) address() string { return m.door.Addr().String() }

func (m *member) joins(others ...*member) *member {
	m.peering.Join = nil
	for _, other := range others {
		m.peering.Join = append(m.peering.Join, other.address())
	}
	return m
}

func (m *member) listen() error {
	port, err := rpc.Listen(rpc.Config{Listen: "127.0.0.1:0", Secret: m.secret})
	if err == nil {
		m.peering.Port, m.peering.Dialer, m.peering.Address = port, port.NewDialer(), m.address()
		m.door.leadTo(port.Addr().String())
	}
	return err
}

func (m *member) open(ctx context.Context) error {
	err := m.listen()
	if err == nil {
		m.Store, err = Open(ctx, Config{Dir: m.dir, InMemory: m.dir == "", Peering: &m.peering, Log: m.log, limits: m.limits})
	}
	if err != nil {
		m.stop()
	}
	return err
}

// begin opens the store in the background. The member is the caller's again once wait has returned.
func (m *member) begin(ctx context.Context) (wait func() error) {
	opened := make(chan error, 1)
	go func() { opened <- m.open(ctx) }()
	wait = sync.OnceValue(func() error { return <-opened })
	m.t.Cleanup(func() { _ = wait() })
	return wait
}

func startAll(members ...*member) {
	var waits []func() error
	for _, m := range members {
		waits = append(waits, m.begin(m.ctx))
	}
	for _, wait := range waits {
		check(members[0].t, wait())
	}
}

// stop cuts the node off first, so that the others see a crash.
func (m *member) stop() {
	m.door.leadTo("")
	if m.peering.Port != nil {
		m.peering.Dialer.Close()
		equal(m.t, "closing the port", m.peering.Port.Close(), nil)
	}
	if m.Store != nil {
		equal(m.t, "closing the store", m.Close(), nil)
	}
}

func (m *member) wipe() {
	m.stop()
	check(m.t, os.RemoveAll(m.dir))
}

// move stops the node, leaves its address silent, and gives it another.
func (m *member) move() {
	m.door.jam()
	m.stop()
	m.door = newDoor(m.t)
}

func (m *member) register(id int32) Session {
	m.t.Helper()
	session, err := m.Register(m.ctx, &metapb.Node{Id: id, Broker: true})
	check(m.t, err)
	return session
}

func (m *member) markDown(id int32) {
	m.t.Helper()
	view, err := m.Sync(m.ctx)
	check(m.t, err)
	_, err = m.Propose(m.ctx, wrap(&metapb.SetNodeState{Id: id, Session: view.Node(id).Session, Down: new(true)}))
	check(m.t, err)
}

// createBulky proposes a command that does not pass a narrow door.
func (m *member) createBulky() error {
	settings := map[string]string{"note": strings.Repeat("x", 16<<10)}
	_, err := m.CreateTopic(m.ctx, TopicSpec{Namespace: DefaultNamespace, Name: "bulky", Partitions: 1, Settings: settings})
	return err
}

// works creates a topic through the first member, and demands that all see it.
func works(name string, members ...*member) {
	t := members[0].t
	t.Helper()
	check(t, create(members[0].ctx, members[0].Store, name))
	for _, m := range members {
		view, err := m.Sync(m.ctx)
		check(t, err)
		equal(t, "topic "+name+" is there", view.TopicByName(DefaultNamespace, name) != nil, true)
	}
}

// hasServers waits for exactly these voters, and that many other servers.
func (m *member) hasServers(others int, voters ...*member) {
	m.t.Helper()
	eventually(m.t, "the expected servers", func() bool {
		all := m.servers()
		return len(all) == len(voters)+others && len(all.voters()) == len(voters) &&
			!slices.ContainsFunc(voters, func(voter *member) bool { return !all.votes(voter.id) })
	})
}

func leaderOf(members ...*member) (leader *member, followers []*member) {
	members[0].t.Helper()
	eventually(members[0].t, "a leader", func() bool {
		i := slices.IndexFunc(members, func(m *member) bool { return m.IsLeader() })
		if i >= 0 {
			leader, followers = members[i], slices.Delete(slices.Clone(members), i, i+1)
		}
		return i >= 0
	})
	return leader, followers
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// briefly bounds a call that must not succeed.
func briefly(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}
