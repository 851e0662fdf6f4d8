package rpc

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
)

// Dialer connects to the cluster ports of other nodes.
type Dialer struct {
	own       credentials
	cluster   atomic.Value // a string
	transport *http.Transport
	conns     connSet
	closed    context.Context
	close     context.CancelFunc
}

// NewDialer returns a dialer that shows and demands what the port does.
func (p *Port) NewDialer() *Dialer { return dialerWith(p.own) }

func dialerWith(own credentials) *Dialer {
	d := &Dialer{own: own}
	d.closed, d.close = context.WithCancel(context.Background())
	d.cluster.Store("")
	d.transport = d.newTransport()
	return d
}

// SetCluster names the cluster that this node belongs to. Until then the dialer
// reaches the Control channel only, of any cluster.
func (d *Dialer) SetCluster(id string) { d.cluster.Store(id) }

// Dial returns a connection that has passed the handshake. It takes a bounded
// time whatever ctx allows, and ctx has no hold on the connection afterwards.
func (d *Dialer) Dial(ctx context.Context, address string, ch Channel, recipient string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	defer context.AfterFunc(d.closed, cancel)()
	c, err := d.dial(ctx, address, hello{channel: ch, cluster: d.cluster.Load().(string), recipient: recipient})
	if err != nil {
		return nil, fmt.Errorf("connecting to %s: %w", address, err)
	}
	return c, nil
}

func (d *Dialer) dial(ctx context.Context, address string, h hello) (*conn, error) {
	socket, err := (&net.Dialer{KeepAliveConfig: keepAlive}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	c, err := d.conns.add(socket)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { socket.Close() })
	host, _, _ := net.SplitHostPort(address) // It has been dialed.
	err = c.greet(d.own, host, h)
	if !stop() {
		err = fmt.Errorf("the handshake got no answer: %w", ctx.Err())
	}
	if err == nil {
		err = c.established(h.channel)
	}
	if err != nil {
		_ = c.Close()
		return nil, err
	}
	return c, nil
}

// Close ends every dial, and every connection that the dialer has made.
func (d *Dialer) Close() {
	d.close()
	d.conns.close()
	d.transport.CloseIdleConnections()
}
