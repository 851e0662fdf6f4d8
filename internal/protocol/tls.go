package protocol

import (
	"crypto/tls"
	"net"
)

// beneathTLS returns the socket to close when that must not wait for the client to read a farewell.
func beneathTLS(socket net.Conn) net.Conn {
	if secured, ok := socket.(*tls.Conn); ok {
		return secured.NetConn()
	}
	return socket
}
