// Package crash_test kills nodes and cuts their power under load, and checks
// that nothing acknowledged is lost, doubled or reordered.
package crash_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// stamp identifies a record within its partition.
type stamp struct{ producer, serial int }

// observation is a record that a client was told is at an offset.
type observation struct {
	stamp
	offset int64
}

// anomalies compares a partition's final log with what producers had
// acknowledged and a consumer saw. Each producer's serials start at 0.
func anomalies(log []stamp, observed []observation) (found []string) {
	next := map[int]int{}
	for offset, s := range log {
		if s.serial < next[s.producer] {
			found = append(found, fmt.Sprintf("doubled or reordered: %+v at offset %d", s, offset))
			continue
		}
		if s.serial > next[s.producer] {
			found = append(found, fmt.Sprintf("skipped: what precedes %+v at offset %d", s, offset))
		}
		next[s.producer] = s.serial + 1
	}
	for _, o := range observed {
		if o.offset >= int64(len(log)) || log[o.offset] != o.stamp {
			found = append(found, fmt.Sprintf("lost or moved: %+v from offset %d", o.stamp, o.offset))
		}
	}
	return found
}

func TestTheCheckerFindsEachAnomaly(t *testing.T) {
	a0, a1, b0 := stamp{0, 0}, stamp{0, 1}, stamp{1, 0}
	observed := []observation{{a0, 0}, {a1, 2}}
	if found := anomalies([]stamp{a0, b0, a1}, observed); found != nil {
		t.Errorf("a good history has %q", found)
	}
	for _, tc := range []struct {
		want string
		log  []stamp
	}{
		{"lost", []stamp{a0, b0}},
		{"moved", []stamp{a0, a1, b0}},
		{"doubled", []stamp{a0, b0, a1, a1}},
		{"reordered", []stamp{a1, b0, a0}},
		{"skipped", []stamp{a0, b0, a1, {1, 2}}},
	} {
		found := anomalies(tc.log, observed)
		if !slices.ContainsFunc(found, func(s string) bool { return strings.Contains(s, tc.want) }) {
			t.Errorf("%v has %q, want %q", tc.log, found, tc.want)
		}
	}
}
