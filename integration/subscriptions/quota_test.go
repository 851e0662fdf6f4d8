package subscriptions_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/internal/protocol/batch"
)

// fiveBatches of writeKiB fit, and six do not.
const fiveBatches = "quire.backlog.quota.bytes=6000"

func (w *world) metrics() string {
	resp, err := http.Get("http://" + w.owner().HTTPAddr() + "/metrics")
	w.must(err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	w.must(err)
	return string(text)
}

func TestProducersAreRefusedWhileASubscriptionIsOverItsQuota(t *testing.T) {
	w := threeNodes(t)
	w.create(topic, 1, fiveBatches)
	w.separate()
	w.must(w.writeKiB(20))
	// A member that has yet to commit has no backlog.
	w.must(w.connect(kgo.ConsumerGroup("arrival"), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit()).PollFetches(w.ctx).Err())
	w.commit("audit", 20)
	w.commit(group, 14)
	var refusal error
	harness.Eventually(t, "a write is refused", func() bool {
		refusal = w.writeKiB(1)
		return refusal != nil
	})
	w.expectRefusal(refusal, kerr.PolicyViolation)
	// The client has dropped the message.
	var records batch.Builder
	records.Add(nil, nil, nil, 1024)
	answer := harness.Do[*kmsg.ProduceResponse](harness.Dial(t, w.owner().Addr()), &kmsg.ProduceRequest{Version: 9, Acks: -1, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records.Bytes(0)}}},
	}}).Topics[0].Partitions[0]
	w.expectRefusal(errorOf(answer.ErrorCode, answer.ErrorMessage), kerr.PolicyViolation, `subscription "billing" is`)
	w.owner().AwaitLog("refusing writes", `"subscription": "billing"`)
	w.expectText(w.metrics(), `quire_backlog_rejected_batches_total{namespace="public/default",topic="orders"} 2`)

	end := w.subscription(group).Partitions[0].End
	w.commit("audit", end)
	w.commit(group, end-4)
	harness.Eventually(t, "writes are taken again", func() bool { return w.writeKiB(1) == nil })
	if now := w.subscription(group).Partitions[0].End; now != end+1 {
		t.Errorf("one write took the end from %d to %d", end, now)
	}
}

func TestEvictionMovesEveryCursorJustFarEnoughAndCountsEachRecordOnce(t *testing.T) {
	w := oneNode(t)
	w.create(topic, 1, "quire.backlog.quota.policy=evict")
	w.must(w.writeKiB(12))
	w.commit("audit", 2)
	w.commit("ahead", 9)
	w.shareGroup("shared")
	a := w.join("a")
	a.expect(2, 0, 1)
	w.must(a.say(accept, 1))

	w.must(w.alter(kmsg.ConfigResourceTypeTopic, topic, fiveBatches))
	expect := func(name string, cursor, evicted int64) {
		harness.Eventually(t, "the cursor has moved", func() bool { return w.subscription(name).Partitions[0].GetCursor() >= cursor })
		if p := w.subscription(name).Partitions[0]; p.GetCursor() != cursor || p.Backlog.Evicted != evicted {
			t.Errorf("%s is at %v", name, p)
		}
	}
	expect("audit", 7, 5)
	expect(group, 7, 6)
	expect("ahead", 9, 0)
	w.commit("audit", 3)
	expect("audit", 7, 5)
	harness.Eventually(t, "the metric counts them", func() bool { return strings.Contains(w.metrics(), `topic="orders"} 11`+"\n") })

	w.must(a.say(accept, 0))
	a.expect(1, 7)
	w.nodes[0].Restart()
	expect(group, 7, 6)
}
