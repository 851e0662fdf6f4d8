// Package load runs franz-go clients against nodes that are being harmed, and
// has package history check what they were told: idempotent producers and groups
// that consume and commit, a transactional pipeline, a compacted topic, share groups,
// and clients that register schemas and send bad records.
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

	sessionTimeout    = 6 * time.Second
	heartbeatInterval = 100 * time.Millisecond
	fetchWait         = 250 * time.Millisecond
)

// NodeSettings are the broker settings that a load needs, as KEY=VALUE. They
// make time-outs, rebalances and compaction come often enough to meet the faults.
var NodeSettings = []string{
	"transaction.abort.timed.out.transaction.cleanup.interval.ms=100",
	"log.cleaner.backoff.ms=200",
	"group.consumer.assignment.interval.ms=0",
	fmt.Sprint("group.consumer.min.session.timeout.ms=", sessionTimeout.Milliseconds()),
	fmt.Sprint("group.consumer.session.timeout.ms=", sessionTimeout.Milliseconds()),
	fmt.Sprint("group.consumer.min.heartbeat.interval.ms=", heartbeatInterval.Milliseconds()),
	fmt.Sprint("group.consumer.heartbeat.interval.ms=", heartbeatInterval.Milliseconds()),
	"group.share.assignment.interval.ms=0",
	fmt.Sprint("group.share.min.session.timeout.ms=", shareSessionTimeout.Milliseconds()),
	fmt.Sprint("group.share.session.timeout.ms=", shareSessionTimeout.Milliseconds()),
	fmt.Sprint("group.share.min.heartbeat.interval.ms=", shareHeartbeatInterval.Milliseconds()),
	fmt.Sprint("group.share.heartbeat.interval.ms=", shareHeartbeatInterval.Milliseconds()),
	fmt.Sprint("group.share.min.record.lock.duration.ms=", lockDuration.Milliseconds()),
	fmt.Sprint("group.share.max.delivery.count.limit=", deliveryLimit),
}

// NodeArgs returns NodeSettings as flags.
func NodeArgs() (args []string) {
	for _, setting := range NodeSettings {
		args = append(args, "--set", setting)
	}
	return args
}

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
	Redirect func() string
	Seed     uint64
	// Partitions are those of the idempotent producers' topic.
	Partitions int32
	// Every topic has the default replication factor, and these settings.
	Settings map[string]*string
	// MaxValueBytes bounds a record.
	MaxValueBytes int
	// Pause is how long a client rests between rounds, and before a retry. With
	// zero the producers never rest.
	Pause time.Duration
	// Shares adds a shared and a key_shared group. Their recovery may have to wait for locks and sessions to end.
	Shares bool
	// Tiering is nil for nodes without an object store.
	Tiering *Tiering
	Login   Login
	// Guards is nil for topics that take any record.
	Guards *Guards
}

// Load is a running load. It ends with its test.
type Load struct {
	t      *testing.T
	config Config
	epoch  time.Time
	topics []string
	// partitions has the number of each topic's.
	partitions map[string]int32

	stopProducing       atomic.Bool
	producing, watching sync.WaitGroup
	// running ends with stop.
	running  context.Context
	stop     context.CancelFunc
	lastTurn atomic.Int64
	pipeline *pipeline
	table    *table
	shares   *shares
	schemas  schemas
	// release is halt for the end of the test. Once it has been called, the test no longer holds the history.
	release func()

	mu      sync.Mutex
	history history.History
	guards  history.Guards
	// newest has the start of the latest acknowledged write of each kind.
	newest map[writer]time.Duration
	// positions has the highest offset that each group has committed, and the end that producers know of.
	positions               map[writer]int64
	acked, commits, rereads int
}

// writer is a group in a partition, or with no group that partition's producers.
type writer struct {
	group     string
	partition int32
}

func newLoad(t *testing.T, config Config) *Load {
	l := &Load{t: t, config: config, epoch: time.Now(), partitions: map[string]int32{}, newest: map[writer]time.Duration{}, positions: map[writer]int64{}}
	l.running, l.stop = context.WithCancel(t.Context())
	if config.Guards != nil {
		l.openRegistries()
	}
	return l
}

// Start creates the topics and starts the clients.
func Start(t *testing.T, config Config) *Load {
	l := newLoad(t, config)
	l.history.Partitions = make([]history.Partition, config.Partitions)
	for i := range groups {
		l.history.Groups = append(l.history.Groups, fmt.Sprint("group-", i))
	}
	l.shares = newShares(l)
	l.createTopics(l.planTopics()...)

	ctx := l.running
	l.pipeline, l.table = startPipeline(ctx, l), startTable(ctx, l)
	l.release = sync.OnceFunc(l.halt)
	t.Cleanup(l.release)
	l.shares.start(ctx)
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
	if config.Tiering != nil {
		l.watching.Go(func() { l.reread(ctx, rand.New(rand.NewPCG(config.Seed, 300))) })
	}
	if config.Guards != nil {
		l.startGuards(ctx)
	}
	return l
}

func (l *Load) halt() {
	l.stop()
	l.producing.Wait()
	l.watching.Wait()
	l.pipeline.wait()
	l.table.scanning.Wait()
}

func (l *Load) now() time.Duration { return time.Since(l.epoch) }

func (l *Load) since(start time.Duration) history.Span {
	return history.Span{Start: start, End: l.now()}
}

func (l *Load) retryPause() time.Duration { return max(l.config.Pause, 10*time.Millisecond) }

// options adds what all clients have.
func (l *Load) options(login Login, opts []kgo.Opt) []kgo.Opt {
	opts = append(opts, login.Options()...)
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
	return opts
}

func (l *Load) client(opts ...kgo.Opt) *kgo.Client { return l.clientAs(l.config.Login, opts...) }

func (l *Load) clientAs(login Login, opts ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(l.options(login, opts)...)
	if err != nil {
		panic(err) // No option comes from outside.
	}
	return client
}

func (l *Load) locked(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f()
}

// record changes a partition's history.
func (l *Load) record(partition int32, change func(*history.Partition)) {
	l.locked(func() { change(&l.history.Partitions[partition]) })
}
