package history

import (
	"fmt"
	"slices"
	"time"
)

// Pipeline is the history of a consume-transform-produce load. Each group must
// turn each input into exactly one output in each of the topics.
type Pipeline struct {
	Groups, Topics []string
	// Inputs has the number of records in each partition of the input topic.
	Inputs []int64
	// Transactions are by number.
	Transactions []*Transaction
	// Readers use read_committed. In a finished history each has reached the end of every partition.
	Readers   []Reader
	Lookups   []TransactionLookup
	Healings  []Healing
	Settlings []Settling
}

// Flow is a version of the transaction protocol.
type Flow string

// The flows.
const (
	OldFlow  Flow = "the old flow"
	Version2 Flow = "version 2"
)

// Protocol is a group protocol.
type Protocol string

// The group protocols.
const (
	Classic  Protocol = "the classic protocol"
	Consumer Protocol = "the consumer protocol"
)

// Outcome is how a transaction ended, as far as its worker knows.
type Outcome string

// The outcomes.
const (
	Committed Outcome = "committed"
	// InDoubt is a commit that was asked for and got an error.
	InDoubt Outcome = "in doubt"
	Aborted Outcome = "aborted"
	// Interrupted is a transaction that its worker left for the next instance to abort.
	Interrupted Outcome = "interrupted"
	// Fenced is a transaction whose worker went on after a new instance had started.
	Fenced Outcome = "fenced"
	// Abandoned is a transaction whose id is never used again, so that only its time-out can end it.
	Abandoned Outcome = "abandoned"
)

// Transaction is one attempt to handle some inputs.
type Transaction struct {
	// Span lasts until the outcome is known.
	Span
	Group    string
	Flow     Flow
	Protocol Protocol
	Outputs  []Output
	// Offsets are those that it sent, by input partition.
	Offsets map[int32]int64
	Outcome Outcome
	// CommitAsked is a time before the request to commit, if there was one.
	CommitAsked time.Duration
}

func (t *Transaction) mayHaveCommitted() bool { return t.Outcome == Committed || t.Outcome == InDoubt }

// TopicPartition names a partition.
type TopicPartition struct {
	Topic     string
	Partition int32
}

func (p TopicPartition) String() string { return fmt.Sprintf("%s/%d", p.Topic, p.Partition) }

// Input names a record of the input topic.
type Input struct {
	Partition int32
	Offset    int64
}

// Output is a record that a transaction sent.
type Output struct {
	Input Input
	To    TopicPartition
	// Offset is NoOffset unless the record was acknowledged.
	Offset int64
}

// OutputID is what an output carries: its transaction's number, and its place among that one's outputs.
type OutputID struct{ Transaction, Index int32 }

func (id OutputID) String() string {
	return fmt.Sprintf("output %d of transaction %d", id.Index, id.Transaction)
}

// Reader is what one consumer was given in each partition, in the order of that.
type Reader map[TopicPartition][]Reading

// Reading is an output that a reader was given.
type Reading struct {
	ID     OutputID
	Offset int64
	At     time.Duration
}

// TransactionLookup is an answer about a group's offset in a partition of the input topic.
type TransactionLookup struct {
	Lookup
	Partition int32
	// Transaction is the one that the offset's metadata names, unless that is NoOffset.
	Transaction int32
	// Stable says that the request had require_stable.
	Stable bool
}

// pipelineChecker finds the anomalies of a pipeline.
type pipelineChecker struct {
	*Pipeline
	findings
	// seen counts, for each reader, the distinct outputs of each transaction.
	seen [][]int
	// firstRead has the time at which any reader first got an output of a transaction.
	firstRead map[int32]time.Duration
}

// Check returns the anomalies of a pipeline whose workers and readers have finished.
func (p *Pipeline) Check() []Anomaly {
	c := p.checkSoFar()
	c.checkAtomicity()
	c.checkOffsetsHaveOutputs()
	c.checkInputs()
	for _, gap := range p.Gaps() {
		c.report(Untested, "%s", gap)
	}
	return c.found
}

// CheckUnfinished returns the anomalies that show before the end, as when the cluster is stuck.
func (p *Pipeline) CheckUnfinished() []Anomaly { return p.checkSoFar().found }

func (p *Pipeline) checkSoFar() *pipelineChecker {
	c := &pipelineChecker{Pipeline: p, findings: findings{place: "the pipeline"}, firstRead: map[int32]time.Duration{}}
	for number, reader := range p.Readers {
		c.seen = append(c.seen, c.checkReader(number, reader))
	}
	c.checkOffsetsWereCommitted()
	c.checkOutputsHaveOffsets()
	c.checkProgress()
	for _, s := range p.Settlings {
		for _, what := range s.Unsettled() {
			c.report(Hanging, "%v after %s, %s", s.End-s.Start, s.Fault, what)
		}
	}
	return c
}

// checkProgress demands, within each healing, a whole transaction by each group.
func (c *pipelineChecker) checkProgress() {
	for _, h := range c.Healings {
		for _, group := range c.Groups {
			if !slices.ContainsFunc(c.Transactions, func(t *Transaction) bool {
				return t.Group == group && t.Outcome == Committed && h.covers(t.Span)
			}) {
				c.report(NoProgress, "%s committed no transaction in the %v after %s", group, h.End-h.Start, h.Fault)
			}
		}
	}
}

// Gaps lists what has yet to happen for a clean history to mean anything. A
// transaction counts only if the cluster had stored an output of it.
func (p *Pipeline) Gaps() (gaps []string) {
	demand := func(what string, matches func(*Transaction) bool) {
		if !slices.ContainsFunc(p.Transactions, func(t *Transaction) bool {
			return matches(t) && slices.ContainsFunc(t.Outputs, func(o Output) bool { return o.Offset != NoOffset })
		}) {
			gaps = append(gaps, "no transaction was "+what)
		}
	}
	for _, flow := range []Flow{OldFlow, Version2} {
		for _, protocol := range []Protocol{Classic, Consumer} {
			demand(fmt.Sprintf("committed in %s with %s", flow, protocol), func(t *Transaction) bool {
				return t.Flow == flow && t.Protocol == protocol && t.Outcome == Committed
			})
		}
		for _, outcome := range []Outcome{Aborted, Abandoned, Fenced} {
			demand(fmt.Sprintf("%s in %s", outcome, flow), func(t *Transaction) bool { return t.Flow == flow && t.Outcome == outcome })
		}
	}
	return gaps
}
