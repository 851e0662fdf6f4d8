package transport

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

const dialTimeout = 2 * time.Second

var errNoRoute = errors.New("no route to server")

// Network connects a server with its peers.
type Network struct {
	// Listener gives the connections that asked for this server.
	Listener net.Listener
	// Dial connects to exactly the server with that id, wherever it now is.
	Dial func(ctx context.Context, id raft.ServerID) (net.Conn, error)
}

// address is a server id in the guise of a network address.
type address string

func (address) Network() string  { return "quire" }
func (a address) String() string { return string(a) }

// streams is Raft's stream layer. It keeps hold of every connection, as Raft
// closes none that is waiting for its peer.
type streams struct {
	self    address
	network *Network // nil for a server that can have no peers
	open    context.Context
	close   context.CancelFunc

	mu    sync.Mutex
	conns map[*stream]struct{}
}

type stream struct {
	net.Conn
	to    raft.ServerID // empty if it was accepted
	owner *streams
}

func newStreams(self raft.ServerID, network *Network) *streams {
	s := &streams{self: address(self), network: network, conns: make(map[*stream]struct{})}
	s.open, s.close = context.WithCancel(context.Background())
	return s
}

func (s *streams) Addr() net.Addr { return s.self }

func (s *streams) Accept() (net.Conn, error) {
	if s.network == nil {
		<-s.open.Done()
		return nil, net.ErrClosed
	}
	conn, err := s.network.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return s.keep(conn, "")
}

func (s *streams) Dial(server raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	if s.network == nil {
		return nil, fmt.Errorf("%w %s", errNoRoute, server)
	}
	ctx, cancel := context.WithTimeout(s.open, dialTimeout)
	defer cancel()
	conn, err := s.network.Dial(ctx, raft.ServerID(server))
	if err != nil {
		return nil, fmt.Errorf("%w %s: %w", errNoRoute, server, err)
	}
	return s.keep(conn, raft.ServerID(server))
}

func (s *streams) keep(conn net.Conn, to raft.ServerID) (net.Conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open.Err() != nil {
		return nil, errors.Join(net.ErrClosed, conn.Close())
	}
	kept := &stream{Conn: conn, to: to, owner: s}
	s.conns[kept] = struct{}{}
	return kept, nil
}

func (c *stream) Close() error {
	c.owner.mu.Lock()
	delete(c.owner.conns, c)
	c.owner.mu.Unlock()
	return c.Conn.Close()
}

// drop closes the connections that match, which fails the requests on them.
func (s *streams) drop(match func(*stream) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for conn := range s.conns {
		if match(conn) {
			delete(s.conns, conn)
			_ = conn.Conn.Close() // Nothing more is wanted of it.
		}
	}
}

func (s *streams) Close() error {
	s.close()
	s.drop(func(*stream) bool { return true })
	if s.network == nil {
		return nil
	}
	return s.network.Listener.Close()
}
