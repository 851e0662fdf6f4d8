// Package simulation runs the real ledger writer, recovery, repair, bookie
// decisions, log format and metadata state machine over a simulated network and
// disk. It has only tests, and lies here because it needs the bookie's internals.
//
// A run has one goroutine and takes every choice from its seed, so a seed
// replays its failure. What is modelled, not real, is the thin drivers around
// those step functions, the bookie's index, and Raft, which is one log that
// each process follows with a lag. docs/testing.md lists the faults and invariants.
package simulation
