package assignor

import (
	"reflect"
	"slices"
	"testing"
)

func TestSharedLeavesNobodyIdleAndKeepsAnAssignmentThatIsEven(t *testing.T) {
	for partitions := range int32(7) {
		var members []Member
		for range 9 {
			members = append(members, Member{Topics: []int32{0}})
			assignment, readers := Shared([]int32{partitions + 1}, members), make([]int, partitions+1)
			for i, given := range assignment {
				for _, p := range given {
					readers[p.Index]++
				}
				if members[i].Previous = given; len(given) == 0 {
					t.Fatalf("member %d is idle in %v", i, assignment)
				}
			}
			if least := slices.Min(readers); least == 0 || slices.Max(readers) > least+1 {
				t.Fatalf("%v is uneven", assignment)
			}
			if again := Shared([]int32{partitions + 1}, members); !reflect.DeepEqual(again, assignment) {
				t.Fatalf("%v became %v", assignment, again)
			}
		}
	}
}
