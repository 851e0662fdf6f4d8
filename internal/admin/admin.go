// Package admin serves the operator's API: status, moves, drains, decommissions,
// accepted losses, offloads, topics, ledgers, subscriptions, tenants, namespaces, users and ACLs. Any node answers, and
// relays to a chain's owner over the cluster port what only the owner can do.
//
// Invariants:
//   - Status needs no metadata leader, and waits for no node beyond a bound.
//   - A change is checked against a view that is current, or is refused.
//   - A loss is accepted only as it was previewed.
//   - A call is served only if it has a rule, and only once that has allowed it.
//   - A change that was made, or may have been, is in the audit log.
//
// An error's message is a sentence for the operator, with what to do next.
//
// Start with Mount. A call passes gate.go, which asks its rule in rules.go, and is then served in the
// file of its subject. It changes the metadata through commit.go, and asks other nodes through peer.go.
package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"connectrpc.com/connect"
	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/admin/adminpb/adminpbconnect"
	"github.com/quiremq/quire/internal/admin/internal/records"
	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/quota"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/rpc"
	"github.com/quiremq/quire/internal/schema"
	"github.com/quiremq/quire/internal/settings"
	"github.com/quiremq/quire/internal/subscription"
	"github.com/quiremq/quire/internal/usage"
	"github.com/quiremq/quire/internal/web"
)

// Prefix is where the API lies on the HTTP port.
const Prefix = "/api"

const (
	// callTimeout bounds a whole call, and commitTimeout each step that needs the metadata leader.
	callTimeout   = 10 * time.Minute
	commitTimeout = 5 * time.Second
)

// Config is what the API needs.
type Config struct {
	Web           *web.Server
	Guard         *auth.Guard
	Port          *rpc.Port
	Dialer        *rpc.Dialer
	Meta          *raftmeta.Store
	Session       raftmeta.Session
	Settings      *settings.Broker
	Subscriptions *subscription.Cluster
	OpenBytes     usage.OpenBytes
	Process       Process
	Quotas        *quota.Manager
	// Bookie is this node's, or nil without that role.
	Bookie entry.Bookie
	// Ledgers and Serve are nil without the broker role.
	Ledgers *ledger.Client
	// Offloads says that this node is a broker with an object store.
	Offloads bool
	// Serve returns once this node has taken over a chain that it owns in the view.
	Serve func(context.Context, *raftmeta.View, *metapb.Chain) error
	Log   *zap.Logger

	// Kafka answers a request as this node's broker would. It is nil without that role.
	Kafka   records.Kafka
	Schemas *schema.Registry
	// RecordBytes bounds the memory of the calls that read and write records.
	RecordBytes int64
}

// service is the API. Its calls to other nodes end at their peerService.
type service struct {
	Config
	records *records.Service
}

// Mount adds the API to the HTTP port, and the calls behind it to the cluster port.
func Mount(cfg Config) {
	cfg.Port.Handle(adminpbconnect.NewPeerServiceHandler(&peerService{cfg}, rpc.Limits()))
	s := &service{Config: cfg}
	s.startRecords()
	_, handler := adminpbconnect.NewAdminServiceHandler(s,
		strictCodecs(), connect.WithReadMaxBytes(records.MaxBodyBytes), connect.WithInterceptors(connect.UnaryInterceptorFunc(s.gate)))
	for procedure := range rules {
		route, call := "POST "+Prefix+procedure, http.StripPrefix(Prefix, handler)
		if carriesRecords(procedure) {
			cfg.Web.Handle(route, web.ByHandler().WithBody(records.MaxBodyBytes), patient(records.CallTimeout, s.records.Budgeted(call)))
		} else {
			cfg.Web.Handle(route, web.ByHandler(), patient(callTimeout, call))
		}
	}
	cfg.Web.Handle("GET "+BackupRoute, web.ForSuperusers("back up metadata").Costly(), patient(callTimeout, http.HandlerFunc(s.backUp)))
}

// patient gives a call more time than other routes have.
func patient(timeout time.Duration, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), timeout)
		defer cancel()
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(timeout + commitTimeout)) // Else the server's own holds.
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}

func fail(code connect.Code, format string, args ...any) error {
	return connect.NewError(code, fmt.Errorf(format, args...))
}

// message returns an error's text without connect's code.
func message(err error) string {
	if connectErr, ok := errors.AsType[*connect.Error](err); ok {
		return connectErr.Message()
	}
	return err.Error()
}

// answer passes on a failure, or else wraps the reply.
func answer[Reply any](reply *Reply, err error) (*connect.Response[Reply], error) {
	if err != nil {
		return nil, err
	}
	return connect.NewResponse(reply), nil
}
