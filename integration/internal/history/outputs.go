package history

import "slices"

// checkReader demands that a reader gets outputs once, where they were written,
// and only after their commit was asked for. It counts them by transaction.
func (c *pipelineChecker) checkReader(number int, reader Reader) (seen []int) {
	seen = make([]int, len(c.Transactions))
	given := map[OutputID]bool{}
	for partition, readings := range reader {
		for i, r := range readings {
			t, output := c.output(r.ID)
			switch {
			case output == nil || output.To != partition:
				c.report(Invented, "reader %d got %v at offset %d of %v, where it was never sent", number, r.ID, r.Offset, partition)
				continue
			case given[r.ID]:
				c.report(Duplicated, "reader %d got %v again, at offset %d of %v", number, r.ID, r.Offset, partition)
				continue
			case !t.mayHaveCommitted():
				c.report(AbortedRead, "reader %d got %v at offset %d of %v; it was %s in %s", number, r.ID, r.Offset, partition, t.Outcome, t.Flow)
				continue
			case r.At < t.CommitAsked:
				c.report(AbortedRead, "reader %d got %v at %v, while it was still open", number, r.ID, r.At)
			case output.Offset != NoOffset && output.Offset != r.Offset:
				c.report(TwoValues, "reader %d got %v at offset %d of %v; it was acknowledged at %d", number, r.ID, r.Offset, partition, output.Offset)
			case i > 0 && r.Offset <= readings[i-1].Offset:
				c.report(Reordered, "reader %d got offset %d of %v after %d", number, r.Offset, partition, readings[i-1].Offset)
			}
			given[r.ID] = true
			seen[r.ID.Transaction]++
			if first, ok := c.firstRead[r.ID.Transaction]; !ok || r.At < first {
				c.firstRead[r.ID.Transaction] = r.At
			}
		}
	}
	return seen
}

func (c *pipelineChecker) transaction(number int32) *Transaction {
	if number < 0 || int(number) >= len(c.Transactions) {
		return nil
	}
	return c.Transactions[number]
}

func (c *pipelineChecker) output(id OutputID) (*Transaction, *Output) {
	t := c.transaction(id.Transaction)
	if t == nil || id.Index < 0 || int(id.Index) >= len(t.Outputs) {
		return nil, nil
	}
	return t, &t.Outputs[id.Index]
}

func (c *pipelineChecker) wasRead(transaction int32) bool {
	_, ok := c.firstRead[transaction]
	return ok
}

// checkAtomicity demands that every reader gets all of a transaction that was acknowledged, or that anyone got a part of.
func (c *pipelineChecker) checkAtomicity() {
	for number, t := range c.Transactions {
		if t.Outcome != Committed && !c.wasRead(int32(number)) {
			continue
		}
		for reader, seen := range c.seen {
			switch seen[number] {
			case len(t.Outputs):
			case 0:
				c.report(TransactionLost, "reader %d got nothing of transaction %d, %s in %s at %v", reader, number, t.Outcome, t.Flow, t.End)
			default:
				c.report(Torn, "reader %d got %d of the %d outputs of transaction %d, %s in %s at %v",
					reader, seen[number], len(t.Outputs), number, t.Outcome, t.Flow, t.End)
			}
		}
	}
}

// checkInputs demands that, among the transactions that were read, each group has handled each input once.
func (c *pipelineChecker) checkInputs() {
	for _, group := range c.Groups {
		for _, topic := range c.Topics {
			handlers := map[Input][]int{}
			for number, t := range c.Transactions {
				if t.Group != group || !c.wasRead(int32(number)) {
					continue
				}
				for _, o := range t.Outputs {
					if o.To.Topic == topic {
						handlers[o.Input] = append(handlers[o.Input], number)
					}
				}
			}
			for partition, end := range c.Inputs {
				c.checkHandlers(group+" for "+topic, int32(partition), end, handlers)
			}
		}
	}
}

// checkHandlers reports each run of inputs with the same handlers once.
func (c *pipelineChecker) checkHandlers(who string, partition int32, end int64, handlers map[Input][]int) {
	for offset := int64(0); offset < end; offset++ {
		first, by := offset, handlers[Input{partition, offset}]
		for offset+1 < end && slices.Equal(handlers[Input{partition, offset + 1}], by) {
			offset++
		}
		if len(by) == 0 {
			c.report(NeverHandled, "%s skipped offsets %d to %d of partition %d", who, first, offset, partition)
		} else if len(by) > 1 {
			c.report(HandledTwice, "%s handled offsets %d to %d of partition %d in transactions %v", who, first, offset, partition, by)
		}
	}
}
