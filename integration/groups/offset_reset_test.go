package groups

import "testing"

func TestAGroupThatItsMembersHaveLeftTakesAnOutsidersCommit(t *testing.T) {
	g := newGroup(t, startNode(t))
	m := g.member()
	g.form(m)
	m.commit(8, 9, nil)
	m.leave(5, nil)
	g.outsider().commit(8, 2, nil)
	equal(t, "the offset", g.offset(), 2)
}
