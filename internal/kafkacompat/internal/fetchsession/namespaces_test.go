package fetchsession

import (
	"testing"

	"github.com/quiremq/quire/internal/auth"
)

func TestNamespaceNeitherFillsTheCacheNorDisplacesAnother(t *testing.T) {
	w := newWorld(t, 4, 1000)
	var clients []*client
	for range 4 {
		clients = append(clients, w.open(50))
	}
	neighbour := &client{world: w, owner: auth.Principal{Namespace: "acme/prod"}}
	_, _ = neighbour.fetch(1)
	clients = append(clients, neighbour)
	for range 3 {
		w.now = w.now.Add(evictionAge / 2)
		w.expectCached(clients...)
	}
	if larger := w.open(10); larger.id != 0 {
		t.Error("a namespace at its limit got one session more")
	}
	w.expectCached(clients...)
}
