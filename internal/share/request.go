package share

import (
	"context"
	"time"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/partition"
)

// confirmPatience is how long a request waits for coordinators, once at its start and once at its end.
const confirmPatience = 5 * time.Second

// Request acknowledges records, and then fetches more.
type Request struct {
	Member Member
	Epoch  int32
	// Authorize returns why the member may not read a topic, or nil.
	Authorize func(metapb.TopicID) error
	// Add and Forget change the session's partitions.
	Add, Forget []partition.ID
	Acks        []Acks
	// Renews allows the verdict that renews a lock.
	Renews bool

	// Nothing is fetched unless both Records and MaxBytes are above 0.
	Records, LotSize   int64
	Strict             bool
	MinBytes, MaxBytes int
	MaxWait            time.Duration
}

// Acks is a request's acknowledgements for one partition.
type Acks struct {
	Partition partition.ID
	List      []Acknowledgement
}

// Serve carries out a request. Its context is that of the member's connection.
func (m *Manager) Serve(ctx context.Context, req *Request) (*Reply, error) {
	v, err := m.enter(ctx, req.Member, req.Epoch, req.Add, req.Forget)
	if err != nil {
		return nil, err
	}
	reply := &Reply{m: m, namespace: req.Member.Group.Namespace, byPartition: make(map[partition.ID]*Outcome)}
	m.acknowledge(ctx, req, reply)
	for _, id := range v.added {
		if d := m.existing(dispatcherKey{req.Member.Group, id}); d != nil {
			d.requestStore() // Its cursor may have been moved while nobody read it.
		}
	}
	if req.Records > 0 && req.MaxBytes > 0 && len(v.order) > 0 {
		f := fetch{Manager: m, req: req, reply: reply, session: v.session, wake: make(chan struct{}, 1)}
		f.run(ctx, v.order)
		m.markDeleted(v.session, reply.Outcomes)
	}
	if !req.Renews {
		m.announce(req, v.added, reply)
	}
	if req.Epoch == CloseEpoch {
		m.leave(req.Member, v.session, true)
	}
	reply.confirm(ctx, req.Member.ID)
	return reply, nil
}

func (m *Manager) dispatcherFor(req *Request, id partition.ID) (*dispatcher, error) {
	if err := req.Authorize(id.Topic); err != nil {
		return nil, err
	}
	return m.dispatcher(dispatcherKey{req.Member.Group, id})
}

// announce has a reply name the partitions that are new to its session, as Kafka's does, even if it has not read them.
func (m *Manager) announce(req *Request, added []partition.ID, reply *Reply) {
	for _, id := range added {
		if o := reply.outcome(id); o.Err == nil && len(o.Grants) == 0 {
			_, o.Err = m.dispatcherFor(req, id)
		}
	}
}
