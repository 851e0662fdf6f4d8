package protocol

import (
	"context"
	"fmt"
	"net"
	"reflect"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/buffer"
	"github.com/quiremq/quire/internal/protocol/internal/layout"
)

// Call is what a handler knows of a request besides its body.
type Call struct {
	// ClientID is empty if the client sent null.
	ClientID string
	// Listener is the name given to Serve.
	Listener      string
	Local, Remote net.Addr
	// Session is what Config.Open returned.
	Session Session
	// Frame holds the bytes that the request's byte slices point into; its
	// strings are copies. They are valid until the handler returns or, for a
	// pipelined request, until it is Done and its Reply has been taken. To keep
	// them longer, retain Frame or clone them. It is nil if nothing points into it.
	Frame *buffer.Buffer
}

// Reply is the answer to a request. With neither Body nor Segments, nothing is
// sent.
type Reply struct {
	// Body is given the request's version, and encoded.
	Body kmsg.Response
	// Segments are, instead, an encoded body, which is written without a copy.
	Segments [][]byte
	// Release, if set, is called once, when the reply is written or abandoned.
	Release func()
	// Hangup closes the connection after this reply and those before it.
	Hangup bool
}

// Pending is a pipelined request that has been started.
type Pending interface {
	// Done is closed when the work has ended. It must be closed eventually.
	Done() <-chan struct{}
	// Deadline is when the reply is taken even if the work goes on, or zero for never.
	Deadline() time.Time
	// Reply is called exactly once, after Done or Deadline, even if the client is gone.
	Reply() Reply
}

// Mux routes requests to handlers by key and version. Register every handler
// before serving.
type Mux struct {
	routes [kmsg.MaxKey + 1]*route
}

// route has either serve or start.
type route struct {
	key, oldest, newest int16
	layouts             *layout.Set
	serve               func(context.Context, *Call, kmsg.Request) Reply
	start               func(context.Context, *Call, kmsg.Request) Pending
}

// NewMux returns a Mux that serves nothing.
func NewMux() *Mux { return new(Mux) }

// Versions lists what is served, in order of key.
func (m *Mux) Versions() []kmsg.ApiVersionsResponseApiKey {
	var versions []kmsg.ApiVersionsResponseApiKey
	for _, r := range m.routes {
		if r != nil {
			versions = append(versions, r.versions())
		}
	}
	return versions
}

// Handle serves the versions from oldest to newest of an ordinary request. As
// in Kafka, it starts once all before it on its connection are answered, and
// nothing after it starts until it returns. It may park: its context is the
// connection's, and ends only when the client goes or the server begins to stop.
func Handle[Req kmsg.Request, Resp kmsg.Response](m *Mux, oldest, newest int16, handler func(context.Context, *Call, Req) Resp) {
	HandleReply(m, oldest, newest, func(ctx context.Context, call *Call, req Req) Reply {
		return Reply{Body: handler(ctx, call, req)}
	})
}

// HandleReply is Handle for a handler that needs all of Reply.
func HandleReply[Req kmsg.Request](m *Mux, oldest, newest int16, handler func(context.Context, *Call, Req) Reply) {
	addRoute[Req](m, oldest, newest).serve = func(ctx context.Context, call *Call, req kmsg.Request) Reply {
		return handler(ctx, call, req.(Req))
	}
}

// HandlePipelined serves a request whose handler only starts the work. Such
// requests start in arrival order and do not wait for each other's replies.
// What has been read is carried out even if the client goes, as one that wants
// no reply may: the context ends only when Shutdown runs out of time.
func HandlePipelined[Req kmsg.Request](m *Mux, oldest, newest int16, handler func(context.Context, *Call, Req) Pending) {
	addRoute[Req](m, oldest, newest).start = func(ctx context.Context, call *Call, req kmsg.Request) Pending {
		return handler(ctx, call, req.(Req))
	}
}

func addRoute[Req kmsg.Request](m *Mux, oldest, newest int16) *route {
	req := reflect.New(reflect.TypeFor[Req]().Elem()).Interface().(Req)
	key := req.Key()
	if m.routes[key] != nil {
		panic(fmt.Sprintf("protocol: %s has two handlers", kmsg.NameForKey(key)))
	}
	if oldest < 0 || oldest > newest || newest > req.MaxVersion() {
		panic(fmt.Sprintf("protocol: %s has no versions %d to %d", kmsg.NameForKey(key), oldest, newest))
	}
	m.routes[key] = &route{key: key, oldest: oldest, newest: newest, layouts: layout.For(key)}
	return m.routes[key]
}

// find returns nil unless the request can be answered. ApiVersions can be at
// any version, or a newer client could not learn what to speak.
func (m *Mux) find(key, version int16) *route {
	if key < 0 || int(key) >= len(m.routes) {
		return nil
	}
	if r := m.routes[key]; r != nil && (r.serves(version) || r.isAPIVersions()) {
		return r
	}
	return nil
}

func (r *route) serves(version int16) bool { return r.oldest <= version && version <= r.newest }
func (r *route) pipelined() bool           { return r.start != nil }
func (r *route) isAPIVersions() bool       { return r.key == kmsg.ApiVersions.Int16() }

func (r *route) versions() kmsg.ApiVersionsResponseApiKey {
	versions := kmsg.NewApiVersionsResponseApiKey()
	versions.ApiKey, versions.MinVersion, versions.MaxVersion = r.key, r.oldest, r.newest
	return versions
}
