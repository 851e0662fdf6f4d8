package assignor

// Range cuts each topic into one run for each subscriber, in the members' order,
// the longer runs first. Topics with the same subscribers and as many partitions
// are thus cut alike, so that a member can join them by key.
func Range(topics []int32, members []Member) [][]Partition {
	unserved := countSubscribers(topics, members)
	next := make([]int32, len(topics))
	assignment := make([][]Partition, len(members))
	for i, m := range members {
		for _, topic := range m.Topics {
			share := (topics[topic] - next[topic] + unserved[topic] - 1) / unserved[topic]
			unserved[topic]--
			for range share {
				assignment[i] = append(assignment[i], Partition{Topic: topic, Index: next[topic]})
				next[topic]++
			}
		}
	}
	return assignment
}
