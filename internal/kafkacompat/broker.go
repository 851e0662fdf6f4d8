// Package kafkacompat answers Kafka's requests.
//
// Each request has a file of its name, and routes.go lists them with the versions
// served, which are the ones advertised. A handler authorizes and translates the
// request, calls the core, and maps the outcome to Kafka's codes (errors.go).
// heartbeat.go is a small one; records come in at produce.go and leave at fetch.go.
//
// Invariants:
//   - Until a client has logged in, no handler runs but those of the login.
//   - A request is authorized before it can learn whether a name exists.
//   - A write whose outcome is unknown never gets a code that means "not written".
//
// Nothing here is stored. A connection's login and quotas (session.go) belong to the
// goroutine that starts its requests. Fetch sessions and the budgets are the Broker's.
package kafkacompat

import (
	"cmp"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/auth/login"
	"github.com/quiremq/quire/internal/buffer"
	"github.com/quiremq/quire/internal/fair"
	"github.com/quiremq/quire/internal/groupcoord"
	"github.com/quiremq/quire/internal/kafkacompat/internal/fetchsession"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/partition"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/quota"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/schema"
	"github.com/quiremq/quire/internal/settings"
	"github.com/quiremq/quire/internal/share"
	"github.com/quiremq/quire/internal/subscription"
	"github.com/quiremq/quire/internal/traffic"
	"github.com/quiremq/quire/internal/txn"
)

// Config is what a Broker needs.
type Config struct {
	Meta          *raftmeta.Store
	Session       raftmeta.Session
	Partitions    *partition.Manager
	Groups        *groupcoord.Coordinator
	Transactions  *txn.Coordinator
	Subscriptions *subscription.Cluster
	Schemas       *schema.Registry
	Settings      *settings.Broker
	// FetchBudgetBytes bounds the records held for fetch replies.
	FetchBudgetBytes int64
	// RecodeBudgetBytes bounds the batches that were compressed anew and are not yet written.
	RecodeBudgetBytes int64
	// ListingBytes is the memory that is set aside for a reply whose size is known only once it is built.
	ListingBytes int
	// ShareDispatchers bounds the partitions that share groups read here, each counted once for each group.
	ShareDispatchers int64
	LogDir           LogDir
	// Guard may be nil, and then allows everything.
	Guard  *auth.Guard
	Logins *login.Authenticator
	// Mechanisms has those of each listener whose clients must log in with SASL.
	Mechanisms map[string][]string
	// Quotas may be nil, unless something else on the node charges them too.
	Quotas *quota.Manager
	// Traffic may be nil.
	Traffic *traffic.Meter
	Log     *zap.Logger
	// LogLevel is what Log goes by.
	LogLevel zap.AtomicLevel
}

// Broker is the Kafka face of one node.
type Broker struct {
	meta          *raftmeta.Store
	nodeID        int32
	partitions    *partition.Manager
	groups        *groupcoord.Coordinator
	transactions  *txn.Coordinator
	subscriptions *subscription.Cluster
	shares        *share.Manager
	schemas       *schema.Registry
	settings      *settings.Broker
	log           *zap.Logger
	logLevel      zap.AtomicLevel
	logDir        LogDir
	mux           *protocol.Mux
	traffic       *traffic.Meter

	guard      *auth.Guard
	logins     *login.Authenticator
	mechanisms map[string][]string
	quotas     *quota.Manager

	recodeBudget *buffer.Budget
	fetchBudget  *fair.Pool
	fetchTurns   *buffer.Budget
	// largestFetch keeps a few slow consumers from holding the whole budget.
	largestFetch  int
	fetchSessions *fetchsession.Cache
	listingBytes  int
}

// New returns a broker with all of its routes.
func New(cfg Config) *Broker {
	b := &Broker{
		meta: cfg.Meta, nodeID: cfg.Session.Node, settings: cfg.Settings, partitions: cfg.Partitions,
		groups: cfg.Groups, transactions: cfg.Transactions, subscriptions: cfg.Subscriptions, schemas: cfg.Schemas,
		log: cfg.Log, logLevel: cmp.Or(cfg.LogLevel, zap.NewAtomicLevel()), logDir: cfg.LogDir,
		mux: protocol.NewMux(), traffic: cmp.Or(cfg.Traffic, new(traffic.Meter)),

		guard:      cmp.Or(cfg.Guard, auth.NewGuard(false, cfg.Meta.View, auth.NewAudit(nil))),
		logins:     cfg.Logins,
		mechanisms: cfg.Mechanisms,
		quotas:     cmp.Or(cfg.Quotas, quota.New(quota.Config{View: cfg.Meta.View})),

		recodeBudget:  buffer.NewBudget(cfg.RecodeBudgetBytes),
		fetchBudget:   fair.NewPool(cfg.FetchBudgetBytes),
		fetchTurns:    buffer.NewBudget(cfg.FetchBudgetBytes),
		largestFetch:  int(cfg.FetchBudgetBytes / 4),
		fetchSessions: newFetchSessions(&cfg),
		listingBytes:  cfg.ListingBytes,
	}
	b.shares = b.newShares(&cfg)
	b.routeData(b.mux)
	b.routeAdmin(b.mux)
	b.routeSecurity(b.mux)
	b.routeGroups(b.mux)
	b.routeShares(b.mux)
	b.routeTransactions(b.mux)
	return b
}

// Close ends the broker's own work. It follows the last request.
func (b *Broker) Close() { b.shares.Close() }

// Mux returns the routes, for a protocol.Server.
func (b *Broker) Mux() *protocol.Mux { return b.mux }

// namespace returns the namespace in which a caller's names are looked up.
func (b *Broker) namespace(call *protocol.Call) string { return callerOf(call).Namespace }

// address returns where the caller reaches a node: at the listener named like
// the one it called. It returns nil if the node is nil or has no such listener.
func (b *Broker) address(node *metapb.Node, call *protocol.Call) *metapb.Listener {
	for _, listener := range node.GetListeners() {
		if listener.Name == call.Listener {
			return listener
		}
	}
	return nil
}

func (b *Broker) groupID(call *protocol.Call, name string) groupcoord.GroupID {
	return groupcoord.GroupID{Namespace: b.namespace(call), Name: name}
}

func (b *Broker) transactionalID(call *protocol.Call, name string) txn.ID {
	return txn.ID{Namespace: b.namespace(call), Name: name}
}
