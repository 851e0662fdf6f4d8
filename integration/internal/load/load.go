// Package load runs franz-go clients against nodes that are being harmed, and
// has package history check what they were told: idempotent producers, groups
// that consume and commit, and a client that keeps reading the groups' offsets.
package load

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/internal/history"
)

const (
	topic = "load"
	// soloGroup has no members, and commits without consuming.
	soloGroup       = "solo"
	producers       = 3
	groups          = 2
	membersPerGroup = 2
)

// Plan returns a test's seed and its number of faults: those in the variables
// prefix_SEED and prefix_COUNT, or else 1 and faults.
func Plan(t *testing.T, prefix string, faults int) (seed uint64, count int) {
	read := func(name string, fallback int) int {
		value := os.Getenv(name)
		if value == "" {
			return fallback
		}
		n, err := strconv.Atoi(value)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		return n
	}
	seed = uint64(read(prefix+"_SEED", 1))
	t.Logf("%s_SEED=%d", prefix, seed)
	return seed, read(prefix+"_COUNT", faults)
}

// Config describes a load.
type Config struct {
	Brokers []string
	// Redirect, if set, returns where to connect, whichever broker a client asks for.
	Redirect   func() string
	Seed       uint64
	Partitions int32
	// The topic has the default replication factor, and these settings.
	Settings map[string]*string
	// MaxValueBytes bounds a record.
	MaxValueBytes int
	// Pause is how long a client rests between rounds, and before a retry. With
	// zero the producers never rest.
	Pause time.Duration
}

// Load is a running load. It ends with its test.
type Load struct {
	t      *testing.T
	config Config
	epoch  time.Time

	stopProducing       atomic.Bool
	producing, watching sync.WaitGroup
	stop                context.CancelFunc
	lastTurn            atomic.Int64

	mu      sync.Mutex
	history history.History
	// newest has the start of the latest acknowledged write of each kind.
	newest map[writer]time.Duration
	// positions has the highest offset that each group has committed, and the end that producers know of.
	positions      map[writer]int64
	acked, commits int
}

// writer is a group in a partition, or with no group that partition's producers.
type writer struct {
	group     string
	partition int32
}

// Start creates the topic and starts the clients.
func Start(t *testing.T, config Config) *Load {
	l := &Load{t: t, config: config, epoch: time.Now(), newest: map[writer]time.Duration{}, positions: map[writer]int64{}}
	l.history.Partitions = make([]history.Partition, config.Partitions)
	for i := range groups {
		l.history.Groups = append(l.history.Groups, fmt.Sprint("group-", i))
	}
	admin := l.client()
	defer admin.Close()
	if _, err := kadm.NewClient(admin).CreateTopic(t.Context(), config.Partitions, -1, config.Settings, topic); err != nil {
		t.Fatal(err)
	}

	ctx, stop := context.WithCancel(t.Context())
	l.stop = stop
	t.Cleanup(l.halt)
	for id := range int32(producers) {
		l.producing.Go(func() { l.produce(ctx, id, rand.New(rand.NewPCG(config.Seed, uint64(id)))) })
	}
	for _, group := range l.history.Groups {
		for range membersPerGroup {
			l.watching.Go(func() { l.consume(ctx, group) })
		}
		l.watching.Go(func() { l.audit(ctx, group) })
	}
	l.watching.Go(func() { l.commitAlone(ctx) })
	return l
}

func (l *Load) halt() {
	l.stop()
	l.producing.Wait()
	l.watching.Wait()
}

func (l *Load) now() time.Duration { return time.Since(l.epoch) }

func (l *Load) since(start time.Duration) history.Span {
	return history.Span{Start: start, End: l.now()}
}

func (l *Load) retryPause() time.Duration { return max(l.config.Pause, 10*time.Millisecond) }

func (l *Load) client(opts ...kgo.Opt) *kgo.Client {
	opts = append(opts,
		kgo.SeedBrokers(l.config.Brokers...),
		// Else a node that dies during a connection's first request is taken for one that wants SASL.
		kgo.AlwaysRetryEOF(),
		kgo.MetadataMinAge(l.retryPause()),
		kgo.RetryBackoffFn(func(int) time.Duration { return l.retryPause() }),
	)
	if redirect := l.config.Redirect; redirect != nil {
		opts = append(opts, kgo.Dialer(func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, redirect())
		}))
	}
	client, err := kgo.NewClient(opts...)
	if err != nil {
		panic(err) // No option comes from outside.
	}
	return client
}

// record changes a partition's history.
func (l *Load) record(partition int32, change func(*history.Partition)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change(&l.history.Partitions[partition])
}
