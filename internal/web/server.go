// Package web is the HTTP port: its limits, its logins, and the table of its routes.
//
// Invariants:
//   - Every route has a rule. What is not in the table is not served.
//   - Until the node knows its users, only public routes answer.
//   - A handler that is not public runs only for a caller, and no page from
//     another site can make a browser change or read anything through it.
//   - A stranger costs a seat, a header and a few seconds, and makes way for others.
package web

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/auth/login"
	"github.com/quiremq/quire/internal/raftmeta"
)

const (
	// headerTimeout bounds the TLS handshake, and then the header.
	headerTimeout  = 5 * time.Second
	requestTimeout = 10 * time.Second
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 16 << 10

	// MaxBodyBytes bounds a request's body.
	MaxBodyBytes = 128 << 10
	// MaxConnections is how many the port keeps open, if there are files enough.
	MaxConnections = 256
)

// Config is what the port needs. Guard and Logins are not asked about anyone before Admit.
type Config struct {
	Guard       *auth.Guard
	Logins      *login.Authenticator
	Connections int
	Log         *zap.Logger
	// Hosts are the names, in lower case, by which a browser may come while no login is needed.
	Hosts []string
	// Home, if set, is where a browser that opens / is sent.
	Home string
}

// Server serves one socket.
type Server struct {
	cfg    Config
	server *http.Server
	mux    *http.ServeMux
	seats  *seats
	// view may be read once admitting is set.
	view      func() *raftmeta.View
	admitting atomic.Bool

	mu       sync.Mutex
	patterns []string
}

// NewServer returns a server with no routes.
func NewServer(cfg Config) *Server {
	s := &Server{cfg: cfg, mux: http.NewServeMux(), seats: newSeats(cfg.Connections)}
	s.server = &http.Server{
		Handler:           http.HandlerFunc(s.route),
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       requestTimeout,
		WriteTimeout:      requestTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ConnContext:       s.seats.enter,
		ConnState:         s.seats.follow,
		ErrorLog:          newErrorLog(cfg.Log),
		// A seat stands for one request at a time.
		Protocols: new(http.Protocols),
	}
	s.server.Protocols.SetHTTP1(true)
	return s
}

// Serve returns nil after Close.
func (s *Server) Serve(socket net.Listener) error {
	if err := s.server.Serve(socket); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Close closes the socket and every connection.
func (s *Server) Close() error { return s.server.Close() }

// Admit opens the routes that are not public. It is called once, when the metadata has caught up.
func (s *Server) Admit(view func() *raftmeta.View) {
	s.view = view
	s.admitting.Store(true)
}

// Handle adds a route, by a pattern of http.ServeMux. It is the only way to.
func (s *Server) Handle(pattern string, rule Rule, handler http.Handler) {
	switch {
	case rule.public:
	case rule.allows == nil:
		panic("web: the route " + pattern + " has no rule")
	default:
		handler = s.guarded(rule, handler)
	}
	s.mux.Handle(pattern, handler)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.patterns = append(s.patterns, pattern)
}

// Routes returns the patterns of all routes.
func (s *Server) Routes() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.patterns)
}

func (s *Server) route(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if r.URL.Path == "/" && s.cfg.Home != "" && opensPage(r) {
		w.Header().Set("Location", s.cfg.Home)
		w.WriteHeader(http.StatusFound)
		return
	}
	fallback, pattern := s.mux.Handler(r)
	if pattern == "" && strings.HasSuffix(r.URL.EscapedPath(), "/") && r.URL.Path != "/" { // Scripts for other registries write /subjects/.
		r.URL.Path, r.URL.RawPath = strings.TrimSuffix(r.URL.Path, "/"), strings.TrimSuffix(r.URL.RawPath, "/")
		fallback, pattern = s.mux.Handler(r)
	}
	switch {
	case pattern != "":
		s.mux.ServeHTTP(w, r)
	case !s.admitting.Load(): // It may be yet to come.
		refuseWhileStarting(w)
	default:
		fallback.ServeHTTP(unrouted{w}, r)
	}
}

// unrouted puts a refusal in the place of the mux's own text for 404 and 405.
type unrouted struct{ http.ResponseWriter }

func (u unrouted) WriteHeader(status int) {
	refuse(u.ResponseWriter, status, fmt.Sprintf("HTTP %d %s", status, http.StatusText(status)))
}

func (unrouted) Write(text []byte) (int, error) { return len(text), nil }

type callerKey struct{}

// CallerOf returns who made a request to a route that is not public.
func CallerOf(ctx context.Context) *auth.Caller { return ctx.Value(callerKey{}).(*auth.Caller) }

var refusalCodes = map[int]string{
	http.StatusUnauthorized: "unauthenticated", http.StatusForbidden: "permission_denied",
	http.StatusTooManyRequests: "resource_exhausted", http.StatusServiceUnavailable: "unavailable",
	http.StatusNotFound: "unimplemented",
}

// refuse answers in a shape that is both Connect's and the schema registry's, so that each one's clients have one kind to read.
func refuse(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(struct { // The client may have gone.
		Code    string `json:"code,omitempty"`
		Number  int    `json:"error_code"`
		Message string `json:"message"`
	}{refusalCodes[status], status, message})
}

func refuseWhileStarting(w http.ResponseWriter) {
	refuse(w, http.StatusServiceUnavailable, "the node is starting: try again once it is ready")
}

// errorLog takes what net/http has to say. Anyone can fail a handshake, so that is not worth a warning.
type errorLog struct{ *zap.Logger }

func newErrorLog(to *zap.Logger) *log.Logger { return log.New(errorLog{to}, "", 0) }

func (l errorLog) Write(line []byte) (int, error) {
	if text := strings.TrimSpace(string(line)); strings.Contains(text, "TLS handshake error") {
		l.Debug("a handshake failed", zap.String("error", text))
	} else {
		l.Warn("the HTTP server met an error", zap.String("error", text))
	}
	return len(line), nil
}

// WantsTLS reports whether a response is what a port with TLS says to a plain request.
func WantsTLS(response *http.Response) bool {
	return response.StatusCode == http.StatusBadRequest && response.Proto == "HTTP/1.0" && len(response.Header) == 0
}
