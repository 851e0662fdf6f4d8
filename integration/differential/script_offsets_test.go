package differential

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var offsetScripts = []script{
	sweep("offsets", offsetsScript, kmsg.OffsetCommit, kmsg.OffsetFetch),
	sweep("offset-delete", offsetDeleteScript, kmsg.OffsetDelete),
	{name: "nameless-group", run: namelessGroupScript, alone: true},
}

func namelessGroupScript(s *scenario) {
	p, m := s.create("t", 1).part(0), s.outsider("").inGroup("")
	s.do(m.commit(p.at(1)))
	s.do(m.offsets(p))
	s.do(describeGroups(""))
	s.do(deleteGroups(""))
	s.do(describeGroups(""))
}

func offsetsScript(s *scenario) {
	t, gone, missing := s.create("t", 3), s.create("gone", 1), s.missing().part(0)
	a, b, c := t.part(0), t.part(1), t.part(2)
	m := s.outsider("g")
	look := func(m member) {
		s.Helper()
		s.do(m.offsets(a, b, c, t.part(9), missing, gone.part(0)))
		if s.version(kmsg.OffsetFetch) >= 2 {
			s.do(m.offsets())
		}
	}
	look(m)
	s.do(m.commit(missing.at(1), t.part(9).at(1), t.part(-1).at(1)))
	s.do(m.commit())
	s.do(describeGroups(m.group))
	s.do(m.commit(a.at(1).noting(strings.Repeat("x", 4097))))
	s.about("never-joined", func() { s.do(describeGroups(m.group)) })
	s.do(m.commit(a.at(5).inEpoch(3).noting("note"), b.at(-1), t.part(9).at(1), missing.at(1), gone.part(0).at(7)))
	look(m)
	s.do(m.commit(a.at(2), a.at(3), b.at(-5).inEpoch(-7).noting(strings.Repeat("é", 4096)), c.at(1).noting(strings.Repeat("x", 4097))))
	look(m)
	s.do(m.stableOffsets(a, a))
	s.do(m.offsets([]part{}...))
	for _, impostor := range []member{m.named("stranger"), m.inGeneration(0), m.named("stranger").inGeneration(3), m.static("instance")} {
		s.do(impostor.commit(c.at(9)))
		s.do(impostor.inGroup(s.name("new")).commit(c.at(9)))
		look(impostor)
	}
	s.do(with(m.commit(c.at(4)), func(r *kmsg.OffsetCommitRequest) { r.RetentionTimeMillis = 86_400_000 }))
	s.do(with(m.offsets(a), func(r *kmsg.OffsetFetchRequest) {
		r.Groups = append(r.Groups, s.outsider("missing").offsets(b).Groups[0], m.offsets(b).Groups[0])
	}))
	s.do(with(m.offsets(a), func(r *kmsg.OffsetFetchRequest) { r.Groups = nil }))
	s.do(deleteTopics(gone.name))
	look(m)
	gone = s.create("gone", 1)
	look(m)
}

func offsetDeleteScript(s *scenario) {
	read, unread := s.create("read", 2), s.create("unread", 2)
	everything := []part{read.part(0), unread.part(0), unread.part(9), s.missing().part(0)}
	try := func(m member) {
		s.Helper()
		s.do(m.commit(read.part(0).at(1), read.part(1).at(2), unread.part(0).at(3)))
		s.do(m.deleteOffsets(everything...))
		s.do(m.offsets())
	}
	s.do(s.outsider("missing").deleteOffsets(everything...))
	s.do(member{}.deleteOffsets(everything...))
	simple := s.outsider("simple")
	try(simple)
	s.do(simple.deleteOffsets())
	s.do(simple.deleteOffsets(read.part(1), read.part(1), unread.part(1)))
	s.do(describeGroups(simple.group))

	connect, garbled := s.outsider("connect"), s.outsider("garbled")
	connect.kind, garbled.protocols[0].Metadata = "connect", []byte("?")
	for _, m := range []member{s.outsider("classic", read.name), connect, garbled} {
		m = s.enter(m)
		s.do(m.deleteOffsets(everything...))
		s.do(m.sync())
		try(m)
		s.do(m.leave())
		try(m.named("").inGeneration(-1))
	}
	c := &consumer{member: s.consumerGroup("consumer").named("a")}
	c.heard(s.do(c.arrive("range", read.name)))
	try(c.member)
}
