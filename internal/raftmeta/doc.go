// Package raftmeta keeps a cluster's metadata in Raft: its nodes and topics,
// each partition's owner and chain of ledgers, and the id counters.
//
// Invariants:
//   - State changes only by commands, which are deterministic and conditional,
//     change everything or nothing, and are safe to retry.
//   - Every safety decision is made in the state machine. A View may lag, so it
//     is fit for hints and for facts that never revert, such as Released.
//   - A ledger never reopens, and no ledger or producer id is given out twice.
//   - A View and the records in it never change. Callers must not modify them.
//   - A replica that meets a command it cannot read applies nothing after it.
//   - No command enters the log before the cluster has reached its level.
//   - A server's id is random and lives on its disk. Once a server belongs to a
//     cluster it never founds or joins another.
//   - Only the leader changes Raft's configuration, one server at a time, and
//     never so that the voters lack a live majority.
//   - No decision on safety rests on an address, or on who seems to lead.
//
// Raft's apply goroutine owns the one mutable state, and publishes a
// copy-on-write View of it after each batch of commands.
//
// The state machine starts in state.go. Its commands are in state_*.go, and what
// can be read of it in view*.go. The Raft server starts in store.go, and a
// command's way to it in propose.go. forming.go and membership.go decide who
// belongs to the cluster, and restore.go is the way back from a lost quorum.
package raftmeta
