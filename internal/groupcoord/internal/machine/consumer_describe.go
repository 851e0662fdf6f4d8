package machine

import "github.com/quiremq/quire/internal/settings"

// ConsumerDescription is a group under the consumer protocol, with its members.
type ConsumerDescription struct {
	Summary
	Epoch, AssignmentEpoch int32
	Assignor               string
	Members                []ConsumerMemberDescription
}

// ConsumerMemberDescription is one member of a ConsumerDescription.
type ConsumerMemberDescription struct {
	Identity
	Client Client
	Rack   *string
	Epoch  int32
	// Classic is set for a member that speaks the classic protocol.
	Classic bool
	Topics  []string
	Pattern string
	// Held includes what the member has yet to give up. Both are ascending.
	Held, Target []Partition
}

func (c *consumer) summary() Summary {
	if c.share {
		return Summary{Type: ShareGroup, State: c.state(), ProtocolType: string(ShareGroup)}
	}
	return Summary{Type: ConsumerGroup, State: c.state(), ProtocolType: consumerProtocolType}
}

func (c *consumer) state() State {
	switch {
	case c.empty():
		return Empty
	case c.share:
		return Stable
	case c.assignmentEpoch < c.groupEpoch:
		return Assigning
	}
	for _, m := range c.members {
		if !m.reconciledTo(c.assignmentEpoch) {
			return Reconciling
		}
	}
	return Stable
}

// DescribeConsumer returns a consumer group as it is now.
// The assignors are those of group.consumer.assignors.
func (m *Machine) DescribeConsumer(id GroupID, assignors []string) (ConsumerDescription, error) {
	return m.describeConsumer(id, false, assignors)
}

// DescribeShare returns a share group as it is now.
func (m *Machine) DescribeShare(id GroupID) (ConsumerDescription, error) {
	return m.describeConsumer(id, true, []string{settings.ShareAssignor})
}

func (m *Machine) describeConsumer(id GroupID, share bool, assignors []string) (ConsumerDescription, error) {
	g := m.groups[id]
	switch {
	case g == nil:
		return ConsumerDescription{}, ErrGroupNotFound
	case g.consumer == nil || g.isShare() != share:
		return ConsumerDescription{}, ErrOtherProtocol
	}
	c := g.consumer
	d := ConsumerDescription{Summary: g.summary(), Epoch: c.groupEpoch, AssignmentEpoch: c.assignmentEpoch, Assignor: c.preferred(assignors)}
	for _, member := range c.sortedMembers() {
		d.Members = append(d.Members, ConsumerMemberDescription{
			Identity: Identity{MemberID: member.id, InstanceID: member.instanceID},
			Client:   member.client,
			Rack:     member.rack,
			Epoch:    member.epoch,
			Classic:  member.classic(),
			Topics:   member.topics,
			Pattern:  member.pattern,
			Held:     partitionsOf(member.held),
			Target:   member.target,
		})
	}
	return d, nil
}
