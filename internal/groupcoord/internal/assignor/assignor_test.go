package assignor

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// drawGroup draws members whose previous assignments are lopsided, overlap, and
// name partitions that they cannot have.
func drawGroup(t *rapid.T, alike bool) ([]int32, []Member) {
	topics := rapid.SliceOfN(rapid.Int32Range(1, 12), 1, 70).Draw(t, "topics")
	anyTopic := rapid.Int32Range(0, int32(len(topics)-1))
	members := make([]Member, rapid.IntRange(1, 9).Draw(t, "members"))
	for i := range members {
		members[i].Topics = members[0].Topics
		if i == 0 || !alike {
			members[i].Topics = slices.Compact(slices.Sorted(slices.Values(rapid.SliceOfN(anyTopic, 0, 8).Draw(t, "subscription"))))
		}
	}
	for topic, partitions := range topics {
		holders := rapid.SliceOfN(rapid.IntRange(0, len(members)-1), 0, int(partitions)+1).Draw(t, "holders")
		for index, holder := range holders {
			members[holder].Previous = append(members[holder].Previous, Partition{Topic: int32(topic), Index: int32(index)})
		}
	}
	if !alike {
		members[0].Previous = append(members[0].Previous, members[len(members)-1].Previous...)
	}
	return topics, members
}

func checkComplete(t rapid.TB, topics []int32, members []Member, assignment [][]Partition) {
	t.Helper()
	given := make(map[Partition]bool)
	for i, partitions := range assignment {
		if !slices.IsSortedFunc(partitions, compare) {
			t.Fatalf("member %d has %v, out of order", i, partitions)
		}
		for _, p := range partitions {
			if given[p] || !slices.Contains(members[i].Topics, p.Topic) || p.Index < 0 || p.Index >= topics[p.Topic] {
				t.Fatalf("member %d may not have %v", i, p)
			}
			given[p] = true
		}
	}
	want := 0
	for topic, subscribers := range countSubscribers(topics, members) {
		if subscribers > 0 {
			want += int(topics[topic])
		}
	}
	if len(given) != want {
		t.Fatalf("%d partitions are assigned, want %d", len(given), want)
	}
}

// checkLevel spreads each member's load along every possible hand-over.
func checkLevel(t rapid.TB, topics []int32, members []Member, assignment [][]Partition) {
	t.Helper()
	reaches := make([]int, len(members)) // the greatest load from which a chain leads to the member
	offers := make([]int, len(topics))
	for changed := true; changed; {
		changed = false
		for i, m := range members {
			most := max(reaches[i], len(assignment[i]))
			for _, topic := range m.Topics {
				most = max(most, offers[topic])
			}
			changed, reaches[i] = changed || most != reaches[i], most
			for _, p := range assignment[i] {
				offers[p.Topic] = max(offers[p.Topic], most)
			}
		}
	}
	for i, most := range reaches {
		if most > len(assignment[i])+1 {
			t.Fatalf("member %d has %d partitions, and could relieve one that has %d", i, len(assignment[i]), most)
		}
	}
}

func after(members []Member, assignment [][]Partition) []Member {
	next := slices.Clone(members)
	for i := range next {
		next[i].Previous = assignment[i]
	}
	return next
}

func countKept(members []Member, assignment [][]Partition) (kept int) {
	for i, m := range members {
		for _, p := range m.Previous {
			if _, ok := slices.BinarySearchFunc(assignment[i], p, compare); ok {
				kept++
			}
		}
	}
	return kept
}

func TestUniformIsCompleteLevelAndAtRest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		topics, members := drawGroup(t, false)
		assignment := Uniform(topics, members)
		checkComplete(t, topics, members, assignment)
		checkLevel(t, topics, members, assignment)
		if again := Uniform(topics, after(members, assignment)); !slices.EqualFunc(again, assignment, slices.Equal) {
			t.Fatalf("with nothing changed, %v became %v", assignment, again)
		}
	})
}

