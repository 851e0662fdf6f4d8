package machine

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// firstEpoch is a new group's epoch. Members use 0 to ask for a place.
const firstEpoch = 1

// consumer is a group's live state under the consumer protocol (KIP-848). Any
// change of members or topics raises the group's epoch. The coordinator then
// computes a target assignment, and each member moves towards its share at its
// own pace: it gives up what it must, and gets what nobody holds any more.
//
// The live state runs ahead of the log. A step's changes go into one record, so
// the log only ever holds states that the group has been in, and every reply
// waits for the records before it.
type consumer struct {
	consumerHeader
	members map[string]*consumerMember

	// Indexes of the members, kept by add and remove.
	byInstance map[string]*consumerMember
	holders    map[Partition]*consumerMember
	votes      map[string]int // how many members ask for each assignor
	classics   int            // how many speak the classic protocol
	support    map[string]int // how many of those offer each classic protocol
	interest   interest

	edit   edit
	flight *flight // the newest record, or nil
}

type consumerHeader struct {
	groupEpoch      int32
	assignmentEpoch int32  // the group epoch for which the targets were computed
	topicsHash      uint64 // of the subscribed topics as of the group epoch
	assignedAt      time.Time
	// share is set for a share group, whose members hold partitions together, and
	// keyed if that was key_shared when its first member joined.
	share, keyed bool
}

// consumerMember is a member of a consumer group. Its profile, target and
// progress are stored apart, and are replaced but never edited.
type consumerMember struct {
	id string
	profile
	target []Partition // ascending
	progress

	sessionEnd time.Time
	// deadline, unless zero, is by when it must revoke or, if classic, join or sync.
	deadline time.Time
}

// profile is what a member has said of itself.
type profile struct {
	instanceID, rack *string
	client           Client
	rebalanceTimeout time.Duration
	topics           []string   // ascending, none twice
	pattern          string     // empty for none
	subscriber       Subscriber // blank without a pattern
	assignor         string     // empty for no preference
	// Only a member that speaks the classic protocol has these.
	protocols      []Protocol
	sessionTimeout time.Duration
}

func (p *profile) classic() bool { return len(p.protocols) > 0 }

func (p *profile) sameSubscription(other *profile) bool {
	return p.pattern == other.pattern && p.subscriber == other.subscriber && slices.Equal(p.topics, other.topics)
}

func (p *profile) equal(other *profile) bool {
	same := func(a, b *string) bool { return a == b || a != nil && b != nil && *a == *b }
	return same(p.instanceID, other.instanceID) && same(p.rack, other.rack) && p.client == other.client &&
		p.rebalanceTimeout == other.rebalanceTimeout && p.sameSubscription(other) && p.assignor == other.assignor &&
		sameProtocols(p.protocols, other.protocols) && p.sessionTimeout == other.sessionTimeout
}

func newConsumer(header consumerHeader) *consumer {
	return &consumer{
		consumerHeader: header,
		members:        make(map[string]*consumerMember),
		byInstance:     make(map[string]*consumerMember),
		holders:        make(map[Partition]*consumerMember),
		votes:          make(map[string]int),
		support:        make(map[string]int),
		interest:       newInterest(),
	}
}

func (c *consumer) add(m *consumerMember) {
	c.touch(m.id)
	c.members[m.id] = m
	c.countProfile(&m.profile, 1)
	c.claimInstance(m)
	c.claimPartitions(m)
}

func (c *consumer) remove(m *consumerMember) {
	c.touch(m.id)
	delete(c.members, m.id)
	c.countProfile(&m.profile, -1)
	c.releaseInstance(m)
	c.releasePartitions(m)
}

func (c *consumer) setProfile(m *consumerMember, p profile) {
	if p.equal(&m.profile) {
		return
	}
	c.touch(m.id)
	c.countProfile(&p, 1) // first, so that a pattern that stays is not compiled again
	c.countProfile(&m.profile, -1)
	c.releaseInstance(m)
	m.profile = p
	c.claimInstance(m)
}

