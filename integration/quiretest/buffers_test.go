package quiretest_test

import (
	"crypto/rand"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/quiretest"
	"github.com/quiremq/quire/internal/buffer"
)

// Large buffers lie outside the heap, where one that is not released is lost for good.
func TestAStoppedNodeHoldsNoLargeBuffer(t *testing.T) {
	const records = 40
	t.Run("load", func(t *testing.T) {
		broker := quiretest.Start(t)
		connect := func(opts ...kgo.Opt) *kgo.Client {
			client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(broker.Addr()), kgo.AllowAutoTopicCreation())...)
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(client.Close)
			return client
		}
		// Each stops early, with more read ahead for it.
		consume := func() {
			client := connect(kgo.ConsumeTopics("large"))
			for seen := 0; seen < records/2; {
				fetches := client.PollFetches(t.Context())
				if err := fetches.Err(); err != nil {
					t.Fatal(err)
				}
				seen += fetches.NumRecords()
			}
		}
		producer, value := connect(), make([]byte, 600<<10)
		rand.Read(value)
		for i := range records {
			if err := producer.ProduceSync(t.Context(), &kgo.Record{Topic: "large", Value: value}).FirstErr(); err != nil {
				t.Fatal(err)
			}
			if i == records/2 {
				consume()
			}
		}
		if buffer.LargeHeld() == 0 {
			t.Error("the cache holds no large buffer, so the load proves nothing")
		}
		broker.Restart()
		consume()
	})
	if held := buffer.LargeHeld(); held != 0 {
		t.Errorf("%d large buffers are still held", held)
	}
}
