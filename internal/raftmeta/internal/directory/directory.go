// Package directory resolves Raft server ids to addresses.
//
// The log cannot be read without a leader, nor a leader elected without
// addresses, so servers pass these on among themselves. Only a server itself
// raises the version of its address, and the highest version wins. A wrong
// address costs time and nothing else, as every connection names its recipient.
package directory

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/quiremq/quire/internal/raftmeta/internal/peerpb"
)

const maxServers = 4096

// Directory is one server's knowledge of where all are. It is safe for concurrent use.
type Directory struct {
	self string

	mu      sync.Mutex
	entries map[string]entry
}

type entry struct {
	*peerpb.Server
	learned time.Time
}

// New returns the directory of the server self, now at address, with what it had stored.
func New(self, address string, stored []*peerpb.Server) *Directory {
	d := &Directory{self: self, entries: map[string]entry{self: {Server: &peerpb.Server{Id: self, Address: address}}}}
	d.Learn("", stored)
	return d
}

// Address returns "" for a server that is not known.
func (d *Directory) Address(id string) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.entries[id].GetAddress()
}

// Servers returns all that are known, by id. The records are shared.
func (d *Directory) Servers() []*peerpb.Server {
	d.mu.Lock()
	defer d.mu.Unlock()
	servers := make([]*peerpb.Server, 0, len(d.entries))
	for _, e := range d.entries {
		servers = append(servers, e.Server)
	}
	slices.SortFunc(servers, func(a, b *peerpb.Server) int { return strings.Compare(a.Id, b.Id) })
	return servers
}

// Learn takes in what sender knows, and returns the other servers whose address is news.
func (d *Directory) Learn(sender string, servers []*peerpb.Server) (moved []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, told := range servers {
		known, ok := d.entries[told.Id]
		switch {
		case told.Id == "" || told.Address == "" || !ok && len(d.entries) >= maxServers:
		case told.Id == d.self:
			d.outbidLocked(told)
		case !ok || told.Version > known.Version || told.Version == known.Version && told.Id == sender:
			d.entries[told.Id] = entry{told, time.Now()}
			if told.Address != known.GetAddress() {
				moved = append(moved, told.Id)
			}
		}
	}
	return moved
}

// outbidLocked keeps this server's own address ahead of any older one that is
// still told, so that its version need not be synced before it is used.
func (d *Directory) outbidLocked(told *peerpb.Server) {
	own, version := d.entries[d.self], told.Version
	if told.Address != own.Address {
		version++
	}
	if version > own.Version {
		d.entries[d.self] = entry{Server: &peerpb.Server{Id: d.self, Address: own.Address, Version: version}}
	}
}

// Forget drops the other servers that are not members, unless they were learned within grace.
func (d *Directory) Forget(isMember func(id string) bool, grace time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for id, e := range d.entries {
		if id != d.self && time.Since(e.learned) > grace && !isMember(id) {
			delete(d.entries, id)
		}
	}
}
