package machine

// Type is the protocol by which a group's members share out partitions, as Kafka's tools spell it.
type Type string

// The types of group. One that has only ever held cursors is classic.
const (
	ClassicGroup  Type = "classic"
	ConsumerGroup Type = "consumer"
	ShareGroup    Type = "share"
)

// State is where a group stands in its protocol.
type State uint8

// The states of a group.
const (
	Empty               State = iota // no members
	PreparingRebalance               // classic: collecting joins
	CompletingRebalance              // classic: waiting for the leader's assignment to be stored
	Assigning                        // consumer: the target assignment is out of date
	Reconciling                      // consumer: members are moving towards their targets
	Stable
)

// String spells the state as Kafka's tools do.
func (s State) String() string {
	return [...]string{"Empty", "PreparingRebalance", "CompletingRebalance", "Assigning", "Reconciling", "Stable"}[s]
}

// Summary is a line in a list of groups.
type Summary struct {
	Group GroupID
	Type  Type
	State State
	// ProtocolType is empty for a group that has only ever held cursors.
	ProtocolType string
}

// Description is a classic group and its members. The protocol and the
// members' metadata are given only while it is stable.
type Description struct {
	Summary
	Protocol string
	Members  []MemberDescription
}

// MemberDescription is one member of a Description.
type MemberDescription struct {
	Identity
	Client     Client
	Metadata   []byte
	Assignment []byte
}

func (g *group) summary() Summary {
	summary := g.membership().summary()
	summary.Group = g.id
	return summary
}

func (c *classic) summary() Summary {
	return Summary{Type: ClassicGroup, State: c.state, ProtocolType: c.protocolType}
}

// List returns the namespace's groups in this shard, in no order.
func (m *Machine) List(namespace string, incarnation uint64) []Summary {
	var groups []Summary
	for id, g := range m.groups {
		if id.Namespace == namespace && id.Incarnation == incarnation {
			groups = append(groups, g.summary())
		}
	}
	return groups
}

// Describe returns a classic group as it is now.
func (m *Machine) Describe(id GroupID) (Description, error) {
	g := m.groups[id]
	switch {
	case g == nil:
		return Description{}, ErrGroupNotFound
	case g.consumer != nil:
		return Description{}, ErrOtherProtocol
	}
	c := &g.classic
	d := Description{Summary: g.summary()}
	if c.state == Stable {
		d.Protocol = c.protocol
	}
	for _, member := range c.members {
		described := MemberDescription{Identity: member.Identity, Client: member.client, Assignment: member.assignment}
		if c.state == Stable {
			described.Metadata = member.metadata(c.protocol)
		}
		d.Members = append(d.Members, described)
	}
	return d, nil
}
