package differential

import (
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var groupNames = []string{"simple", "classic", "consumer"}

// classicGroup has the members of a group that is stable between moves. The first is the leader.
type classicGroup []*member

func (w *walk) drawTopicNames() (names []string) {
	for i := range mostTopics {
		if w.oneIn(2) {
			names = append(names, w.name(fmt.Sprint("t", i)))
		}
	}
	return names
}

// rebalance has a member join, leave or change its subscription, and takes the
// group through each state, with other requests in between.
func (w *walk) rebalance() {
	// Instance ids must not come and go with the version.
	for key, oldest := range map[kmsg.Key]int16{kmsg.JoinGroup: 5, kmsg.SyncGroup: 3, kmsg.LeaveGroup: 3} {
		if slices.ContainsFunc(w.classic, func(m *member) bool { return m.instance != nil }) {
			w.pinned[key] = max(w.version(key), oldest)
		}
	}
	first := w.disturbClassic()
	if len(w.classic) == 0 {
		return
	}
	var held *exchange
	if first != nil {
		held = w.start(first.join())
	}
	if first == nil || len(w.classic) > 1 {
		w.awaitGroup(w.name("classic"), "PreparingRebalance", len(w.classic))
		w.classicChatter()
	}
	joins := make([]*exchange, len(w.classic))
	for i, m := range w.classic {
		if joins[i] = held; m != first {
			joins[i] = w.start(m.join())
		}
	}
	for i, m := range w.classic {
		m.joined(joins[i].finish())
	}
	w.classicChatter()
	w.syncClassic()
}

// disturbClassic returns the member whose join is to start the rebalance, or nil if a leave has.
func (w *walk) disturbClassic() *member {
	size := len(w.classic)
	switch {
	case size == 0 || size < mostMembers && w.oneIn(2):
		m := w.outsider("classic", w.drawTopicNames()...)
		if w.version(kmsg.JoinGroup) >= 5 && w.oneIn(3) {
			m = m.static(fmt.Sprint("instance-", w.next()))
		}
		w.introduce(&m)
		w.classic = append(w.classic, &m)
		return &m
	case w.oneIn(2):
		m := pick(w, w.classic...)
		*m = m.subscribing(append(w.drawTopicNames(), fmt.Sprint("unique-", w.next()))...)
		return m
	default:
		i := w.IntN(size)
		if size > 2 {
			i = max(i, 1) // Kafka would take the next leader from a hash table.
		}
		w.do(w.classic[i].leave())
		w.classic = slices.Delete(w.classic, i, i+1)
		return nil
	}
}

func (w *walk) syncClassic() {
	var grants []grant
	var held []*exchange
	for i, m := range w.classic {
		if !w.errs() {
			grants = append(grants, m.gets(w.drawParts()...))
		}
		if i > 0 {
			held = append(held, w.start(m.sync()))
		}
	}
	w.do(w.classic[0].sync(grants...))
	for _, e := range held {
		e.finish()
	}
}

// drawMember returns someone who has to do with a group, and who may be mistaken about that.
func (w *walk) drawMember(group string) member {
	m := w.outsider(group)
	switch {
	case group == "classic" && len(w.classic) > 0:
		m = *pick(w, w.classic...)
	case group == "consumer" && len(w.consumers.members) > 0:
		m = pick(w, w.consumers.members...).member
	}
	if w.oneIn(6) {
		return pick(w, m.inGeneration(m.generation-1), m.inGeneration(m.generation+1), m.named("stranger"), w.outsider(group))
	}
	return m
}

func (w *walk) classicChatter() {
	m := w.drawMember("classic")
	w.do(pick[kmsg.Request](w, m.heartbeat(), m.commit(w.drawCommits()...), describeGroups(m.group), m.deleteOffsets(w.drawParts()...)))
}

// consumerGroup is a group under KIP-848. Its members take their turns in any order.
type consumerGroup struct {
	configured bool
	members    []*consumer
}

func (w *walk) consumerChange() {
	g := &w.consumers
	if !g.configured {
		w.consumerGroup("consumer")
		g.configured = true
	}
	if len(g.members) == 0 || len(g.members) < mostMembers && w.oneIn(2) {
		c := &consumer{member: w.outsider("consumer").named(fmt.Sprintf("%c-%d", 'a'+w.IntN(26), w.next()))}
		if w.oneIn(3) {
			c.member = c.static(fmt.Sprintf("%c-instance-%d", 'a'+w.IntN(26), w.next()))
		}
		c.heard(w.do(c.arrive("range", w.drawTopicNames()...)))
		g.members = append(g.members, c)
		return
	}
	i := w.IntN(len(g.members))
	switch c := g.members[i]; {
	case w.oneIn(2):
		c.heard(w.do(c.subscribe("range", w.drawTopicNames()...)))
	case c.instance != nil && w.oneIn(2):
		w.do(c.depart(-2))
		c.id = fmt.Sprint("heir-", w.next())
		c.heard(w.do(c.arrive("range", w.drawTopicNames()...)))
	default:
		w.do(c.depart(-1))
		g.members = slices.Delete(g.members, i, i+1)
	}
}

func (w *walk) consumerBeat() {
	if len(w.consumers.members) == 0 {
		w.consumerChange()
		return
	}
	c := pick(w, w.consumers.members...)
	resp := w.do(pick(w, c.beat(), c.acknowledge(), c.acknowledge()))
	switch {
	case resp.(*kmsg.ConsumerGroupHeartbeatResponse).ErrorCode == kerr.FencedMemberEpoch.Code:
		c.heard(w.do(c.arrive("range", w.drawTopicNames()...)))
	case !w.errs(): // Else the reply is lost.
		c.heard(resp)
	}
}

func (w *walk) drawCommits() (commits []position) {
	for _, p := range w.drawParts() {
		c := p.at(int64(w.next())).inEpoch(pick[int32](w, -1, 0))
		if w.oneIn(3) {
			c = c.noting(pick(w, "", "note"))
		}
		// A commit that is refused whole would leave Kafka an empty group, sooner or later.
		if len(commits) > 0 && w.exists(commits[0].part) && w.errs() {
			c = c.noting(strings.Repeat("x", 5000))
		}
		commits = append(commits, c)
	}
	return commits
}

func (w *walk) commitOffsets() { w.do(w.drawMember(pick(w, groupNames...)).commit(w.drawCommits()...)) }

func (w *walk) fetchOffsets() {
	m, parts := w.drawMember(pick(w, groupNames...)), w.drawParts()
	if w.version(kmsg.OffsetFetch) >= 2 && w.oneIn(2) {
		parts = nil
	}
	w.do(pick(w, m.offsets(parts...), m.stableOffsets(parts...)))
}

func (w *walk) deleteOffsets() {
	m := w.outsider(pick(w, groupNames...))
	w.do(pick[kmsg.Request](w, m.deleteOffsets(w.drawParts()...), m.deleteOffsets(w.drawParts()...), deleteGroups(m.group)))
}

func (w *walk) inspectGroups() {
	group := w.name(pick(w, groupNames...))
	w.do(describeGroups(group))
	w.do(describeConsumers(group))
	w.list(&kmsg.ListGroupsRequest{})
}
