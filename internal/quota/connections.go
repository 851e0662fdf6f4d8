package quota

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/pace"
	"github.com/quiremq/quire/internal/raftmeta"
)

// arrivalPatience is how long Kafka delays a connection before it closes it instead.
const arrivalPatience = time.Second

// ErrNamespaceFull refuses a login.
var ErrNamespaceFull = errors.New("the namespace has as many connections to this broker as its max_connections allows")

// Arrive holds a new connection to its address's rate. An error means that it must be closed.
func (m *Manager) Arrive(ctx context.Context, from netip.Addr) error {
	l := m.limitOfAddress(from)
	if !l.isSet() {
		return nil
	}
	m.mu.Lock()
	b := m.buckets.find(l, time.Now())
	wait := b.debt()
	if wait <= arrivalPatience {
		b.charged++
	}
	if wait > 0 {
		m.counterLocked(m.throttled, raftmeta.DefaultNamespace, l.label).Add(min(wait, arrivalPatience).Seconds())
	}
	m.mu.Unlock()
	if wait > arrivalPatience {
		err := fmt.Errorf("%s connects more than %v times a second", from, l.perSecond)
		m.noteRefusal(raftmeta.DefaultNamespace, l.label, err)
		return err
	}
	if wait > 0 {
		pace.Sleep(ctx, wait)
	}
	return ctx.Err()
}

// Connect counts a connection that has logged in, until its Close.
func (m *Manager) Connect(who auth.Principal) (*Client, error) {
	most := int(m.view().Namespace(who.Namespace).GetPolicy().GetMaxConnections())
	m.mu.Lock()
	full := most > 0 && m.connections[who.Namespace] >= most
	if !full {
		m.connections[who.Namespace]++
	}
	m.mu.Unlock()
	if full {
		err := fmt.Errorf("%w (%d)", ErrNamespaceFull, most)
		m.noteRefusal(who.Namespace, "max_connections", err)
		return nil, err
	}
	return &Client{manager: m, who: who, lastFetched: firstFetchGuess}, nil
}

// Close gives up the connection's place in its namespace.
func (c *Client) Close() {
	m := c.manager
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.connections[c.who.Namespace]--; m.connections[c.who.Namespace] == 0 {
		delete(m.connections, c.who.Namespace)
	}
}
