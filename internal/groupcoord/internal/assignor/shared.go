package assignor

import "slices"

// Shared is Uniform for a share group, whose members need not be idle: one that
// would have nothing joins the partition of its topics that has the fewest.
func Shared(topics []int32, members []Member) [][]Partition {
	assignment := Uniform(topics, members)
	joined := make(map[Partition]int)
	// Members that can stay where they were choose first.
	for _, staying := range []bool{true, false} {
		for i, m := range members {
			if len(assignment[i]) > 0 {
				continue
			}
			emptiest := leastJoined(topics, m.Topics, joined)
			if staying {
				emptiest = slices.DeleteFunc(emptiest, func(p Partition) bool { return !slices.Contains(m.Previous, p) })
			}
			if len(emptiest) > 0 {
				assignment[i] = []Partition{emptiest[0]}
				joined[emptiest[0]]++
			}
		}
	}
	return assignment
}

func leastJoined(sizes, topics []int32, joined map[Partition]int) (least []Partition) {
	for _, topic := range topics {
		for index := range sizes[topic] {
			switch p := (Partition{topic, index}); {
			case len(least) == 0 || joined[p] == joined[least[0]]:
				least = append(least, p)
			case joined[p] < joined[least[0]]:
				least = append(least[:0], p)
			}
		}
	}
	return least
}