func TestUniformMovesTheFewestAmongEqualSubscribers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		topics, members := drawGroup(t, true)
		assignment := Uniform(topics, members)
		checkComplete(t, topics, members, assignment)
		checkLevel(t, topics, members, assignment)

		total := len(slices.Concat(assignment...))
		quota, spare, possible := total/len(members), total%len(members), 0
		for _, m := range members {
			had := len(slices.DeleteFunc(slices.Clone(m.Previous), func(p Partition) bool {
				return !slices.Contains(m.Topics, p.Topic) || p.Index >= topics[p.Topic]
			}))
			possible += min(had, quota)
			if had > quota && spare > 0 {
				possible, spare = possible+1, spare-1
			}
		}
		if kept := countKept(members, assignment); kept != possible {
			t.Fatalf("%d partitions stayed where they were, and %d could have", kept, possible)
		}
	})
}

func TestUniformGivesANewcomerSomeOfEachTopic(t *testing.T) {
	topics, both := []int32{2, 2}, []int32{0, 1}
	got := Uniform(topics, []Member{{Topics: both, Previous: []Partition{{0, 0}, {0, 1}, {1, 0}, {1, 1}}}, {Topics: both}})
	if want := [][]Partition{{{0, 0}, {1, 0}}, {{0, 1}, {1, 1}}}; !reflect.DeepEqual(got, want) {
		t.Fatalf("the assignment is %v, want %v", got, want)
	}
}

func TestRangeCutsEvenRunsInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		topics, members := drawGroup(t, rapid.Bool().Draw(t, "alike"))
		assignment := Range(topics, members)
		checkComplete(t, topics, members, assignment)
		// The cut depends on the counts alone, which is what keeps topics co-partitioned.
		subscribers, rank := countSubscribers(topics, members), make([]int32, len(topics))
		for i, m := range members {
			var want []Partition
			for _, topic := range m.Topics {
				quota, spare := topics[topic]/subscribers[topic], topics[topic]%subscribers[topic]
				start := func(rank int32) int32 { return rank*quota + min(rank, spare) }
				for index := start(rank[topic]); index < start(rank[topic]+1); index++ {
					want = append(want, Partition{Topic: topic, Index: index})
				}
				rank[topic]++
			}
			if !slices.Equal(assignment[i], want) {
				t.Fatalf("member %d has %v, want %v", i, assignment[i], want)
			}
		}
	})
}

// largeShapes are ways for 1,000 members to subscribe to 10,000 partitions.
var largeShapes = []struct {
	name       string
	topics     int32
	subscribes func(rng *rand.Rand, member, topic int32) bool
}{
	{"one topic", 1, func(*rand.Rand, int32, int32) bool { return true }},
	{"alike", 1000, func(*rand.Rand, int32, int32) bool { return true }},
	{"sparse", 1000, func(rng *rand.Rand, _, _ int32) bool { return rng.IntN(200) == 0 }},
	{"nested", 100, func(_ *rand.Rand, member, topic int32) bool { return topic <= member/10 }},
	{"chain", 1000, func(_ *rand.Rand, member, topic int32) bool { return topic == member || topic == member+1 }},
}

func largeGroup(shape int) ([]int32, []Member) {
	s, rng := largeShapes[shape], rand.New(rand.NewPCG(1, 2))
	members := make([]Member, 1000)
	for i := range members {
		for topic := range s.topics {
			if s.subscribes(rng, int32(i), topic) {
				members[i].Topics = append(members[i].Topics, topic)
			}
		}
	}
	return slices.Repeat([]int32{10_000 / s.topics}, int(s.topics)), members
}

func TestUniformDisturbsLittleOfALargeGroup(t *testing.T) {
	for shape, s := range largeShapes[:4] {
		t.Run(s.name, func(t *testing.T) {
			topics, members := largeGroup(shape)
			copy(members, after(members[:999], Uniform(topics, members[:999])))
			assignment := Uniform(topics, members)
			checkComplete(t, topics, members, assignment)
			checkLevel(t, topics, members, assignment)
			had := 0
			for _, m := range members {
				had += len(m.Previous)
			}
			if moved := had - countKept(members, assignment); moved > 100 {
				t.Fatalf("one member more moved %d partitions", moved)
			}
		})
	}
}

// BenchmarkUniform times a group's first assignment, and the one after it doubles.
func BenchmarkUniform(b *testing.B) {
	for shape, s := range largeShapes {
		topics, members := largeGroup(shape)
		doubled := append(after(members[:500], Uniform(topics, members[:500])), members[500:]...)
		for name, group := range map[string][]Member{"first": members, "doubled": doubled} {
			b.Run(s.name+"/"+name, func(b *testing.B) {
				for b.Loop() {
					Uniform(topics, group)
				}
			})
		}
	}
}
