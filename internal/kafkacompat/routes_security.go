package kafkacompat

import "github.com/quiremq/quire/internal/protocol"

// routeSecurity serves version 0 of the ACL requests too: Python clients guess a release from them.
func (b *Broker) routeSecurity(m *protocol.Mux) {
	protocol.HandleReply(m, 0, 1, b.saslHandshake)
	protocol.HandleReply(m, 0, 2, b.saslAuthenticate)
	protocol.Handle(m, 0, 3, b.describeACLs)
	protocol.Handle(m, 0, 3, b.createACLs)
	protocol.Handle(m, 0, 3, b.deleteACLs)
	protocol.Handle(m, 0, 0, b.describeUserSCRAMCredentials)
	protocol.Handle(m, 0, 0, b.alterUserSCRAMCredentials)
	protocol.Handle(m, 0, 1, b.describeClientQuotas)
	protocol.Handle(m, 0, 1, b.alterClientQuotas)
}
