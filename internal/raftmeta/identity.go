package raftmeta

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/internal/raftmeta/internal/logstore"
	"github.com/quiremq/quire/internal/raftmeta/internal/peerpb"
)

const logVersion = 1

// Our keys in the stable store, and one of Raft's.
var (
	versionKey    = []byte("QuireVersion")
	serverIDKey   = []byte("QuireServerID")
	membershipKey = []byte("QuireMembership")
	termKey       = []byte("CurrentTerm")
)

// identity is who a server is, and where it belongs.
type identity struct {
	// id is random, so a wiped node never passes for its old self. It is also the
	// server's Raft address, so the log never holds a socket address that may change.
	id raft.ServerID
	// membership has no cluster while the server is empty.
	membership *peerpb.Membership
}

// writeIdentity gives an empty log to a new server: if alone, a new cluster's only voter.
func writeIdentity(log logstore.Backend, alone bool) (identity, error) {
	self := identity{id: raft.ServerID(rand.Text()), membership: new(peerpb.Membership)}
	if alone {
		self.membership = newCluster(string(self.id))
	}
	return self, errors.Join(
		log.SetUint64(versionKey, logVersion),
		log.Set(serverIDKey, []byte(self.id)),
		writeMembership(log, self.membership),
		writeFirstEntry(log, self.id, self.membership.Founders),
	)
}

func writeMembership(log raft.StableStore, membership *peerpb.Membership) error {
	data, err := proto.Marshal(membership)
	if err != nil || len(data) == 0 {
		return err
	}
	return log.Set(membershipKey, data)
}

// writeFirstEntry starts a founder's log, unless that is done. Raft's own
// bootstrap saves the term first, and cannot be finished after a crash.
func writeFirstEntry(log logstore.Backend, self raft.ServerID, founders []string) error {
	if !slices.Contains(founders, string(self)) {
		return nil
	}
	if term, err := log.GetUint64(termKey); term > 0 || err != nil && !errors.Is(err, raftboltdb.ErrKeyNotFound) {
		return err
	}
	var first raft.Configuration
	for _, id := range founders {
		first.Servers = append(first.Servers, raft.Server{Suffrage: raft.Voter, ID: raft.ServerID(id), Address: raft.ServerAddress(id)})
	}
	if err := log.StoreLog(&raft.Log{Index: 1, Term: 1, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(first)}); err != nil {
		return err
	}
	return log.SetUint64(termKey, 1)
}

func readIdentity(log raft.StableStore, path string) (identity, error) {
	version, err := log.GetUint64(versionKey)
	if err != nil {
		return identity{}, damaged(path, fmt.Errorf("format version: %w", err))
	}
	if version > logVersion {
		return identity{}, newerFormat(path)
	}
	id, err := log.Get(serverIDKey)
	if err != nil {
		return identity{}, damaged(path, fmt.Errorf("server id: %w", err))
	}
	self := identity{id: raft.ServerID(id), membership: new(peerpb.Membership)}
	data, err := log.Get(membershipKey)
	if err == nil {
		err = proto.Unmarshal(data, self.membership)
	} else if term, _ := log.GetUint64(termKey); term == 0 && errors.Is(err, raftboltdb.ErrKeyNotFound) {
		err = nil // It has not entered a cluster yet.
	}
	if err != nil {
		return identity{}, damaged(path, fmt.Errorf("membership: %w", err))
	}
	return self, nil
}
