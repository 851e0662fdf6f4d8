package ledger

// BytesBetween estimates the payloads from one position up to another, without a
// read: each ledger's bytes are taken to be spread evenly over its positions.
func (s *Snapshot) BytesBetween(from, to int64) (bytes int64) {
	for x := range s.ExtentsFrom(from) {
		if x.First >= to {
			break
		}
		if x.End > x.First {
			bytes += int64(float64(x.Bytes) * float64(min(to, x.End)-max(from, x.First)) / float64(x.End-x.First))
		}
	}
	return bytes
}

// BytesOfLedgersFrom totals the payloads of the ledger that covers a position and of those after it.
func (s *Snapshot) BytesOfLedgersFrom(position int64) (bytes int64) {
	for x := range s.ExtentsFrom(position) {
		bytes += x.Bytes
	}
	return bytes
}
