package assignor

// topicSet is a set of topics, one bit each. Sets that meet have the same length.
type topicSet []uint64

func newTopicSet(topics int) topicSet { return make(topicSet, (topics+63)/64) }

func (s topicSet) has(topic int32) bool { return s[topic/64]&(1<<(topic%64)) != 0 }
func (s topicSet) add(topic int32)      { s[topic/64] |= 1 << (topic % 64) }
func (s topicSet) remove(topic int32)   { s[topic/64] &^= 1 << (topic % 64) }

func (s topicSet) addAll(other topicSet) {
	for i, word := range other {
		s[i] |= word
	}
}

func (s topicSet) meets(other topicSet) bool {
	for i, word := range other {
		if s[i]&word != 0 {
			return true
		}
	}
	return false
}
