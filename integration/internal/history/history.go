// Package history holds what clients were told while a cluster was being
// harmed, and checks it against what is there in the end. It does no I/O.
package history

import (
	"fmt"
	"time"
)

// NoOffset is what a group has for a partition before its first commit.
const NoOffset int64 = -1

// History is that of a topic with idempotent producers. Its times, like all
// in this package, come from one monotonic clock.
type History struct {
	// Partitions are by number.
	Partitions []Partition
	// Groups names the groups that consume the topic, and so must see all of it.
	Groups   []string
	Healings []Healing
}

// Partition is what happened in one partition.
type Partition struct {
	// Log is what was read back at the end, by offset.
	Log        []Stamp
	Acks       []Ack
	Deliveries []Delivery
	Commits    []Commit
	Lookups    []Lookup
}

// Stamp identifies a record within its partition. A producer counts its serials from 0.
type Stamp struct{ Producer, Serial int32 }

func (s Stamp) String() string { return fmt.Sprintf("record %d of producer %d", s.Serial, s.Producer) }

// Span is the time from a request to its answer.
type Span struct{ Start, End time.Duration }

func (s Span) before(other Span) bool { return s.End < other.Start }

// Ack is a record that its producer was told is at an offset. Producers retry
// until they are told, so every record sent has one.
type Ack struct {
	Span
	Stamp  Stamp
	Offset int64
}

// Delivery is a record that a consumer was given. They are listed in the order of that.
type Delivery struct {
	Group string
	// Turn identifies one member's unbroken hold on the partition.
	Turn   int64
	Stamp  Stamp
	Offset int64
}

// Commit is an attempt to store a group's offset.
type Commit struct {
	Span
	Group  string
	Offset int64
	// Unless it is acknowledged, it may take effect at any time after its start, or never.
	Acknowledged bool
}

// Lookup is an answer about a group's offset.
type Lookup struct {
	Span
	Group  string
	Offset int64
}

// Healing is the time that a cluster was given to work again, from the end of a fault.
type Healing struct {
	Span
	Fault string
}

func (h Healing) covers(s Span) bool { return s.Start >= h.Start && s.End <= h.End }

// Kind is a class of anomaly.
type Kind string

// The kinds of anomaly.
const (
	Lost          Kind = "lost record"
	Unseen        Kind = "unseen record"
	Duplicated    Kind = "duplicated record"
	Reordered     Kind = "reordered record"
	Invented      Kind = "invented record"
	TwoValues     Kind = "two values at one offset"
	CommitLost    Kind = "lost commit"
	CommitRewound Kind = "rewound commit"
	CommitUnknown Kind = "invented commit"
	NoProgress    Kind = "no progress after healing"

	AbortedRead     Kind = "aborted read"
	Torn            Kind = "torn transaction"
	TransactionLost Kind = "lost transaction"
	Hanging         Kind = "hanging transaction"
	HandledTwice    Kind = "input handled twice"
	NeverHandled    Kind = "input never handled"

	KeyLost     Kind = "lost key"
	KeyReturned Kind = "deleted key returned"

	Returned    Kind = "accepted record returned"
	TwoInFlight Kind = "two of a key in flight"
	Overtaken   Kind = "overtaken record"

	BadRecordStored Kind = "bad record stored"
	SchemaLost      Kind = "lost schema"
	SharedID        Kind = "two schemas with one id"

	// Untested is no fault of the cluster's: the run did too little to show that there is none.
	Untested Kind = "too little tested"
)

// Anomaly is something that no correct cluster does.
type Anomaly struct {
	Kind   Kind
	Place  string
	Detail string
}

func (a Anomaly) String() string { return fmt.Sprintf("%s in %s: %s", a.Kind, a.Place, a.Detail) }

// findings collects the anomalies of one place.
type findings struct {
	place string
	found []Anomaly
}

func (f *findings) report(kind Kind, format string, args ...any) {
	f.found = append(f.found, Anomaly{kind, f.place, fmt.Sprintf(format, args...)})
}

// checker finds the anomalies of one partition.
type checker struct {
	*Partition
	findings
}

// Check returns the anomalies of a history whose clients have finished and whose logs have been read back.
func (h *History) Check() []Anomaly {
	return h.check(func(c *checker) {
		c.checkRecords()
		c.checkDeliveries(h.Groups)
	})
}

// CheckUnfinished returns the anomalies that show without the logs, as when the cluster is stuck.
func (h *History) CheckUnfinished() []Anomaly { return h.check(func(*checker) {}) }

func (h *History) check(more func(*checker)) (found []Anomaly) {
	for number := range h.Partitions {
		c := &checker{&h.Partitions[number], findings{place: fmt.Sprint("partition ", number)}}
		more(c)
		c.checkOffsets()
		c.checkTurns()
		c.checkCommits()
		c.checkProgress(h.Healings, h.Groups)
		found = append(found, c.found...)
	}
	return found
}
