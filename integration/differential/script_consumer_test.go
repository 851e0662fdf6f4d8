package differential

import "github.com/twmb/franz-go/pkg/kmsg"

var consumerScripts = []script{
	sweep("consumer-group", consumerGroupScript, kmsg.ConsumerGroupHeartbeat, kmsg.ConsumerGroupDescribe),
	sweep("consumer-refusals", consumerRefusalsScript, kmsg.ConsumerGroupHeartbeat),
	sweep("consumer-static", staticConsumersScript),
	sweep("consumer-regex", regexScript),
	sweep("consumer-migration", migrationScript),
}

type beat = *kmsg.ConsumerGroupHeartbeatRequest

// These scripts share partitions out with the range assignor, since the uniform
// one leaves open which member gets which.
func consumerGroupScript(s *scenario) {
	t, late := s.create("t", 3), s.name("late")
	g := s.consumerGroup("g")
	a, b := &consumer{member: g.named("a")}, &consumer{member: g.named("b")}
	a.heard(s.do(with(a.arrive("range", t.name, late), func(r beat) { r.RackID = new("rack") })))
	a.heard(s.do(a.beat()))
	a.heard(s.do(a.subscribe("range", t.name, late)))
	s.do(a.commit(t.part(0).at(1)))
	before := *a
	b.heard(s.do(b.arrive("range", t.name)))
	s.do(describeConsumers(g.group))
	a.heard(s.do(a.beat()))
	s.do(before.acknowledge()) // It has not let go yet.
	s.converge(a, b)
	s.do(before.commit(t.part(0).at(2), t.part(2).at(2)))
	s.do(before.commit(t.part(0).at(3)))
	s.do(before.acknowledge())
	s.do(with(a.acknowledge(), func(r beat) { r.MemberEpoch = before.generation })) // A reply was lost.
	for _, impostor := range a.impostors() {
		s.do(impostor.commit(t.part(1).at(4)))
		s.do(impostor.offsets(t.part(0)))
	}
	s.doAt(8, a.commit(t.part(0).at(5)))
	s.do(with(describeConsumers(g.group, s.name("missing"), "", g.group), func(r *kmsg.ConsumerGroupDescribeRequest) {
		r.IncludeAuthorizedOperations = true
	}))
	s.do(describeGroups(g.group))
	s.doAt(5, describeGroups(g.group))
	s.do(deleteGroups(g.group))

	s.create("late", 2)
	s.converge(a, b)
	s.do(grow(t.name, 5))
	s.converge(b, a)
	s.do(deleteTopics(late))
	s.converge(a, b)
	b.heard(s.do(b.subscribe("range")))
	s.list(&kmsg.ListGroupsRequest{})
	s.converge(b, a)
	s.do(b.depart(-1))
	s.do(b.beat())
	a.heard(s.do(a.subscribe("uniform", t.name)))
	s.converge(a)
	a.heard(s.do(a.arrive("uniform", t.name)))
	s.do(a.depart(-1))
	s.do(describeConsumers(g.group))
	s.do(g.commit(t.part(0).at(6)))
	s.do(g.offsets())
	s.do(deleteGroups(g.group))
	s.do(describeConsumers(g.group))
}

func consumerRefusalsScript(s *scenario) {
	t := s.create("t", 1)
	c := &consumer{member: s.consumerGroup("g").named("a")}
	refusals := []func(beat){
		func(r beat) { r.Group = "" },
		func(r beat) { r.Group = " " },
		func(r beat) { r.InstanceID = new("") },
		func(r beat) { r.RackID = new("") },
		func(r beat) { r.ServerAssignor = new("sticky") },
		func(r beat) { r.MemberEpoch = -3 },
		func(r beat) { r.MemberEpoch = -2 },
		func(r beat) { r.MemberEpoch = 9 },
		func(r beat) { r.MemberID, r.MemberEpoch = "", 1 },
		func(r beat) { r.MemberID, r.MemberEpoch = "stranger", -1 },
	}
	for _, refusal := range append(refusals,
		func(r beat) { r.RebalanceTimeoutMillis = -1 },
		func(r beat) { r.Topics = nil },
		func(r beat) {
			r.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{{TopicID: t.id, Partitions: []int32{0}}}
		},
		func(r beat) { r.SubscribedTopicNames = nil },
		func(r beat) { r.SubscribedTopicNames, r.SubscribedTopicRegex = nil, new("(") },
	) {
		s.do(with(c.arrive("range", t.name), refusal))
		s.do(describeConsumers(c.group))
	}
	c.heard(s.do(with(c.arrive("", t.name), func(r beat) { r.ServerAssignor = nil })))
	for _, refusal := range refusals {
		s.do(with(c.beat(), refusal))
	}
	s.do(describeConsumers(c.group))

	nameless := &consumer{member: s.consumerGroup("nameless")}
	nameless.heard(s.do(nameless.arrive("uniform", t.name)))
	s.converge(nameless)

	connect := s.outsider("connect")
	connect.kind = "connect"
	s.enter(connect)
	s.do((&consumer{member: connect.named("a")}).arrive("range", t.name))
	s.do(describeConsumers(connect.group))
	s.do(connect.inGroup(c.group).join())
}

