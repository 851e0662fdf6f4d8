// Package ledger stores append-only logs as chains of replicated ledgers.
//
// A Chain is a partition's storage and a StateLog a coordinator's. Both know
// positions and bytes, and nothing of Kafka.
//
// Invariants:
//   - A write is reported done only once it is synced on an ack quorum, and
//     writes are reported in order.
//   - Readers see confirmed entries only, and what one has seen changes only
//     when the owner swaps in a Draft.
//   - After any failed add a chain drops its state, and reloads it as a new
//     owner would: fence, recover, close, replay.
//   - A write that could go on never waits long for Raft.
//   - A chain's owner repairs it. Only AcceptLoss gives anything up.
//   - Bookies drop a ledger that is not deleted only once the metadata names a
//     verified copy of it in the object store.
//
// One mutex guards each chain. Loading and rolling over run on goroutines that
// the Client owns; a chain at rest has none.
//
// Start at chain.go. Three paths lead from there:
//   - A write: chain_write.go queues and stages it, chain_roll.go provides a
//     ledger, and open_ledger.go sends the entry and hears the bookies' answers.
//   - A read: snapshot_read.go tries the caches, and reader.go the bookies or
//     the object. read_wait.go is how a reader waits at the end.
//   - A takeover: chain_load.go has recover.go close the open ledger, and
//     chain_replay.go restore the state.
//
// The rest is built on chains: statelog*.go, draft.go for compaction, repair*.go
// and loss.go (docs/replication.md), and offload*.go and object_*.go
// (docs/tiering.md). These files drive; the decisions are step functions under
// internal. Repair and offload find the chains that are in use in held.go.
package ledger
