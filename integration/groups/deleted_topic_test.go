package groups

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/integration/quiretest"
)

func TestDeletingATopicDropsTheOffsetsOfLiveAndEmptyGroupsForGood(t *testing.T) {
	node := quiretest.Start(t)
	live := newGroup(t, node.Addr())
	m := live.member()
	live.form(m)
	m.commit(8, 5, nil)
	empty := newGroup(t, node.Addr())
	empty.outsider().commit(8, 6, nil)
	kept := *empty
	empty.topic = live.topic
	empty.outsider().commit(8, 7, nil)

	req := kmsg.NewPtrDeleteTopicsRequest()
	req.Version, req.TopicNames = 5, []string{live.topic}
	wantCode(t, "DeleteTopics", harness.Do[*kmsg.DeleteTopicsResponse](live.conn, req).Topics[0].ErrorCode, nil)
	live.createTopic()
	check := func() {
		t.Helper()
		equal(t, "the offsets of the live group, the empty one, and its other topic", []int64{live.offset(), empty.offset(), kept.offset()}, []int64{-1, -1, 6})
	}
	check()
	node.Restart()
	for _, g := range []*group{live, empty, &kept} {
		g.redial()
	}
	check()
}
