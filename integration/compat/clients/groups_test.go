package clients

import (
	"errors"
	"maps"
	"slices"
)

func resume(s *scene) {
	topic, d := s.newTopic(), s.start()
	w := s.writer(topic)
	for _, label := range []string{"first", "second"} {
		written := w.write(pairs(label, 100))
		s.subscribe(d, topic, plain)
		s.consume(d, written)
		must(s, d.commitOffsets())
		want(s, "committed offsets", s.groupPosition(topic), positionAfter(written))
		must(s, d.leave())
		s.eventually("the group to be empty", func() bool { return len(s.assignment(topic)) == 0 })
	}
}

func rebalance(s *scene) {
	topic, stayer, leaver := s.newTopic(), s.start(), s.start()
	w := s.writer(topic)
	s.subscribe(stayer, topic, plain)
	s.settle(topic, stayer)
	s.subscribe(leaver, topic, plain)
	shares := s.settle(topic, stayer, leaver)

	written := w.write(pairs("shared", 100))
	var stayers, leavers []record
	s.eventually("both members to get their records", func() bool {
		stayers, leavers = append(stayers, s.poll(stayer)...), append(leavers, s.poll(leaver)...)
		return len(stayers)+len(leavers) >= len(written)
	})
	want(s, "records consumed", byPartition(slices.Concat(stayers, leavers)), byPartition(written))
	for _, records := range [][]record{stayers, leavers} {
		read := slices.Sorted(maps.Keys(positionAfter(records)))
		if !slices.ContainsFunc(shares, func(share []int32) bool { return slices.Equal(share, read) }) {
			s.Fatalf("a member read partitions %v, but the group's shares are %v", read, shares)
		}
	}

	must(s, errors.Join(stayer.commitOffsets(), leaver.commitOffsets(), leaver.leave()))
	s.settle(topic, stayer)
	s.consume(stayer, w.write(pairs("inherited", 100)))
}

// settle polls, with nothing to read, until the members have equal shares of the topic.
func (s *scene) settle(topic string, members ...driver) (shares [][]int32) {
	s.Helper()
	s.eventually("the group to settle", func() bool {
		for _, d := range members {
			want(s, "records during a rebalance", len(s.poll(d)), 0)
		}
		shares = slices.Collect(maps.Values(s.assignment(topic)))
		return len(shares) == len(members) &&
			!slices.ContainsFunc(shares, func(share []int32) bool { return len(share) != partitionCount/len(members) })
	})
	return shares
}

// assignment returns each member's partitions. It finds no member in a group of the wrong protocol.
func (s *scene) assignment(topic string) map[string][]int32 {
	s.Helper()
	shares := map[string][]int32{}
	if s.library.protocol == kip848 {
		groups, err := s.admin.DescribeConsumerGroups(s.Context(), s.group)
		must(s, err)
		for _, m := range groups[s.group].Members {
			shares[m.MemberID] = slices.Sorted(maps.Keys(m.Assignment[topic]))
		}
		return shares
	}
	groups, err := s.admin.DescribeGroups(s.Context(), s.group)
	must(s, err)
	for _, m := range groups[s.group].Members {
		shares[m.MemberID] = nil
		if assigned, ok := m.Assigned.AsConsumer(); ok && len(assigned.Topics) == 1 {
			shares[m.MemberID] = slices.Sorted(slices.Values(assigned.Topics[0].Partitions))
		}
	}
	return shares
}
