// Package remote carries a bookie's requests over the cluster port. A Server
// stands before a bookie, and a Pool reaches the bookies of other nodes.
//
// Invariants:
//   - Every request ends, whatever the peer or the network does.
//   - Only the bookie's own answer is entry.ErrFenced or entry.ErrNoSuchEntry.
//     Whatever goes wrong on the way is entry.ErrUnavailable: outcome unknown.
//   - Nothing is sent twice. Retrying is for the caller, who knows what is safe.
//   - Adds reach a bookie in the order in which they were made. Other requests
//     travel on a second connection, and may overtake them.
//
// Each connection has one goroutine that reads and one that writes. A Pool has
// one more for each bookie, which dials, watches and dials again.
//
// An add goes from peer.go through link_add.go and the outbox to the wire
// (frame.go, message.go), and session.go hands it to the bookie.
package remote
