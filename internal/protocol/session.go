package protocol

import "context"

// Head is what is known of a request before it is read.
type Head struct {
	Key, Version int16
	// Size is that of the frame.
	Size int
	// ClientID is cut at maxPeekedClientID bytes, and valid only until Admit returns.
	ClientID []byte
}

// Session is what the handlers keep for one connection. Its methods are called
// by the goroutine that runs them.
type Session interface {
	// LoggedIn reports whether the client has proved who it is, or need not. It
	// stays true. Until then the connection has little memory and little time.
	LoggedIn() bool
	// Party names, after the login, those with whom the client shares its limits. It is empty if nobody logs in.
	Party() string
	// Admit judges a request before it is read. It may wait, and the request then
	// holds no memory. An error closes the connection.
	Admit(ctx context.Context, head Head) error
	// Answering sees the reply to a request that is not pipelined, and may change what that points to.
	Answering(key int16, reply Reply)
	// WantsToken reports whether the next frame is a SASL token without a header, as after version 0 of the handshake.
	WantsToken() bool
	// Token answers such a frame. An error closes the connection.
	Token(ctx context.Context, token []byte) ([]byte, error)
	// Close follows the connection's last request.
	Close()
}

// noSession serves handlers that keep nothing.
type noSession struct{}

func (noSession) LoggedIn() bool                                { return true }
func (noSession) Party() string                                 { return "" }
func (noSession) Admit(context.Context, Head) error             { return nil }
func (noSession) Answering(int16, Reply)                        {}
func (noSession) WantsToken() bool                              { return false }
func (noSession) Token(context.Context, []byte) ([]byte, error) { return nil, errBadRequest }
func (noSession) Close()                                        {}
