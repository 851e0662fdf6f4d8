package kafkacompat

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/protocol"
)

// leaderHints sends clients straight to a partition's new owner, without a
// Metadata request and its back-off (KIP-951). It serves one reply.
type leaderHints struct {
	broker *Broker
	call   *protocol.Call
	// wanted is false for versions without hints, in which kmsg would write them all the same.
	wanted bool
	// named are the owners hinted at, whose addresses the reply must carry.
	named []endpoint
}

// endpoint is a broker as one client reaches it.
type endpoint struct {
	id   int32
	host string
	port int32
	rack *string
}

// endpointOf returns false unless the node is a broker that the caller can reach.
func (b *Broker) endpointOf(node *metapb.Node, call *protocol.Call) (endpoint, bool) {
	address := b.address(node, call)
	if address == nil || !node.Broker {
		return endpoint{}, false
	}
	e := endpoint{id: node.Id, host: address.Host, port: address.Port}
	if node.Rack != "" {
		e.rack = &node.Rack
	}
	return e, true
}

// forError returns the owner and epoch to send with an error code, or -1 and -1.
func (h *leaderHints) forError(code int16, topic *metapb.Topic, index int32) (owner, epoch int32) {
	if !h.wanted || topic == nil || code != kerr.NotLeaderForPartition.Code && code != kerr.FencedLeaderEpoch.Code {
		return -1, -1
	}
	view := h.broker.meta.View()
	chain := view.Chain(metapb.ChainID{Topic: topic.ID(), Index: index})
	if chain == nil || view.Node(chain.Owner).GetDown() {
		return -1, -1
	}
	e, ok := h.broker.endpointOf(view.Node(chain.Owner), h.call)
	if !ok {
		return -1, -1
	}
	if !slices.ContainsFunc(h.named, func(named endpoint) bool { return named.id == e.id }) {
		h.named = append(h.named, e)
	}
	return chain.Owner, chain.Epoch
}
