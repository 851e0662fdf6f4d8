package protocol

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"

	"go.uber.org/zap"
)

// beneathTLS returns the socket to close when that must not wait for the client to read a farewell.
func beneathTLS(socket net.Conn) net.Conn {
	if secured, ok := socket.(*tls.Conn); ok {
		return secured.NetConn()
	}
	return socket
}

// cutOff closes a connection from outside its goroutine.
func cutOff(log *zap.Logger, socket net.Conn, why error) {
	log.Warn("closing a connection", zap.Stringer("client", socket.RemoteAddr()), zap.Error(why))
	_ = beneathTLS(socket).Close()
}

// reset ends a new connection at a stop. To franz-go an orderly close before the first
// reply means that TLS or SASL is missing, and it gives its records up. After a reset it retries.
func reset(socket net.Conn) {
	socket = beneathTLS(socket)
	if wrapped, ok := socket.(*loginLimitedConn); ok {
		socket = wrapped.Conn
	}
	if tcp, ok := socket.(interface{ SetLinger(int) error }); ok {
		_ = tcp.SetLinger(0)
	}
	_ = socket.Close()
}

func logPanic(log *zap.Logger, socket net.Conn, cause any) error {
	err := fmt.Errorf("panic: %v", cause)
	log.Error("a handler panicked; closing its connection", zap.Stringer("client", socket.RemoteAddr()), zap.Error(err), zap.Stack("stack"))
	return err
}

// addressOf returns the zero address for a client that has no IP address.
func addressOf(socket net.Conn) netip.Addr {
	tcp, _ := socket.RemoteAddr().(*net.TCPAddr)
	return tcp.AddrPort().Addr().Unmap()
}
