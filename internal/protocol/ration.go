package protocol

import "net"

// maxLoginBytes has room for a chain of certificates and a token. TLS alone would
// let a stranger have a quarter of a megabyte buffered.
const maxLoginBytes = 64 << 10

// Rationed limits what a listener's clients may send before they have logged in. It goes beneath TLS.
func Rationed(l net.Listener) net.Listener { return rationedListener{l} }

type rationedListener struct{ net.Listener }

func (l rationedListener) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &rationedConn{Conn: socket, left: maxLoginBytes}, nil
}

// rationedConn has one reader at a time, who may also lift the ration.
type rationedConn struct {
	net.Conn
	left   int
	lifted bool
}

func (c *rationedConn) Read(b []byte) (int, error) {
	switch {
	case c.lifted:
		return c.Conn.Read(b)
	case c.left == 0:
		return 0, errLoginTooLong
	}
	n, err := c.Conn.Read(b[:min(len(b), c.left)])
	c.left -= n
	return n, err
}

func liftRation(socket net.Conn) {
	if rationed, ok := beneathTLS(socket).(*rationedConn); ok {
		rationed.lifted = true
	}
}
