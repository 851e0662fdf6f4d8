package history

import (
	"fmt"
	"slices"
)

// Settling is the time that a healthy cluster was given to end the
// transactions that were open, which is longer than their time-out.
type Settling struct {
	Healing
	// Ends has the end offset of each output partition at the start, or NoOffset if none was given.
	Ends map[TopicPartition]int64
	// Stable has the last stable offsets at the end.
	Stable map[TopicPartition]int64
	// Unstable has, for each group, the input partitions whose offset was not stable once.
	Unstable map[string][]int32
}

// Unsettled lists what an open transaction still holds back.
func (s *Settling) Unsettled() (held []string) {
	for partition, end := range s.Ends {
		if end == NoOffset {
			held = append(held, fmt.Sprintf("%v gives no end offset", partition))
		} else if stable := s.Stable[partition]; stable < end {
			held = append(held, fmt.Sprintf("the last stable offset of %v is %d, short of %d", partition, stable, end))
		}
	}
	for group, partitions := range s.Unstable {
		if len(partitions) > 0 {
			held = append(held, fmt.Sprintf("%s has had no stable offset in partitions %v", group, partitions))
		}
	}
	slices.Sort(held)
	return held
}
