package raftmeta

import "github.com/quiremq/quire/internal/metapb"

// Machine is the state machine without Raft, for simulations. It has no
// goroutine, and is not safe for concurrent use.
type Machine struct{ state *state }

// NewMachine returns a machine that has applied nothing.
func NewMachine() *Machine { return &Machine{newState()} }

// Apply runs a command at the next index, and may keep parts of it. Every error is a refusal.
func (m *Machine) Apply(command *metapb.Command) (Result, error) {
	result, err := m.state.apply(m.state.index+1, command)
	result.View = m.state.freeze()
	return result, err
}
