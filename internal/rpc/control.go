package rpc

import (
	"context"
	"math"
	"net"
	"net/http"
	"time"

	"connectrpc.com/connect"
	"go.uber.org/zap"
)

const (
	maxMessageBytes = 64 << 20
	maxHeaderBytes  = 16 << 10
	maxCalls        = 4096 // at once, on one connection
	// A Control connection is pinged when it has been quiet for pingAfter, and
	// dropped, with the calls on it, if that gets no answer in pingTimeout.
	pingAfter   = time.Second
	pingTimeout = 3 * time.Second
	idleTimeout = time.Minute
	// clusterHeader repeats the caller's cluster id with every call, since a
	// connection may date from before either end knew its own.
	clusterHeader = "Quire-Cluster"
)

// URL returns the base URL of the connect services at a cluster address.
func URL(address string) string { return "http://" + address }

// Limits bounds the size of messages, for clients and handlers alike. It also
// turns compression off, which between nodes costs more than it saves.
func Limits() connect.Option {
	return connect.WithOptions(
		connect.WithReadMaxBytes(maxMessageBytes),
		connect.WithSendMaxBytes(maxMessageBytes),
		connect.WithCompressMinBytes(math.MaxInt),
	)
}

// Handle adds a connect service to the Control channel, at any time. Until then
// its callers get connect.CodeUnimplemented.
func (p *Port) Handle(path string, h http.Handler) { p.mux.Handle(path, h) }

func (p *Port) serveControl() {
	errorLog, _ := zap.NewStdLogAt(p.log, zap.WarnLevel) // It fails only for an unknown level.
	p.control = &http.Server{
		Handler:           http.HandlerFunc(p.serveCall),
		Protocols:         onlyHTTP2(),
		HTTP2:             http2Config(),
		ReadHeaderTimeout: handshakeTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          errorLog,
	}
	l := p.Accept(Control, "")
	p.tasks.Go(func() { _ = p.control.Serve(l) }) // It ends only when l is closed.
}

func (p *Port) serveCall(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	cluster := p.cluster
	p.mu.Unlock()
	if caller := r.Header.Get(clusterHeader); differ(cluster, caller) {
		refusal := connect.NewError(connect.CodeUnavailable, hello{cluster: caller}.refusal(wrongCluster, cluster))
		_ = connect.NewErrorWriter().Write(w, r, refusal) // The caller has gone.
		return
	}
	p.mux.ServeHTTP(w, r)
}

// HTTPClient returns the client for connect services at a URL.
func (d *Dialer) HTTPClient() connect.HTTPClient { return controlClient{d} }

type controlClient struct{ dialer *Dialer }

func (c controlClient) Do(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set(clusterHeader, c.dialer.cluster.Load().(string))
	return c.dialer.transport.RoundTrip(r)
}

func (d *Dialer) newTransport() *http.Transport {
	return &http.Transport{
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			return d.Dial(ctx, address, Control, "")
		},
		Protocols:              onlyHTTP2(),
		HTTP2:                  http2Config(),
		IdleConnTimeout:        idleTimeout,
		MaxResponseHeaderBytes: maxHeaderBytes,
		DisableCompression:     true,
	}
}

// onlyHTTP2 is "unencrypted" as net/http sees it: TLS lies beneath, in conn.
func onlyHTTP2() *http.Protocols {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	return &protocols
}

func http2Config() *http.HTTP2Config {
	return &http.HTTP2Config{
		MaxConcurrentStreams: maxCalls,
		SendPingTimeout:      pingAfter,
		PingTimeout:          pingTimeout,
		WriteByteTimeout:     pingAfter + pingTimeout,
	}
}
