package records

import "testing"

// librdkafka takes a refusal here for fatal.
func TestProducersGoOnOrStartAnywhereOnceTheirRecordsAreDeleted(t *testing.T) {
	b := start(t, eagerRetention...)
	known, unknown := b.newProducerID(), b.newProducerID()
	fill := func(tp *topic) { tp.appendAt(0, counted(3, from(known, 0, 0))) }
	emptied := b.createTopic(1)
	fill(emptied)
	emptied.deleteBefore(3, 3, nil)
	for _, tp := range []*topic{emptied, b.createExpiredTopic(fill)} {
		b.restart()
		want(t, "the log start", tp.listOffset(earliest).Offset, 3)
		tp.appendAt(3, counted(1, from(known, 0, 3)))
		tp.appendAt(4, counted(1, from(unknown, 0, 17)))
	}
}
