// Package transport carries Raft's messages between servers.
//
// A Raft address is a server id, never a socket address. Raft's messages name
// no recipient, so under a socket address a wiped node would vote as its old self.
package transport

import (
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

const (
	connectionsPerPeer = 3
	ioTimeout          = 10 * time.Second
)

// Transport is Raft's network transport with the heartbeat fast path off.
type Transport struct{ *raft.NetworkTransport }

// New returns the transport of the server with that id. Raft closes it when it shuts down.
func New(id raft.ServerID, logger hclog.Logger) Transport {
	return over(&streams{self: address(id), closed: make(chan struct{})}, logger)
}

func over(layer raft.StreamLayer, logger hclog.Logger) Transport {
	return Transport{raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: layer, MaxPool: connectionsPerPeer, Timeout: ioTimeout, Logger: logger,
	})}
}

// SetHeartbeatHandler does nothing, so that heartbeats queue behind other
// messages. The fast path changes Raft's term beside its main goroutine, which
// can let state machines diverge.
func (Transport) SetHeartbeatHandler(func(raft.RPC)) {}

// address is a server id in the guise of a network address.
type address string

func (address) Network() string  { return "quire" }
func (a address) String() string { return string(a) }

// streams is the stream layer of a server with no peers: it opens no socket.
type streams struct {
	self      address
	closed    chan struct{}
	closeOnce sync.Once
}

func (s *streams) Addr() net.Addr { return s.self }

func (s *streams) Accept() (net.Conn, error) {
	<-s.closed
	return nil, net.ErrClosed
}

func (s *streams) Dial(server raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	return nil, fmt.Errorf("no route to server %s", server)
}

func (s *streams) Close() error {
	s.closeOnce.Do(func() { close(s.closed) })
	return nil
}