func staticConsumersScript(s *scenario) {
	t := s.create("t", 4)
	g := s.consumerGroup("g")
	a, b := &consumer{member: g.named("a").static("z")}, &consumer{member: g.named("b").static("y")}
	a.heard(s.do(a.arrive("range", t.name)))
	b.heard(s.do(b.arrive("range", t.name)))
	s.converge(a, b)
	heir := &consumer{member: g.named("heir").static("z")}
	s.do(heir.arrive("range", t.name))
	s.do((&consumer{member: a.static("y")}).beat())
	s.do((&consumer{member: a.static("x")}).beat())
	s.do((&consumer{member: a.static("y")}).depart(-2))
	s.do(a.depart(-2))
	s.do(describeConsumers(g.group))
	s.do(a.commit(t.part(0).at(1)))
	heir.heard(s.do(heir.arrive("range", t.name)))
	s.do(a.beat())
	s.converge(heir, b)
	s.do(b.named("").leave(b.named("").static("x"), g.named("stranger")))
	s.do(b.beat())
	s.converge(heir)
	s.do(heir.depart(-1))
	s.do(describeConsumers(g.group))
}

func regexScript(s *scenario) {
	s.create("ab", 2)
	s.create("abc", 1)
	named := s.create("named", 1)
	c := &consumer{member: s.consumerGroup("g").named("a")}
	arrive := func(regex string) beat {
		return with(c.arrive("range", named.name), func(r beat) { r.SubscribedTopicRegex = &regex })
	}
	s.do(arrive("["))
	s.about("regex", func() {
		c.heard(s.do(arrive(s.prefix + "a.")))
		s.links.kafka.settle(describeConsumers(c.group), func(resp kmsg.Response) bool {
			return resp.(*kmsg.ConsumerGroupDescribeResponse).Groups[0].Epoch > c.generation
		})
		// The epochs have parted, and only a join names none.
		s.do(arrive(s.prefix + "a."))
		s.do(describeConsumers(c.group))
		s.do(c.deleteOffsets(topic{name: s.name("ab")}.part(0), topic{name: s.name("abc")}.part(0)))
		s.do(arrive(""))
		s.do(describeConsumers(c.group))
	})
}

func migrationScript(s *scenario) {
	t := s.create("t", 2)
	g := s.consumerGroup("g").subscribing(t.name)
	// Instance ids fix the order in which the range assignor takes members.
	old := s.enter(g.static("a"))
	s.do(old.sync(old.gets(t.part(0), t.part(1))))
	s.do(old.commit(t.part(0).at(1)))
	c := &consumer{member: g.named("new").static("b")}
	c.heard(s.do(c.arrive("range", t.name)))
	s.do(describeConsumers(g.group))
	s.do(old.heartbeat())
	s.do(old.commit(t.part(0).at(2)))
	old.joined(s.do(old.join()))
	s.do(old.sync())
	s.converge(c)
	s.probe(old, t.part(0))
	s.list(&kmsg.ListGroupsRequest{})

	s.do(c.depart(-1))
	s.do(describeConsumers(g.group))
	s.do(describeGroups(g.group))
	s.do(old.heartbeat())
	old.joined(s.do(old.join()))
	s.do(old.sync(old.gets(t.part(0), t.part(1))))
	s.do(old.leave())

	// An empty group goes to whichever protocol comes.
	c.heard(s.do(c.arrive("range", t.name)))
	s.do(c.offsets())
	s.do(c.depart(-1))
	s.enter(g)
	s.do(g.offsets())
	s.list(&kmsg.ListGroupsRequest{})
}
