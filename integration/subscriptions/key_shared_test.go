package subscriptions_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestEachKeyHasOneRecordInFlightAndIsSentAlone(t *testing.T) {
	w := oneNode(t)
	w.create(topic, 1)
	w.shareGroup("key_shared")
	w.write("aab.b.a")
	a := w.join("a")
	if a.expect(10, 0, 2, 3, 5); !slices.Equal(a.sent, []int64{0, 2, 3, 5}) {
		t.Errorf("the batches hold %v", a.sent)
	}
	b := w.join("b")
	b.expectNothing()
	w.must(a.say(release, 0))
	b.expect(10, 0)
	w.must(a.say(accept, 2))
	a.expect(10, 4)
	w.must(b.say(reject, 0))
	b.expect(10, 1)
	b.leave()
	a.expect(10, 1)
}

func TestOtherKeysGoOnBehindAStuckOneAsFarAsTheLookahead(t *testing.T) {
	w := oneNode(t)
	w.create(topic, 1)
	w.shareGroup("key_shared", "quire.key.shared.lookahead=4")
	w.write("s" + strings.Repeat("k", 6))
	a := w.join("a")
	a.expect(1, 0)
	for offset := range int64(4) {
		a.expect(10, offset+1)
		w.must(a.say(accept, offset+1))
	}
	a.expectNothing()
	w.must(a.say(accept, 0))
	a.expect(10, 5)
}

func TestAKeyStaysWithItsMemberThroughAFailOverAndALostConnection(t *testing.T) {
	w := threeNodes(t)
	w.create(topic, 1)
	w.shareGroup("key_shared", "share.record.lock.duration.ms=60000")
	w.write("aabb")
	a, b := w.join("a"), w.join("b")
	a.expect(2, 0, 2)
	w.must(a.say(accept, 2))

	w.owner().Kill()
	a.reconnect()
	b.reconnect()
	b.expect(10, 3)
	b.conn.Close()
	a.expectNothing()
	w.must(a.say(accept, 0))
	a.expect(10, 1)

	// A lock that a new owner has taken over still ends.
	w.shareGroup("key_shared", "share.record.lock.duration.ms=1000")
	w.must(a.say(renew, 1))
	if a.expect(10, 1); a.deliveries[1] != 2 {
		t.Errorf("the delivery count is %d", a.deliveries[1])
	}
}

func TestFranzConsumersComeAndGoAndKeepEveryKeyInOrder(t *testing.T) {
	const keys, perKey = 40, 25
	w := oneNode(t)
	w.create(topic, 1)
	w.shareGroup("key_shared", "share.delivery.count.limit=10")
	var records []*kgo.Record
	for i := range keys * perKey {
		records = append(records, &kgo.Record{Topic: topic, Key: fmt.Append(nil, i%keys), Value: []byte{byte(i / keys)}})
	}
	w.must(w.connect(kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.ProducerBatchMaxBytes(2048)).ProduceSync(w.ctx, records...).FirstErr())

	ctx, finish := context.WithCancel(w.ctx)
	var mu sync.Mutex
	next, left := map[string]byte{}, len(records)
	handle := func(r *kgo.Record) {
		mu.Lock()
		defer mu.Unlock()
		if r.Value[0] != next[string(r.Key)] {
			t.Errorf("key %s got its record %d in place of %d", r.Key, r.Value[0], next[string(r.Key)])
		}
		if r.Offset%7 == 0 && r.DeliveryCount() == 1 {
			r.Ack(kgo.AckRelease)
			return
		}
		next[string(r.Key)]++
		if left--; left == 0 {
			finish()
		}
		r.Ack(kgo.AckAccept)
	}
	var consumers sync.WaitGroup
	for i := range 4 {
		consumers.Go(func() {
			for ctx.Err() == nil {
				client := w.connect(kgo.ShareGroup(group), kgo.ConsumeTopics(topic))
				for range 5 + 10*i {
					client.PollFetches(ctx).EachRecord(handle)
				}
				if err := client.FlushAcks(w.ctx); err != nil {
					t.Error(err)
				}
				client.Close()
			}
		})
	}
	if consumers.Wait(); left != 0 {
		t.Errorf("%d records are left", left)
	}
}
