package ledger

import (
	"maps"
	"slices"
	"sync"

	"github.com/quiremq/quire/internal/ledger/internal/placement"
	"github.com/quiremq/quire/internal/metapb"
)

// heldChains is how repair and operators reach the chains that are in use. Its
// lock may be taken under a chain's.
type heldChains struct {
	mu sync.Mutex
	// chains has those that have begun to load and are not closed.
	chains map[metapb.ChainID]*Chain
	// offline has the last failure of those that have not loaded since.
	offline map[metapb.ChainID]loadFailure
}

type loadFailure struct {
	epoch int32
	err   error
	// among is the bookies as they were when the attempt began, if that is known.
	among *placement.Cluster
}

func (h *heldChains) add(c *Chain) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if other := h.chains[c.id]; other == nil || other.epoch <= c.epoch {
		h.chains[c.id] = c
	}
}

func (h *heldChains) remove(c *Chain) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.chains[c.id] == c {
		delete(h.chains, c.id)
	}
}

func (h *heldChains) chain(id metapb.ChainID) *Chain {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.chains[id]
}

func (h *heldChains) all() []*Chain {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Values(h.chains))
}

// noteLoad records why a chain is offline, or with no error that it is not.
func (h *heldChains) noteLoad(id metapb.ChainID, outcome loadFailure) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.offline[id].epoch > outcome.epoch:
	case outcome.err == nil:
		delete(h.offline, id)
	default:
		h.offline[id] = outcome
	}
}

// reloadOffline starts loading the chains that are offline, so that none is reported so for longer than it is.
func (h *heldChains) reloadOffline() {
	h.mu.Lock()
	var offline []*Chain
	for id := range h.offline {
		if c := h.chains[id]; c != nil {
			offline = append(offline, c)
		}
	}
	h.mu.Unlock()
	for _, c := range offline {
		c.mu.Lock()
		if !c.loaded && !c.working && !c.closed {
			_ = c.startLoadLocked() // It has just been tried, or the client is closed.
		}
		c.mu.Unlock()
	}
}
