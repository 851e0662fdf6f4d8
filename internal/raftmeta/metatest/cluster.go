package metatest

import (
	"errors"
	"sync"
	"testing"

	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/rpc"
)

// Member is one node of a cluster on loopback.
type Member struct {
	Store   *raftmeta.Store
	Port    *rpc.Port
	Dialer  *rpc.Dialer
	Address string
}

// NewCluster returns n in-memory voters that have formed a cluster, with no
// nodes registered. They are closed when the test ends.
func NewCluster(tb testing.TB, n int) []*Member {
	tb.Helper()
	members, addresses := make([]*Member, n), make([]string, n)
	for i := range members {
		members[i] = listen(tb)
		addresses[i] = members[i].Address
	}
	failures := make([]error, n)
	var opening sync.WaitGroup
	for i, m := range members {
		opening.Go(func() { failures[i] = m.open(tb, raftmeta.Peering{Voter: true, Join: addresses, BootstrapExpect: n}) })
	}
	opening.Wait()
	if err := errors.Join(failures...); err != nil {
		tb.Fatalf("forming the cluster: %v", err)
	}
	return members
}

// Close stops the member without a word to the others, as a crash would. It may be repeated.
func (m *Member) Close() error {
	err := m.Port.Close()
	m.Dialer.Close()
	if m.Store != nil {
		err = errors.Join(err, m.Store.Close())
	}
	return err
}

func listen(tb testing.TB) *Member {
	tb.Helper()
	port, err := rpc.Listen(rpc.Config{Listen: "127.0.0.1:0"})
	if err != nil {
		tb.Fatalf("opening a cluster port: %v", err)
	}
	m := &Member{Port: port, Dialer: port.NewDialer(), Address: port.Addr().String()}
	tb.Cleanup(func() {
		if err := m.Close(); err != nil {
			tb.Errorf("closing a member: %v", err)
		}
	})
	return m
}

func (m *Member) open(tb testing.TB, peering raftmeta.Peering) (err error) {
	peering.Port, peering.Dialer, peering.Address = m.Port, m.Dialer, m.Address
	m.Store, err = raftmeta.Open(tb.Context(), raftmeta.Config{InMemory: true, Peering: &peering})
	return err
}
