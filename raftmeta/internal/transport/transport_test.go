package transport

import (
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// pipes is a stream layer on which a server can dial itself.
type pipes struct {
	*streams
	dialled chan net.Conn
}

func (p pipes) Dial(raft.ServerAddress, time.Duration) (net.Conn, error) {
	near, far := net.Pipe()
	p.dialled <- far
	return near, nil
}

func (p pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.dialled:
		return conn, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func TestHeartbeatsQueueWithOtherMessages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		transport := over(pipes{&streams{self: "a", closed: make(chan struct{})}, make(chan net.Conn)}, hclog.NewNullLogger())
		defer transport.Close()
		defer transport.CloseStreams()
		raft.Transport(transport).SetHeartbeatHandler(func(rpc raft.RPC) {
			t.Error("a heartbeat took the fast path")
			rpc.Respond(new(raft.AppendEntriesResponse), nil)
		})
		go func() {
			select {
			case rpc := <-transport.Consumer():
				rpc.Respond(new(raft.AppendEntriesResponse), nil)
			case <-t.Context().Done():
			}
		}()
		heartbeat := &raft.AppendEntriesRequest{RPCHeader: raft.RPCHeader{Addr: []byte("a")}, Term: 1}
		if err := transport.AppendEntries("a", "a", heartbeat, new(raft.AppendEntriesResponse)); err != nil {
			t.Fatal(err)
		}
	})
}

func TestSocketAddressIsNotARaftAddress(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	if conn, err := new(streams).Dial(raft.ServerAddress(listener.Addr().String()), time.Second); err == nil {
		conn.Close()
		t.Error("the stream layer dialled a socket address")
	}
}
