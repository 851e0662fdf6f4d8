package load

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/internal/history"
	"github.com/quiremq/quire/internal/pace"
)

const (
	// badKeyPrefix and a flaw are a bad record's key, by which a reader knows one that was stored without an answer.
	badKeyPrefix   = "bad: "
	badRecordPause = 150 * time.Millisecond
)

func (l *Load) startGuards(ctx context.Context) {
	random := func(stream int) *rand.Rand { return rand.New(rand.NewPCG(l.config.Seed, uint64(400+stream))) }
	invalid := []history.Flaw{history.Unframed, history.UnknownSchema, history.ForeignSchema, history.Undecodable}
	l.guards.Flaws = append([]history.Flaw{history.Forbidden}, invalid...)
	l.watching.Go(func() { l.sendBad(ctx, l.config.Login, invalid, kerr.InvalidRecord, random(0)) })
	l.watching.Go(func() {
		l.sendBad(ctx, l.config.Guards.Stranger, []history.Flaw{history.Forbidden}, kerr.TopicAuthorizationFailed, random(1))
	})
	for registrar := range registrars {
		l.watching.Go(func() { l.evolve(ctx, registrar, random(2+registrar)) })
	}
}

// sendBad sends records with each flaw in turn to the loaded topics, and expects one refusal for them all.
func (l *Load) sendBad(ctx context.Context, login Login, flaws []history.Flaw, want *kerr.Error, random *rand.Rand) {
	client := l.clientAs(login, kgo.WithContext(ctx), kgo.DisableIdempotentWrite(), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))
	defer client.Close()
	for n := 0; pace.Sleep(ctx, badRecordPause); n++ {
		flaw, at := flaws[n%len(flaws)], random.IntN(len(l.topics))
		to, other := l.topics[at], l.topics[(at+1)%len(l.topics)]
		record := &kgo.Record{Topic: to, Partition: random.Int32N(l.partitions[to]), Key: []byte(badKeyPrefix + flaw), Value: l.badValue(flaw, to, other)}
		err := produceSync(ctx, client, []*kgo.Record{record}).FirstErr()
		if err == nil || errors.Is(err, want) {
			l.locked(func() {
				l.guards.Attempts = append(l.guards.Attempts, history.Attempt{Flaw: flaw, Topic: to, Stored: err == nil})
			})
		} else if refusal, ok := errors.AsType[*kerr.Error](err); ok && !refusal.Retriable {
			l.t.Errorf("a record for %s that %s should get %s, and got %v", to, flaw, want.Message, err)
		}
	}
}

func (l *Load) badValue(flaw history.Flaw, topic, otherTopic string) []byte {
	payload := []byte("never to be stored")
	switch valid := l.encode(topic, payload); flaw {
	case history.Unframed:
		return payload
	case history.UnknownSchema:
		return frame(math.MaxInt32, payload)
	case history.ForeignSchema:
		return l.encode(otherTopic, payload)
	case history.Undecodable:
		return valid[:len(valid)-1]
	default:
		return valid
	}
}
