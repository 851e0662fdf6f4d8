package differential

import "github.com/twmb/franz-go/pkg/kmsg"

var classicScripts = []script{
	sweep("rebalance", rebalanceScript, kmsg.JoinGroup, kmsg.SyncGroup, kmsg.Heartbeat, kmsg.LeaveGroup, kmsg.DescribeGroups),
	sweep("refused-joins", refusedJoinsScript, kmsg.JoinGroup),
	sweep("static-members", staticMembersScript, kmsg.JoinGroup),
	sweep("list-groups", listGroupsScript, kmsg.ListGroups, kmsg.DeleteGroups),
}

// probe sends what must leave a group as it is, in whichever state it is.
func (s *scenario) probe(m member, p part) {
	s.Helper()
	s.do(m.heartbeat())
	s.do(m.commit(p.at(int64(s.steps))))
	for _, impostor := range m.impostors() {
		s.do(impostor.heartbeat())
		s.do(impostor.commit(p.at(1)))
		if impostor.instance == m.instance || s.version(kmsg.SyncGroup) >= 3 {
			s.do(impostor.sync())
		}
	}
	s.do(m.named("stranger").leave())
	s.do(m.offsets())
	s.do(deleteGroups(m.group))
	s.do(with(describeGroups(m.group), func(r *kmsg.DescribeGroupsRequest) { r.IncludeAuthorizedOperations = true }))
}

func rebalanceScript(s *scenario) {
	t := s.create("t", 2)
	p := t.part(0)
	a := s.enter(s.outsider("g", t.name))
	s.probe(a, p)
	s.do(a.sync(a.gets(p, t.part(1))))
	s.do(a.sync())
	s.probe(a, p)
	s.do(with(a.sync(), func(r *kmsg.SyncGroupRequest) { r.Protocol = new("other") }))
	s.do(with(a.sync(), func(r *kmsg.SyncGroupRequest) { r.ProtocolType = new("other") }))
	s.do(with(a.sync(), func(r *kmsg.SyncGroupRequest) { r.Protocol, r.ProtocolType = nil, nil }))

	b := s.outsider("g", t.name, "other")
	s.introduce(&b)
	joining := s.start(b.join())
	s.awaitGroup(a.group, "PreparingRebalance", 2)
	s.probe(a, p)
	s.do(a.sync())
	a.joined(s.do(a.join()))
	b.joined(joining.finish())
	s.do(b.join()) // A repeat gets the same answer.
	s.do(a.join())
	syncing := s.start(b.sync())
	s.do(a.sync(b.gets(p), a.named("stranger").gets(t.part(1))))
	syncing.finish()
	s.do(b.join()) // An unchanged follower starts no rebalance, and a changed one does.
	b = b.subscribing(t.name)
	joining = s.start(b.join())
	s.awaitGroup(a.group, "PreparingRebalance", 2)
	s.do(a.leave(a.named("stranger"), a))
	b.joined(joining.finish())
	s.do(a.heartbeat())
	s.do(b.sync(b.gets(p)))
	b.joined(s.do(b.join()))
	s.do(b.leave())
	s.do(b.leave())
	s.do(b.inGroup(s.name("missing")).leave())
	s.do(b.inGroup("").leave())
	s.do(with(b.leave(), func(r *kmsg.LeaveGroupRequest) { r.Members = nil }))
	s.do(describeGroups(a.group, s.name("missing"), "", a.group))
	s.probe(b, p)
	s.enter(s.outsider("g", t.name))
}

