package machine

func (c *classic) usage() (inUse func(topic string) bool, idleSinceMs int64) {
	inUse, err := c.subscribed()
	switch {
	case c.state == Empty:
		return inUse, c.emptySinceMs
	case err != nil || c.state != Stable:
		return everyTopic, 0
	}
	return inUse, 0
}

func everyTopic(string) bool { return true }

// subscribed takes a subscription that it cannot read to be to every topic.
func (c *classic) subscribed() (func(topic string) bool, error) {
	if c.state != Empty && c.protocolType != consumerProtocolType {
		return nil, ErrGroupNotEmpty
	}
	if c.state == PreparingRebalance && c.generationReads != nil {
		return c.generationReads, nil // Members read, and commit, by the old assignment until they rejoin.
	}
	subscribed := make(map[string]bool)
	for _, m := range c.members {
		r := newConsumerReader(m.metadata(c.protocol))
		for _, topic := range r.topics() {
			subscribed[topic] = true
		}
		if r.failed {
			return everyTopic, nil
		}
	}
	return func(topic string) bool { return subscribed[topic] }, nil
}

// active decodes the assignment in force. There is none from the end of the
// joins until the next is stored.
func (c *classic) active(topics Catalog, namespace string) map[Partition]string {
	if c.protocolType != consumerProtocolType || c.state == CompletingRebalance {
		return nil
	}
	active := make(map[Partition]string)
	for _, m := range c.members {
		for _, named := range newConsumerReader(m.assignment).partitions() {
			if p, ok := named.in(topics.TopicByName(namespace, named.topic)); ok {
				active[p] = m.MemberID
			}
		}
	}
	return active
}
