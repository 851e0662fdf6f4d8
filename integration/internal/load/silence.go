package load

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// longestSilence is far above the pause between a client's retries.
const longestSilence = 10 * time.Second

// silence notices that a client has stopped sending records which it still holds. In the old flow franz-go 1.22 has been
// seen to do so for good. By its source, that follows when a partition's first batch fails, and then the AddPartitionsToTxn
// that precedes its second. A request that awaits its answer is no silence, so a broker that hangs still fails the test.
type silence struct {
	mu         sync.Mutex
	unanswered int
	since      time.Time
}

// OnBrokerWrite implements kgo.HookBrokerWrite.
func (s *silence) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	s.count(key, 1)
}

// OnBrokerE2E implements kgo.HookBrokerE2E. It is also called for requests that were never written.
func (s *silence) OnBrokerE2E(_ kgo.BrokerMetadata, key int16, _ kgo.BrokerE2E) { s.count(key, -1) }

func (s *silence) count(key int16, change int) {
	if key != kmsg.Produce.Int16() && key != kmsg.AddPartitionsToTxn.Int16() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unanswered, s.since = max(0, s.unanswered+change), time.Now()
}

func (s *silence) isTooLong() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.unanswered == 0 && time.Since(s.since) > longestSilence
}

// produceSync gives up on the records if the client has gone silent.
func (s *silence) produceSync(ctx context.Context, client *kgo.Client, records []*kgo.Record) kgo.ProduceResults {
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watching.Go(func() {
		for wait := longestSilence; ctx.Err() == nil; wait = time.Second {
			select {
			case <-ctx.Done():
			case <-time.After(wait):
				if s.isTooLong() {
					cancel()
				}
			}
		}
	})
	return produceSync(ctx, client, records)
}
