package clients

func acquireToTheLimit(s *shareScene) { s.acquire(3, "share.acquire.mode=record_limit") }

// acquireWholeBatches has the default mode. Under key_shared the broker makes batches of the size asked for.
func acquireWholeBatches(s *shareScene) {
	s.acquire(map[subscriptionType]int{shared: 10, keyShared: 3}[s.kind])
}

// acquire has two members ask for 3 records from batches of 10. The second shows
// that the first has locked no more than it was seen to get.
func (s *shareScene) acquire(each int, settings ...string) {
	s.openGroup()
	w := s.batchWriter()
	written := append(w.writeTogether(pairs("first", 10)), w.writeTogether(pairs("second", 10))...)
	for i := range 2 {
		m := s.join(append(settings, explicit, "max.poll.records=3")...)
		want(s, "deliveries", m.take(), delivered(1, written[i*each:(i+1)*each]...))
	}
}
