package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"
)

const (
	httpTimeout        = 10 * time.Second
	httpIdleTimeout    = 2 * time.Minute
	httpMaxHeaderBytes = 64 << 10
)

type phase int32

const (
	starting phase = iota
	serving
	stopping
)

// healthServer answers /healthz, /readyz and /metrics from before the node serves until after it has stopped.
type healthServer struct {
	addr    string
	failure func() error
	phase   atomic.Int32
	routes  *http.ServeMux
	metrics *prometheus.Registry
	server  *http.Server
	running sync.WaitGroup
}

func serveHealth(socket net.Listener, failure func() error, fail func(error), log *zap.Logger) *healthServer {
	h := &healthServer{addr: socket.Addr().String(), failure: failure, metrics: prometheus.NewRegistry()}
	routes := http.NewServeMux()
	h.routes = routes
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { report(w, h.failure()) })
	routes.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) { report(w, h.whyNotReady()) })
	routes.Handle("GET /metrics", promhttp.HandlerFor(h.metrics, promhttp.HandlerOpts{}))
	h.server = &http.Server{
		Handler:        routes,
		ReadTimeout:    httpTimeout,
		WriteTimeout:   httpTimeout,
		IdleTimeout:    httpIdleTimeout,
		MaxHeaderBytes: httpMaxHeaderBytes,
		ErrorLog:       zap.NewStdLog(log),
	}
	h.running.Go(func() {
		if err := h.server.Serve(socket); !errors.Is(err, http.ErrServerClosed) {
			fail(fmt.Errorf("serving HTTP on %s: %w", h.addr, err))
		}
	})
	return h
}

func (h *healthServer) enter(p phase) { h.phase.Store(int32(p)) }

func (h *healthServer) whyNotReady() error {
	if err := h.failure(); err != nil {
		return err
	}
	switch phase(h.phase.Load()) {
	case starting:
		return errors.New("starting")
	case stopping:
		return errors.New("stopping")
	default:
		return nil
	}
}

func (h *healthServer) close(context.Context) error {
	defer h.running.Wait()
	return h.server.Close()
}

func report(w http.ResponseWriter, problem error) {
	if problem != nil {
		http.Error(w, problem.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}
