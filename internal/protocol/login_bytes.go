package protocol

import "net"

// maxLoginBytes has room for a chain of certificates and a token. TLS alone would
// let a stranger have a quarter of a megabyte buffered.
const maxLoginBytes = 64 << 10

// LimitLoginBytes limits what a listener's clients may send before they have logged in. It goes beneath TLS.
func LimitLoginBytes(l net.Listener) net.Listener { return loginLimitedListener{l} }

type loginLimitedListener struct{ net.Listener }

func (l loginLimitedListener) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &loginLimitedConn{Conn: socket, left: maxLoginBytes}, nil
}

// loginLimitedConn has one reader at a time, who may also lift the limit.
type loginLimitedConn struct {
	net.Conn
	left   int
	lifted bool
}

func (c *loginLimitedConn) Read(b []byte) (int, error) {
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

func liftLoginLimit(socket net.Conn) {
	if limited, ok := beneathTLS(socket).(*loginLimitedConn); ok {
		limited.lifted = true
	}
}
