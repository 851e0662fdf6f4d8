package chaos_test

import (
	"path"
	"slices"
	"strings"
	"time"

	"github.com/quiremq/quire/integration/internal/harness"
)

// coverage is what tiering was seen to do among the faults. It is looked at only after each, so these are lower bounds.
type coverage struct {
	uploaded, deleted, interrupted, rereads int
	// evictions counts the faults after which more records were evicted than before.
	evictions int

	objects []string
	evicted int64
}

func isMarker(key string) bool { return strings.HasPrefix(path.Base(key), "store-") }

func countMissing(keys, from []string) int {
	return len(slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return isMarker(key) || slices.Contains(from, key) }))
}

func (c *cluster) surveyTiers() {
	objects, _ := c.listStore()
	evicted, seen := c.load.Evicted(), &c.tested
	seen.uploaded += countMissing(objects, seen.objects)
	seen.deleted += countMissing(seen.objects, objects)
	if evicted > seen.evicted {
		seen.evictions++
	}
	seen.objects, seen.evicted = objects, evicted
}

// checkCoverage fails a round that would have passed without tiering. One of very few faults may be over too soon.
func (c *cluster) checkCoverage(faults int) {
	for _, count := range []struct {
		what       string
		got, least int
	}{
		{"objects uploaded", c.tested.uploaded, faults},
		{"objects deleted", c.tested.deleted, faults / 2},
		{"uploads interrupted", c.tested.interrupted, 1},
		{"faults with evictions", c.tested.evictions, faults / 4},
		{"old records read again", c.tested.rereads, faults},
	} {
		if c.t.Logf("%s: %d", count.what, count.got); count.got < count.least && faults >= len(basicFaults) {
			c.t.Errorf("too little was tested: want at least %d %s", count.least, count.what)
		}
	}
}

// awaitEmptyStore follows the deletion of the topics.
func (c *cluster) awaitEmptyStore() {
	for deadline := time.Now().Add(harness.Patience); ; time.Sleep(100 * time.Millisecond) {
		objects, unfinished := c.listStore()
		if len(objects) == 1 && isMarker(objects[0]) && len(unfinished) == 0 {
			return
		}
		if c.checkAllRunning(); time.Now().After(deadline) {
			c.t.Fatalf("the store should have only its marker, and has %v and the unfinished %v", objects, unfinished)
		}
	}
}
