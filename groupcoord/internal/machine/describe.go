package machine

// State is where a group stands in its protocol.
type State uint8

// The states of a group under the classic protocol.
const (
	Empty               State = iota // no members
	PreparingRebalance               // collecting joins
	CompletingRebalance              // waiting for the leader's assignment to be stored
	Stable
)

// String spells the state as Kafka's tools do.
func (s State) String() string {
	return [...]string{"Empty", "PreparingRebalance", "CompletingRebalance", "Stable"}[s]
}

// Summary is a line in a list of groups.
type Summary struct {
	Group GroupID
	State State
	// ProtocolType is empty for a group that has only ever held cursors.
	ProtocolType string
}

// Description is a group and its members. The protocol, and the members'
// metadata and assignments, are given only while it is stable.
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
	return Summary{Group: g.id, State: g.classic.state, ProtocolType: g.classic.protocolType}
}

// List returns the namespace's groups in this shard, in no order.
func (m *Machine) List(namespace string) []Summary {
	var groups []Summary
	for id, g := range m.groups {
		if id.Namespace == namespace {
			groups = append(groups, g.summary())
		}
	}
	return groups
}

// Describe returns the group as it is now, or ErrGroupNotFound.
func (m *Machine) Describe(id GroupID) (Description, error) {
	g := m.groups[id]
	if g == nil {
		return Description{}, ErrGroupNotFound
	}
	c := &g.classic
	d := Description{Summary: g.summary()}
	if c.state == Stable {
		d.Protocol = c.protocol
	}
	for _, member := range c.members {
		described := MemberDescription{Identity: member.Identity, Client: member.client}
		if c.state == Stable {
			described.Metadata, described.Assignment = member.metadata(c.protocol), member.assignment
		}
		d.Members = append(d.Members, described)
	}
	return d, nil
}
