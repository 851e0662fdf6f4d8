// Package bookie is the storage node: it keeps the entries of many ledgers in
// one shared log, with an index that can be rebuilt from that log.
//
// Invariants:
//   - An add or a fence is answered only once it is synced and readable.
//   - A fence follows in the log every ordinary add that was admitted before
//     it, and none is admitted after it.
//   - "No such entry" is said only when no damage can have hidden one.
//   - A ledger is dropped only on the word of the cluster's metadata, and a
//     file only once a durable index has no use for it.
//   - After a failed write or sync nothing is written again. Reads go on.
//
// The decisions are step functions in internal/decide; this package drives
// them. Two lanes take turns to write groups, a committer indexes those and
// answers their waiters, and a checker spares recovery adds a second write. A
// watcher drops ledgers and measures the disk, a sweeper checkpoints and
// deletes files, a rewriter empties files that are nearly dead, and a scrubber
// looks for damage. Close ends them all.
//
// Start at add.go, and follow an add through the lanes in pipeline.go to
// committer.go. The other goroutines too have files of their names. Under internal,
// logdir and logfile write the log, catalog keeps index true to it and replays
// it at a start, and reader serves reads. docs/formats.md has the formats.
package bookie
