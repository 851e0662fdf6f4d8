// Package records reads and writes a topic's records for the admin API. The node that is called asks the
// partitions' owners, and each of those puts the request to its own Kafka handlers in the caller's name.
//
// Invariants:
//   - Nothing here touches a partition. So what holds for Fetch and Produce holds for these calls.
//   - An owner's reply fits the memory that the asking node has set aside for it.
//   - A batch is sent again only if it was certainly not written, and none is sent after one that failed.
package records

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"connectrpc.com/connect"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/admin/adminpb/adminpbconnect"
	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/fair"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/rpc"
	"github.com/quiremq/quire/internal/schema"
	"github.com/quiremq/quire/internal/settings"
)

const (
	// CallTimeout bounds a whole call, and with it how long a slow client holds the memory of its reply.
	CallTimeout = time.Minute
	// askTimeout bounds one request to an owner, which a quota may hold for 20 s.
	askTimeout = 25 * time.Second
	retryPause = 100 * time.Millisecond
	// maxRecords bounds those of one call.
	maxRecords = 1000

	seeStatus = "see quire cluster status"
)

// Kafka answers a request for a caller, as the broker would on a connection. The response is
// valid only until take returns. An error means that nothing was read or written.
type Kafka func(ctx context.Context, caller *auth.Caller, req kmsg.Request, take func(kmsg.Response)) error

// Config is what a Service needs.
type Config struct {
	Meta     *raftmeta.Store
	Node     int32
	Port     *rpc.Port
	Dialer   *rpc.Dialer
	Guard    *auth.Guard
	Settings *settings.Broker
	Schemas  *schema.Registry
	// Kafka is nil without the broker role.
	Kafka Kafka
	// MemoryBytes bounds what the calls hold together.
	MemoryBytes int64
}

// Service answers the calls at one node.
type Service struct {
	cfg    Config
	memory memory
	self   *owner
}

// New returns a service, and has the cluster port answer for this node's partitions.
func New(cfg Config) *Service {
	s := &Service{cfg: cfg, memory: memory{fair.NewPool(max(cfg.MemoryBytes, leastMemoryBytes))}}
	s.self = &owner{meta: cfg.Meta, kafka: cfg.Kafka, memory: s.memory}
	cfg.Port.Handle(adminpbconnect.NewRecordPeerServiceHandler(s.self, rpc.Limits()))
	return s
}

// Target is a topic that a caller has been allowed to use.
type Target struct {
	Caller *auth.Caller
	// Namespace and Name are what the caller knows it by. If it is shared, the stored Topic has others.
	Namespace, Name string
	Topic           *metapb.Topic
}

func (t Target) errand(view *raftmeta.View) *adminpb.Errand {
	return &adminpb.Errand{
		UserNamespace: t.Caller.Namespace, User: t.Caller.Name, Host: t.Caller.Host, Via: t.Caller.Via,
		Namespace: t.Namespace, Topic: t.Name, ViewIndex: view.Index(),
	}
}

func callerOf(errand *adminpb.Errand) *auth.Caller {
	host, _ := netip.ParseAddr(errand.GetHost()) // Without one, only the ACLs for any host count.
	caller := auth.NewCaller(auth.Principal{Namespace: errand.GetUserNamespace(), Name: errand.GetUser()}, host, errand.GetVia())
	if errand.GetNamespace() != caller.Namespace {
		return caller.AsManagerOf(errand.GetNamespace())
	}
	return caller
}

func (t Target) checkPartition(index int32) error {
	if index < 0 || index >= t.Topic.Partitions {
		return fail(connect.CodeNotFound, "topic %q has no partition %d: the numbers run from 0 to %d", t.Name, index, t.Topic.Partitions-1)
	}
	return nil
}

// isGone also holds once a shared topic is shared no longer.
func (t Target) isGone(view *raftmeta.View) bool {
	return view.TopicIn(t.Namespace, t.Topic.ID()) == nil
}

// ownerOf returns the node that serves a partition, or else why none does for now.
func (t Target) ownerOf(view *raftmeta.View, index int32) (node *metapb.Node, failure string) {
	if chain := view.Chain(metapb.ChainID{Topic: t.Topic.ID(), Index: index}); chain != nil {
		node = view.Node(chain.Owner)
	}
	if node == nil || node.Down {
		return nil, "the partition has no broker that is up: " + seeStatus
	}
	return node, ""
}

// at returns a node's service, which for this one involves no network.
func (s *Service) at(node *metapb.Node) adminpbconnect.RecordPeerServiceClient {
	if node.Id == s.cfg.Node {
		return s.self
	}
	return adminpbconnect.NewRecordPeerServiceClient(s.cfg.Dialer.HTTPClient(), rpc.URL(node.Address), rpc.Limits())
}

func fail(code connect.Code, format string, args ...any) error {
	return connect.NewError(code, fmt.Errorf(format, args...))
}
