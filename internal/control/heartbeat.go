package control

import (
	"cmp"
	"context"
	"time"

	"connectrpc.com/connect"

	"github.com/quiremq/quire/internal/control/internal/controlpb"
	"github.com/quiremq/quire/internal/control/internal/controlpb/controlpbconnect"
	"github.com/quiremq/quire/internal/control/internal/decide"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/rpc"
)

const (
	heartbeatInterval = 100 * time.Millisecond
	// heartbeatTimeout bounds the heartbeats in flight. They do not wait for
	// each other, or a leader that hangs would delay those to its successor.
	heartbeatTimeout = 2 * time.Second
)

// beat sends one heartbeat, unless this node leads.
func (c *Controller) beat(ctx context.Context) {
	view := c.cfg.Meta.View()
	address, known := c.cfg.Meta.Leader()
	c.mu.Lock()
	c.self = cmp.Or(view.Node(c.cfg.Session.Node), c.self)
	c.acceptLocked(standingOf(c.cfg.Session, view))
	if known {
		c.leader = address
	}
	address = c.leader
	c.mu.Unlock()
	if address != "" && !c.cfg.Meta.IsLeader() {
		c.tasks.Go(func() { c.send(ctx, address, view.Index()) })
	}
}

func (c *Controller) send(ctx context.Context, address string, index uint64) {
	ctx, cancel := context.WithTimeout(ctx, heartbeatTimeout)
	defer cancel()
	client := controlpbconnect.NewControlServiceClient(c.cfg.Dialer.HTTPClient(), rpc.URL(address), rpc.Limits())
	reply, err := client.Heartbeat(ctx, connect.NewRequest(&controlpb.HeartbeatRequest{
		Node: c.cfg.Session.Node, Session: c.cfg.Session.Token, Index: index,
	}))
	if err != nil {
		return // Raft reports a leader that cannot be reached.
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.acceptLocked(reply.Msg.Standing)
	if reply.Msg.Leading {
		c.machine.Answered(address)
	} else if reply.Msg.Leader != "" {
		c.leader = reply.Msg.Leader
	}
}

func (c *Controller) acceptLocked(standing controlpb.HeartbeatResponse_Standing) {
	switch standing {
	case controlpb.HeartbeatResponse_REMOVED:
		// A node that was away has not seen its decommission, but only a diskless one is removed without.
		if c.self.GetDecommissioning() || c.self.GetBookie() != 0 || c.self.GetMeta() {
			c.expel(ErrRemoved)
		} else {
			c.expel(errForgotten)
		}
	case controlpb.HeartbeatResponse_REPLACED:
		c.expel(errReplaced)
	case controlpb.HeartbeatResponse_MEMBER:
	}
}

// standingOf needs a view that is no older than the session's registration.
func standingOf(session raftmeta.Session, view *raftmeta.View) controlpb.HeartbeatResponse_Standing {
	switch node := view.Node(session.Node); {
	case node == nil:
		return controlpb.HeartbeatResponse_REMOVED
	case node.Session != session.Token:
		return controlpb.HeartbeatResponse_REPLACED
	default:
		return controlpb.HeartbeatResponse_MEMBER
	}
}

// receiver serves heartbeats.
type receiver struct{ *Controller }

// Heartbeat also tells a node that it was removed, which Raft no longer would.
func (r receiver) Heartbeat(_ context.Context, req *connect.Request[controlpb.HeartbeatRequest]) (*connect.Response[controlpb.HeartbeatResponse], error) {
	view := r.cfg.Meta.View()
	session := raftmeta.Session{Node: req.Msg.Node, Token: req.Msg.Session}
	r.mu.Lock()
	r.machine.Heard(decide.Heartbeat{Session: session, Index: req.Msg.Index}, view)
	r.mu.Unlock()

	reply := &controlpb.HeartbeatResponse{Leading: r.cfg.Meta.IsLeader()}
	if view.Index() >= req.Msg.Index {
		reply.Standing = standingOf(session, view)
	}
	if address, known := r.cfg.Meta.Leader(); known && !reply.Leading {
		reply.Leader = address
	}
	return connect.NewResponse(reply), nil
}
