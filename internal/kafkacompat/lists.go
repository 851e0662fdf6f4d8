package kafkacompat

import "golang.org/x/sync/errgroup"

// proposalsInFlight is how many of one request's commands wait for Raft at
// once, and so how many can share a sync.
const proposalsInFlight = 256

// concurrently returns do's result for each item, in the items' order.
func concurrently[Item, Result any](items []Item, do func(Item) Result) []Result {
	results := make([]Result, len(items))
	var group errgroup.Group
	group.SetLimit(proposalsInFlight)
	for i, item := range items {
		group.Go(func() error {
			results[i] = do(item)
			return nil
		})
	}
	_ = group.Wait() // no function returns an error
	return results
}

// distinct returns the first item for each key, and which keys had more than one.
func distinct[Item any, Key comparable](items []Item, key func(Item) Key) (first []Item, repeated map[Key]bool) {
	repeated = map[Key]bool{}
	for _, item := range items {
		k := key(item)
		_, seen := repeated[k]
		if repeated[k] = seen; !seen {
			first = append(first, item)
		}
	}
	return first, repeated
}

// groupInto returns the element of a reply's list for a key, and adds it if it is missing.
func groupInto[Topic any, Key comparable](topics *[]Topic, places map[Key]int, id Key, blank Topic) *Topic {
	if _, ok := places[id]; !ok {
		places[id], *topics = len(*topics), append(*topics, blank)
	}
	return &(*topics)[places[id]]
}

func setOf[T comparable](items []T) map[T]bool {
	set := make(map[T]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}