func (c *consumer) setTarget(m *consumerMember, target []Partition) {
	if !slices.Equal(target, m.target) {
		c.touch(m.id)
		m.target = target
	}
}

func (c *consumer) setProgress(m *consumerMember, p progress) {
	if !p.equal(&m.progress) {
		c.touch(m.id)
		c.releasePartitions(m)
		m.progress = p
		c.claimPartitions(m)
	}
}

func (c *consumer) countProfile(p *profile, by int) {
	c.interest.count(p, by)
	if p.assignor != "" {
		tally(c.votes, p.assignor, by)
	}
	if p.classic() {
		c.classics += by
	}
	for _, offered := range p.protocols {
		tally(c.support, offered.Name, by)
	}
}

// tally keeps counts of which none is zero.
func tally(counts map[string]int, key string, by int) {
	if counts[key] += by; counts[key] == 0 {
		delete(counts, key)
	}
}

func (c *consumer) claimInstance(m *consumerMember) {
	if m.instanceID != nil {
		c.byInstance[*m.instanceID] = m
	}
}

func (c *consumer) releaseInstance(m *consumerMember) {
	if m.instanceID != nil {
		delete(c.byInstance, *m.instanceID)
	}
}

func (c *consumer) claimPartitions(m *consumerMember) {
	if c.share {
		return
	}
	for _, held := range m.held {
		c.holders[held.Partition] = m
	}
}

func (c *consumer) releasePartitions(m *consumerMember) {
	for _, held := range m.held {
		delete(c.holders, held.Partition)
	}
}

// instance returns the member with an instance id, which may be nil.
func (c *consumer) instance(id *string) *consumerMember {
	if id == nil {
		return nil
	}
	return c.byInstance[*id]
}

// find returns the member that a request speaks for.
func (c *consumer) find(who Identity) (*consumerMember, error) {
	m := c.members[who.MemberID]
	if who.InstanceID != nil {
		m = c.instance(who.InstanceID)
	}
	switch {
	case m == nil:
		return nil, ErrUnknownMember
	case m.id != who.MemberID:
		return nil, ErrFencedInstance
	}
	return m, nil
}

// hasRoom applies group.consumer.max.size to a request.
func (c *consumer) hasRoom(who Identity, maxSize int) bool {
	return len(c.members) < maxSize || c.members[who.MemberID] != nil || c.instance(who.InstanceID) != nil
}

// enter returns the member that joins: the one with its id, the heir of the one
// with its instance id, or a new one. An heir's id must not be another member's.
func (c *consumer) enter(who Identity) *consumerMember {
	m := &consumerMember{id: who.MemberID, progress: progress{previousEpoch: -1}}
	if old := c.instance(who.InstanceID); old != nil {
		c.interest.count(&old.profile, 1) // so that its pattern stays, and is not matched again
		defer c.interest.count(&old.profile, -1)
		c.remove(old)
		m.profile, m.target, m.progress = old.profile, old.target, progress{held: old.held, waiting: old.waiting}
	} else if known := c.members[who.MemberID]; known != nil {
		return known
	}
	c.add(m)
	return m
}

// sortedMembers puts static members first, by instance id, so that they keep
// their ranges when they restart under new member ids.
func (c *consumer) sortedMembers() []*consumerMember {
	return slices.SortedFunc(maps.Values(c.members), func(a, b *consumerMember) int {
		switch {
		case a.instanceID != nil && b.instanceID != nil:
			return cmp.Compare(*a.instanceID, *b.instanceID)
		case a.instanceID != nil:
			return -1
		case b.instanceID != nil:
			return 1
		}
		return cmp.Compare(a.id, b.id)
	})
}

func (c *consumer) empty() bool  { return len(c.members) == 0 }
func (c *consumer) epoch() int32 { return c.groupEpoch }