func refusedJoinsScript(s *scenario) {
	type request = *kmsg.JoinGroupRequest
	refusals := []func(request){
		func(r request) { r.Group = "" },
		func(r request) { r.SessionTimeoutMillis = 1 },
		func(r request) { r.SessionTimeoutMillis = 2_000_000 },
		func(r request) { r.MemberID = "stranger" },
		func(r request) { r.ProtocolType = "" },
		func(r request) { r.Protocols = nil },
	}
	m := s.outsider("g")
	for _, refusal := range refusals {
		s.do(with(m.join(), refusal))
		s.about("never-joined", func() { s.do(describeGroups(m.group)) })
	}
	if s.version(kmsg.JoinGroup) >= 4 {
		invited := s.outsider("invited")
		s.introduce(&invited)
		s.about("never-joined", func() {
			s.do(describeGroups(invited.group))
			s.list(&kmsg.ListGroupsRequest{})
		})
		s.do(invited.heartbeat())
		s.do(invited.leave())
		s.do(invited.join())
		s.about("never-joined", func() { s.do(deleteGroups(invited.group)) })
	}
	m.kind, m.protocols = "connect", []kmsg.JoinGroupRequestProtocol{{Name: "first", Metadata: []byte("1")}, {Name: "second", Metadata: []byte{}}}
	first := s.enter(m)
	s.do(first.sync(grant{MemberID: first.id, MemberAssignment: []byte("opaque")}))
	for _, refusal := range append(refusals,
		func(r request) { r.ProtocolType = "other" },
		func(r request) { r.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: "third"}} },
	) {
		s.do(with(m.join(), refusal))
		s.do(with(first.join(), refusal))
	}
	s.do(describeGroups(m.group))

	m.protocols = m.protocols[1:]
	s.introduce(&m)
	joining := s.start(m.join())
	s.awaitGroup(m.group, "PreparingRebalance", 2)
	s.do(first.join())
	joining.finish()
}

func staticMembersScript(s *scenario) {
	if s.version(kmsg.JoinGroup) < 5 {
		return
	}
	t := s.create("t", 2)
	a, b := s.enter(s.outsider("g", t.name).static("a")), s.outsider("g", t.name).static("b")
	joining := s.start(b.join())
	s.awaitGroup(a.group, "PreparingRebalance", 2)
	a.joined(s.do(a.join()))
	b.joined(joining.finish())
	s.do(a.sync(a.gets(t.part(0)), b.gets(t.part(1))))
	s.probe(b, t.part(1))
	for _, m := range []*member{&b, &a} {
		old := *m
		*m = s.enter(m.named(""))
		s.do(m.sync())
		for _, req := range []kmsg.Request{old.heartbeat(), old.join(), old.sync(), old.commit(t.part(0).at(1)), old.leave(), describeGroups(m.group)} {
			s.do(req)
		}
	}
	s.do(a.static("b").heartbeat())
	s.do(a.static("c").join())
	s.do(with(a.commit(t.part(0).at(2)), func(r *kmsg.OffsetCommitRequest) { r.InstanceID = nil }))
	s.do(b.named("").leave(b.named("").static("c")))
	s.do(describeGroups(a.group))
	a = s.enter(a.named("").subscribing("other"))
	s.do(a.leave())
	s.do(describeGroups(a.group))
}

func listGroupsScript(s *scenario) {
	p := s.create("t", 1).part(0)
	simple, stable, syncing, empty := s.outsider("simple"), s.enter(s.outsider("stable")), s.enter(s.outsider("syncing")), s.enter(s.outsider("empty"))
	s.do(simple.commit(p.at(1)))
	s.do(stable.sync())
	s.do(empty.leave())
	for _, filter := range []kmsg.ListGroupsRequest{
		{}, {StatesFilter: []string{"Stable"}}, {StatesFilter: []string{"empty", " COMPLETINGREBALANCE "}}, {StatesFilter: []string{"Asleep"}},
		{TypesFilter: []string{"Classic"}}, {TypesFilter: []string{"consumer"}}, {TypesFilter: []string{"odd"}},
		{TypesFilter: []string{"classic", "odd"}, StatesFilter: []string{"Empty"}},
	} {
		s.list(&filter)
	}
	s.do(deleteGroups(simple.group, stable.group, syncing.group, empty.group, s.name("missing"), "", empty.group))
	s.do(deleteGroups(simple.group))
	s.do(deleteGroups())
	s.list(&kmsg.ListGroupsRequest{})
	s.do(simple.offsets(p))
	s.enter(s.outsider("empty"))
}
