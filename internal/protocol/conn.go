package protocol

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/protocol/internal/frame"
)

// lingerTime is how long a stopping server lets a busy client take its last
// replies. Closing a socket with unread input resets it, and loses them.
const lingerTime = 100 * time.Millisecond

// maxPeekedClientID fits in what a connection reads ahead. No stored quota names a longer id.
const maxPeekedClientID = 4 << 10

// errBadRequest marks the reasons for closing that an operator wants to see.
var errBadRequest = errors.New("bad request")

// conn is the reading half of a connection. Only run's goroutine uses it.
type conn struct {
	server  *Server
	socket  net.Conn
	call    Call // what the connection's calls have in common
	frames  *frame.Reader
	replies replyQueue
	// used is set by the first request but ApiVersions.
	used    bool
	account account
	// login is nil once the client has logged in.
	login *pendingLogin

	stopReading context.CancelFunc
	// present ends when the client goes, or reading stops.
	present    context.Context
	clientGone context.CancelFunc
}

func newConn(s *Server, listenerName string, socket net.Conn, login *pendingLogin) *conn {
	c := &conn{
		server: s,
		socket: socket,
		login:  login,
		call:   Call{Listener: listenerName, Local: socket.LocalAddr(), Remote: socket.RemoteAddr()},
	}
	var reading context.Context
	reading, c.stopReading = context.WithCancel(s.reading)
	c.present, c.clientGone = context.WithCancel(reading)
	c.frames = frame.NewReader(reading, socket, s.budget, c.clientGone)
	c.account = account{server: s, socket: socket, stopReading: c.stopReading}
	c.replies.init(&c.account)
	return c
}

func (c *conn) run() {
	defer context.AfterFunc(c.server.working, func() { _ = beneathTLS(c.socket).Close() })()
	defer c.socket.Close()
	defer c.login.leave()
	defer c.account.close()

	err := c.open()
	if err == nil {
		defer c.call.Session.Close()
	}
	for err == nil {
		err = c.serveNext()
	}
	c.logEnd(err)
	busy := c.frames.Buffered() || c.replies.busy()
	c.frames.Close()
	c.replies.close()
	c.stopReading()
	switch {
	case c.server.reading.Err() == nil:
	case !c.used:
		reset(c.socket)
	case busy:
		c.linger()
	}
}

func (c *conn) open() (err error) {
	if arrive := c.server.config.Arrive; arrive != nil {
		if err := arrive(c.present, addressOf(c.socket)); err != nil {
			return err
		}
	}
	var state *tls.ConnectionState
	if secured, ok := c.socket.(*tls.Conn); ok {
		// Probes connect and say nothing, which is not worth a warning.
		if err := secured.HandshakeContext(c.present); errors.Is(err, io.EOF) || errors.Is(err, net.ErrClosed) {
			return err
		} else if err != nil {
			return fmt.Errorf("%w: TLS handshake: %w", errBadRequest, err)
		}
		state = new(secured.ConnectionState())
	}
	c.call.Session, err = c.server.config.Open(&c.call, state)
	return err
}

func (c *conn) serveNext() (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = logPanic(c.server.config.Log, c.socket, cause)
		}
	}()
	if c.login != nil && c.call.Session.LoggedIn() {
		if err := c.endLogin(); err != nil {
			return err
		}
	}
	if c.call.Session.WantsToken() {
		return c.serveToken()
	}
	route, size, err := c.awaitRequest()
	if err != nil {
		return err
	}
	// Waiting comes before the frame is read, so that it holds no budget.
	if route.pipelined() {
		c.replies.awaitRoom()
	} else {
		c.replies.awaitIdle()
	}
	f, err := c.frames.Read(size, route.pipelined())
	if err != nil {
		return err
	}
	defer f.Release()

	_, version := keyAndVersion(f.Buffer.Bytes)
	if !route.serves(version) {
		header, reply := route.refuseVersion(f.Buffer.Bytes)
		c.replies.send(header, reply, &f)
		return nil
	}
	defer c.account.endWork()
	req, err := c.decode(route, f.Buffer.Bytes)
	if err != nil {
		return fmt.Errorf("%w: %s version %d: %w", errBadRequest, kmsg.NameForKey(route.key), version, err)
	}
	c.dispatch(route, &req, &f)
	return nil
}

