package ledger

// OpenBytes returns the confirmed bytes of each ledger that this broker is
// writing, by id. The metadata learns a ledger's size only when it closes.
func (c *Client) OpenBytes() map[uint64]int64 {
	view, sizes := c.meta.View(), map[uint64]int64{}
	for _, chain := range c.held.all() {
		if record := view.Chain(chain.id); record != nil {
			if state, open := chain.writing(record.LastLedger()); open {
				sizes[state.record.Id] = state.confirmed.Bytes
			}
		}
	}
	return sizes
}
