package admin

import (
	"context"
	"sync"

	"connectrpc.com/connect"

	"github.com/quiremq/quire/internal/admin/adminpb/adminpbconnect"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/rpc"
)

// peerService answers for this node.
type peerService struct{ cfg Config }

// peer returns the service of a node, which for this one involves no network.
func (s *service) peer(node *metapb.Node) adminpbconnect.PeerServiceClient {
	if node.Id == s.Session.Node {
		return &peerService{s.Config}
	}
	return remotePeer(s.Dialer, node)
}

func remotePeer(dialer *rpc.Dialer, node *metapb.Node) adminpbconnect.PeerServiceClient {
	return adminpbconnect.NewPeerServiceClient(dialer.HTTPClient(), rpc.URL(node.Address), rpc.Limits())
}

// peerCall is a method of a node's service.
type peerCall[Req, Resp any] func(adminpbconnect.PeerServiceClient, context.Context, *connect.Request[Req]) (*connect.Response[Resp], error)

// askEach calls nodes at once, and waits answerTimeout at most. Each has an answer or a failure at its index.
func askEach[Req, Resp any](ctx context.Context, s *service, nodes []*metapb.Node, call peerCall[Req, Resp], request func(*metapb.Node) *Req) ([]*Resp, []error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	answers, failures := make([]*Resp, len(nodes)), make([]error, len(nodes))
	var asking sync.WaitGroup
	for i, node := range nodes {
		asking.Go(func() {
			if reply, err := call(s.peer(node), ctx, connect.NewRequest(request(node))); err != nil {
				failures[i] = err
			} else {
				answers[i] = reply.Msg
			}
		})
	}
	asking.Wait()
	return answers, failures
}

// addressed returns the node with that id, or with nil those that are up. It needs no metadata leader.
func (s *service) addressed(id *int32) (nodes []*metapb.Node, err error) {
	view := s.Meta.View()
	if id != nil {
		node, err := nodeIn(view, *id)
		return []*metapb.Node{node}, err
	}
	for node := range view.Nodes() {
		if !node.Down || node.Id == s.Session.Node {
			nodes = append(nodes, node)
		}
	}
	return nodes, nil
}

// checkAddressee refuses a call that was meant for a node which had this address before.
func (p *peerService) checkAddressee(id int32) error {
	if id != p.cfg.Session.Node {
		return fail(connect.CodeUnavailable, "node %d has its address now", p.cfg.Session.Node)
	}
	return nil
}

func errNoAnswer(node int32, cause error) error {
	return fail(connect.CodeUnavailable, "node %d did not answer (%s): see quire cluster status", node, message(cause))
}

// viewAt waits for a view that is as new as a caller's.
func (p *peerService) viewAt(ctx context.Context, index uint64) (*raftmeta.View, error) {
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	for {
		changed, view := p.cfg.Meta.Changed(), p.cfg.Meta.View()
		if view.Index() >= index {
			return view, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, fail(connect.CodeUnavailable, "the node's metadata is behind")
		}
	}
}