func (c *conn) serveToken() error {
	size, err := c.awaitFrame(0)
	if err != nil {
		return err
	}
	f, err := c.frames.Read(size, false)
	if err != nil {
		return err
	}
	defer f.Release()
	c.frames.Watch()
	defer c.frames.Unwatch()
	began := c.login.pause()
	reply, err := c.call.Session.Token(c.present, f.Buffer.Bytes)
	c.login.resume(began)
	if err == nil {
		c.replies.send(replyHeader{bare: true}, Reply{Segments: [][]byte{reply}}, &f)
	}
	return err
}

func (c *conn) awaitFrame(least int) (int, error) {
	config := &c.server.config
	size, err := c.frames.Next(config.IdleTimeout)
	for errors.Is(err, frame.ErrIdle) && c.replies.busy() {
		size, err = c.frames.Next(config.IdleTimeout)
	}
	most := config.MaxFrameBytes
	if c.login != nil {
		most = min(most, maxLoginFrameBytes)
	}
	if err == nil && (size < least || size > most) {
		err = fmt.Errorf("%w: a frame of %d bytes is not between %d and %d", errBadRequest, size, least, most)
	}
	if err == nil {
		err = c.login.countFrame()
	}
	return size, err
}

// awaitRequest judges a frame by its first bytes, before it takes any memory.
func (c *conn) awaitRequest() (*route, int, error) {
	size, err := c.awaitFrame(minHeaderSize)
	if err != nil {
		return nil, 0, err
	}
	start, err := c.frames.Peek(atCorrelationID)
	if err != nil {
		return nil, 0, err
	}
	key, version := keyAndVersion(start)
	route := c.server.config.Mux.find(key, version)
	if route == nil {
		return nil, 0, fmt.Errorf("%w: %s (key %d) is not served at version %d", errBadRequest, kmsg.NameForKey(key), key, version)
	}
	if most := c.server.maxFrameBytes(route); size > most {
		return nil, 0, fmt.Errorf("%w: %s has %d bytes, and --memory allows %d", errBadRequest, kmsg.NameForKey(key), size, most)
	}
	clientID, err := c.peekClientID(size)
	if err != nil {
		return nil, 0, err
	}
	err = c.call.Session.Admit(c.server.reading, Head{Key: key, Version: version, Size: size, ClientID: clientID})
	if err != nil && c.server.reading.Err() == nil {
		err = fmt.Errorf("%w: %s: %w", errBadRequest, kmsg.NameForKey(key), err)
	}
	return route, size, err
}

func (c *conn) peekClientID(size int) ([]byte, error) {
	header, err := c.frames.Peek(minHeaderSize)
	if err == nil {
		length := max(0, int(int16(binary.BigEndian.Uint16(header[atClientID:]))))
		header, err = c.frames.Peek(min(minHeaderSize+min(length, maxPeekedClientID), size))
	}
	if err != nil {
		return nil, err
	}
	return header[minHeaderSize:], nil
}

func (c *conn) dispatch(route *route, req *request, f *frame.Frame) {
	if c.call.ClientID != string(req.clientID) {
		c.call.ClientID = string(req.clientID)
	}
	if !req.aliasesFrame {
		f.Buffer.Release()
		f.Buffer = nil
	}
	c.used = c.used || !route.isAPIVersions()
	call := c.call
	call.Frame = f.Buffer

	if route.pipelined() {
		pending := route.start(c.server.working, &call, req.body)
		c.replies.add(started{pending: pending, done: pending.Done(), deadline: pending.Deadline(), header: req.reply, frame: *f})
		*f = frame.Frame{}
		return
	}
	f.ReturnBudget()
	reply := c.serveWatched(route, &call, req.body)
	call.Session.Answering(route.key, reply)
	c.replies.send(req.reply, reply, f)
}

func (c *conn) serveWatched(route *route, call *Call, req kmsg.Request) Reply {
	c.frames.Watch()
	defer c.frames.Unwatch()
	defer c.login.resume(c.login.pause())
	return route.serve(c.present, call, req)
}

func (c *conn) linger() {
	if socket, ok := c.socket.(interface{ CloseWrite() error }); ok && socket.CloseWrite() == nil {
		_ = c.socket.SetReadDeadline(time.Now().Add(lingerTime))
		_, _ = io.Copy(io.Discard, c.socket)
	}
}

func (c *conn) logEnd(cause error) {
	level := zap.DebugLevel
	if errors.Is(cause, errBadRequest) || errors.Is(cause, frame.ErrStalled) || errors.Is(cause, errLoginTooLong) {
		level = zap.WarnLevel
	}
	if entry := c.server.config.Log.Check(level, "closing a connection"); entry != nil {
		entry.Write(zap.Stringer("client", c.call.Remote), zap.String("client_id", c.call.ClientID), zap.Error(cause))
	}
}
