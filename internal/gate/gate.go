// Package gate has costly work take turns, so that no one party can keep the others waiting.
package gate

import (
	"context"
	"sync"
)

// Gate lets so many through at once, and fewer of any one party, each in the order of arrival.
type Gate struct {
	// all is nil if only the parties are limited.
	all  chan struct{}
	each int

	mu sync.Mutex
	// lanes has the parties that are inside or waiting.
	lanes map[string]*lane
}

type lane struct {
	inside chan struct{}
	users  int
}

// New returns a gate for so many in all, where 0 means any number, and so many of each party.
func New(all, each int) *Gate {
	g := &Gate{each: each, lanes: map[string]*lane{}}
	if all > 0 {
		g.all = make(chan struct{}, all)
	}
	return g
}

// Enter reports false if ctx ends first.
func (g *Gate) Enter(ctx context.Context, party string) (leave func(), ok bool) {
	l := g.join(party)
	take := func(places chan struct{}) bool {
		select {
		case places <- struct{}{}:
			return true
		case <-ctx.Done():
			return false
		}
	}
	if !take(l.inside) {
		g.part(party, l)
		return nil, false
	}
	ok = g.all == nil || take(g.all)
	leave = func() {
		if ok && g.all != nil {
			<-g.all
		}
		<-l.inside
		g.part(party, l)
	}
	if !ok {
		leave()
		return nil, false
	}
	return leave, true
}

func (g *Gate) join(party string) *lane {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.lanes[party] == nil {
		g.lanes[party] = &lane{inside: make(chan struct{}, g.each)}
	}
	g.lanes[party].users++
	return g.lanes[party]
}

func (g *Gate) part(party string, l *lane) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if l.users--; l.users == 0 {
		delete(g.lanes, party)
	}
}
