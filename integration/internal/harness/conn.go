package harness

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const maxReplyBytes = 256 << 20

// Conn speaks the Kafka protocol with no client in between: each request goes
// out at exactly the version set on it. Any surprise fails the test, so use a
// Conn only on the test's goroutine.
type Conn struct {
	tb        testing.TB
	socket    net.Conn
	formatter *kmsg.RequestFormatter
	sent      int32
	// awaited holds the correlation ids of the requests still to be answered.
	awaited []int32
}

// Dial connects to a broker until the test ends.
func Dial(tb testing.TB, addr string) *Conn {
	tb.Helper()
	socket, err := net.DialTimeout("tcp", addr, Patience)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { socket.Close() })
	return &Conn{tb: tb, socket: socket, formatter: kmsg.NewRequestFormatter(kmsg.FormatterClientID("harness"))}
}

// Do sends a request and returns its reply: Do[*kmsg.MetadataResponse](conn, req).
func Do[Resp kmsg.Response](c *Conn, req kmsg.Request) Resp {
	c.tb.Helper()
	c.Send(req)
	return c.Receive(req).(Resp)
}

// Send writes a request without waiting for its reply.
func (c *Conn) Send(req kmsg.Request) {
	c.tb.Helper()
	c.sent++
	if produce, ok := req.(*kmsg.ProduceRequest); !ok || produce.Acks != 0 {
		c.awaited = append(c.awaited, c.sent)
	}
	c.Write(c.formatter.AppendRequest(nil, req, c.sent))
}

// Write sends bytes as they are.
func (c *Conn) Write(raw []byte) {
	c.tb.Helper()
	c.check("setting a deadline", c.socket.SetWriteDeadline(time.Now().Add(Patience)))
	_, err := c.socket.Write(raw)
	c.check("writing", err)
}

// Receive reads the next reply and decodes it as the answer to req. It checks
// that replies come in the order in which Send wrote the requests.
func (c *Conn) Receive(req kmsg.Request) kmsg.Response {
	c.tb.Helper()
	return c.decode(req, c.ReadFrame())
}

// ReceiveUnlessClosed is Receive, except that it returns nil if the broker hangs up instead.
func (c *Conn) ReceiveUnlessClosed(req kmsg.Request) kmsg.Response {
	c.tb.Helper()
	size, err := c.readSize()
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		return nil
	}
	c.check("waiting for a reply", err)
	return c.decode(req, c.readBody(size))
}

func (c *Conn) decode(req kmsg.Request, frame []byte) kmsg.Response {
	c.tb.Helper()
	name := kmsg.NameForKey(req.Key())
	correlationID, body := int32(binary.BigEndian.Uint32(frame)), frame[4:]
	if len(c.awaited) > 0 {
		if correlationID != c.awaited[0] {
			c.tb.Fatalf("the %s reply has correlation id %d, want %d", name, correlationID, c.awaited[0])
		}
		c.awaited = c.awaited[1:]
	}
	resp := req.ResponseKind()
	if resp.IsFlexible() && req.Key() != kmsg.ApiVersions.Int16() {
		if len(body) == 0 || body[0] != 0 {
			c.tb.Fatalf("the header of the %s reply does not end in an empty tag section", name)
		}
		body = body[1:]
	}
	c.check("decoding the "+name+" reply", resp.ReadFrom(body))
	return resp
}

// ReadFrame returns the next reply undecoded, from its correlation id on.
func (c *Conn) ReadFrame() []byte {
	c.tb.Helper()
	size, err := c.readSize()
	c.check("waiting for a reply", err)
	return c.readBody(size)
}

func (c *Conn) readSize() (size int32, err error) {
	c.tb.Helper()
	c.check("setting a deadline", c.socket.SetReadDeadline(time.Now().Add(Patience)))
	err = binary.Read(c.socket, binary.BigEndian, &size)
	return size, err
}

func (c *Conn) readBody(size int32) []byte {
	c.tb.Helper()
	if size < 4 || size > maxReplyBytes {
		c.tb.Fatalf("a reply claims to have %d bytes", size)
	}
	frame := make([]byte, size)
	_, err := io.ReadFull(c.socket, frame)
	c.check("reading a reply", err)
	return frame
}

// ExpectClosed fails the test unless the broker hangs up with nothing more to say.
func (c *Conn) ExpectClosed() {
	c.tb.Helper()
	c.check("setting a deadline", c.socket.SetReadDeadline(time.Now().Add(Patience)))
	switch n, err := c.socket.Read(make([]byte, 1)); {
	case n > 0:
		c.tb.Fatal("the broker sent a reply, want a closed connection")
	case errors.Is(err, os.ErrDeadlineExceeded):
		c.tb.Fatalf("the connection is still open after %s", Patience)
	}
}

// Close hangs up.
func (c *Conn) Close() { c.socket.Close() }

func (c *Conn) check(doing string, err error) {
	c.tb.Helper()
	if err != nil {
		c.tb.Fatalf("%s: %v", doing, err)
	}
}
