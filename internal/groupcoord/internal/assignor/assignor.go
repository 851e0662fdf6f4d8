// Package assignor shares out partitions among the members of a group.
//
// Topics and members are known by their places in the slices given. Every
// assignor is a pure function, and gives each partition of a topic that has
// subscribers to exactly one of them.
package assignor

import "cmp"

// Partition is one partition of the topic at a place.
type Partition struct {
	Topic, Index int32
}

func compare(a, b Partition) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Index, b.Index))
}

// Member is what an assignor knows of a member.
type Member struct {
	// Topics is what it subscribes to, ascending, and none twice.
	Topics []int32
	// Previous is its last assignment. What it can no longer have is ignored.
	Previous []Partition
}

// Func returns each member's partitions in ascending order, given how many
// partitions each topic has.
type Func func(topics []int32, members []Member) [][]Partition

// Named returns the assignor that clients know by that name, or nil.
func Named(name string) Func {
	switch name {
	case "uniform":
		return Uniform
	case "range":
		return Range
	}
	return nil
}

func countSubscribers(topics []int32, members []Member) []int32 {
	subscribers := make([]int32, len(topics))
	for _, m := range members {
		for _, topic := range m.Topics {
			subscribers[topic]++
		}
	}
	return subscribers
}
