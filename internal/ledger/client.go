package ledger

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/tailcache"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/objectstore"
	"github.com/quiremq/quire/internal/raftmeta"
)

const (
	// commandTimeout bounds the wait for one metadata command.
	commandTimeout = 10 * time.Second
	// These are high so that many chains share Raft's and the bookies' syncs.
	concurrentLoads    = 512
	concurrentOpenings = 1024
)

// Config is what a Client needs.
type Config struct {
	Meta    *raftmeta.Store
	Session raftmeta.Session
	// Bookies returns a bookie, or nil if it cannot be reached. It must not block.
	Bookies func(entry.BookieID) entry.Bookie
	// CacheBytes bounds the cache of the newest entries, and again what is read ahead.
	CacheBytes int64
	Log        *zap.Logger

	// Policy returns the policy that a topic's chains are repaired to, which must
	// agree with their states'. It is asked once for each record, and again when the
	// brokers' settings change. Nil turns repair off.
	Policy func(*metapb.Topic) Policy
	// RepairBytesPerSecond gives the present cap on this broker's copying. Nil or zero means no cap.
	RepairBytesPerSecond func() int64
	// RepairGrace is how long a node may be down before its copies are made elsewhere.
	RepairGrace time.Duration
	// AuditInterval is the pause between rounds of comparing what bookies hold. Zero means no audit.
	AuditInterval time.Duration

	// Objects is nil for a broker without an object store.
	Objects objectstore.Store
	// ObjectBytes bounds the cache of what is read from there, and about as much again for uploads.
	ObjectBytes int64
}

// Client is one broker's access to ledgers.
type Client struct {
	meta    *raftmeta.Store
	session raftmeta.Session
	cluster string
	bookies func(entry.BookieID) entry.Bookie
	cache   *tailcache.Cache
	log     *zap.Logger
	grace   time.Duration

	// loads take chains over, and openings give a ledger to those that have none open.
	loads, openings crew

	raft    raftProbe
	held    heldChains
	reads   readMemory
	ahead   readAhead
	repairs *repairer
	totals  totals
	// newerFormat logs the first such refusal, as a consumer is given only a code.
	newerFormat sync.Once
	// objects is nil without an object store.
	objects *objectTier

	tasks struct {
		sync.RWMutex // orders starting a task against Close
		ctx          context.Context
		cancel       context.CancelFunc
		running      sync.WaitGroup
	}
}

// NewClient returns a client that acts for the given session.
func NewClient(cfg Config) *Client {
	c := &Client{
		meta: cfg.Meta, session: cfg.Session, cluster: cfg.Meta.View().ClusterID(), bookies: cfg.Bookies,
		cache: tailcache.New(cfg.CacheBytes), log: cfg.Log, grace: cfg.RepairGrace,
		held: heldChains{chains: map[metapb.ChainID]*Chain{}, offline: map[metapb.ChainID]loadFailure{}},
	}
	c.loads, c.openings = crew{client: c, size: concurrentLoads}, crew{client: c, size: concurrentOpenings}
	c.ahead = readAhead{limit: int(cfg.CacheBytes), reads: map[aheadKey]*aheadRead{}, leftovers: map[*aheadRead]struct{}{}}
	c.tasks.ctx, c.tasks.cancel = context.WithCancel(context.Background())
	c.raft.client, c.repairs = c, newRepairer(c, cfg)
	if cfg.Objects != nil {
		c.objects = newObjectTier(c, cfg)
	}
	if cfg.Policy != nil {
		c.spawn(c.repairs.runScanner)
		if cfg.AuditInterval > 0 {
			c.spawn(func(ctx context.Context) { c.repairs.runAuditor(ctx, cfg.AuditInterval) })
		}
	}
	return c
}

// Close ends the client's goroutines. Close its chains and state logs first.
func (c *Client) Close() {
	c.tasks.Lock()
	c.tasks.cancel()
	c.tasks.Unlock()
	c.tasks.running.Wait()
	c.cache.Clear()
	if c.objects != nil {
		c.objects.cache.Clear()
	}
}

// spawn runs task on a goroutine that Close ends. It reports false after Close.
func (c *Client) spawn(task func(context.Context)) bool {
	c.tasks.RLock()
	defer c.tasks.RUnlock()
	if c.tasks.ctx.Err() != nil {
		return false
	}
	c.tasks.running.Go(func() { task(c.tasks.ctx) })
	return true
}

// propose commits a command about a chain that this broker believes it owns.
func (c *Client) propose(ctx context.Context, cmd *metapb.Command) (raftmeta.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	result, err := c.meta.Propose(ctx, cmd)
	switch {
	case err == nil:
		return result, nil
	case errors.Is(err, raftmeta.ErrStaleEpoch), errors.Is(err, raftmeta.ErrNotFound):
		return result, fmt.Errorf("%w: %w", ErrNotOwner, err)
	default:
		return result, unavailable(err)
	}
}

// reach returns a bookie, and the address of a request about a ledger to it.
func (c *Client) reach(id entry.BookieID, l *metapb.Ledger) (entry.Bookie, entry.Target, error) {
	bookie := c.bookies(id)
	if bookie == nil {
		return nil, entry.Target{}, fmt.Errorf("bookie %x: %w", id, entry.ErrUnavailable)
	}
	return bookie, entry.Target{Cluster: c.cluster, Bookie: id, AuthorizedAt: l.ChangedAt}, nil
}

// read sends one read to one bookie.
func (c *Client) read(ctx context.Context, from entry.BookieID, l *metapb.Ledger, read entry.Read) ([]entry.Entry, error) {
	bookie, target, err := c.reach(from, l)
	if err != nil {
		return nil, err
	}
	read.Target, read.Ledger = target, l.Id
	return bookie.Read(ctx, read)
}
