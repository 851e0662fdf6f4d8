package quota

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/label"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/raftmeta/metatest"
)

const home = raftmeta.DefaultNamespace

// world is a manager on real metadata, in a bubble whose clock is exact.
type world struct {
	*testing.T
	*Manager
	meta    *raftmeta.Store
	metrics *prometheus.Registry
}

func inWorld(t *testing.T, test func(w world)) {
	synctest.Test(t, func(t *testing.T) {
		meta, metrics := metatest.New(t), prometheus.NewRegistry()
		test(world{t, New(Config{View: meta.View, Metrics: metrics}), meta, metrics})
	})
}

func (w world) must(err error) {
	if w.Helper(); err != nil {
		w.Fatal(err)
	}
}

func (w world) change(namespace string, change *metapb.ChangeNamespace) {
	w.Helper()
	w.must(w.meta.ChangeNamespace(w.Context(), namespace, func(*raftmeta.View) (*metapb.ChangeNamespace, error) { return change, nil }))
}

// set takes "-" for a part that is absent, "" for a default, and a rate of 0 to remove the quota.
func (w world) set(namespace, user, clientID string, kind Kind, rate float64) {
	w.Helper()
	q := &metapb.ClientQuota{}
	if user != "-" {
		q.User = &user
	}
	if clientID != "-" {
		q.ClientId = &clientID
	}
	if rate > 0 {
		q.Values = map[string]float64{kind.String(): rate}
	}
	w.change(namespace, &metapb.ChangeNamespace{PutQuotas: []*metapb.ClientQuota{q}})
}

// acme makes a tenant with the namespaces acme/a and acme/b.
func (w world) acme(rate int64) {
	w.Helper()
	w.must(w.meta.ChangeTenancy(w.Context(), func(*raftmeta.View) (*metapb.ChangeTenancy, error) {
		return &metapb.ChangeTenancy{PutTenant: &metapb.Tenant{Name: "acme", ProduceBytesPerSecond: rate, FetchBytesPerSecond: rate}}, nil
	}))
	for _, name := range []string{"acme/a", "acme/b"} {
		w.change(name, &metapb.ChangeNamespace{SetPolicy: &metapb.NamespacePolicy{}})
	}
}

func (w world) client(namespace, user, clientID string) *Client {
	w.Helper()
	c, err := w.Connect(auth.Principal{Namespace: namespace, Name: user})
	w.must(err)
	c.Identify([]byte(clientID))
	return c
}

// produce returns how long a request was held.
func (w world) produce(c *Client, bytes int) time.Duration {
	w.Helper()
	began := time.Now()
	w.must(c.AwaitProduce(w.Context(), bytes))
	return time.Since(began)
}

func (w world) near(what string, got, want time.Duration) {
	if w.Helper(); (got - want).Abs() > time.Millisecond {
		w.Errorf("%s is %v, want %v", what, got, want)
	}
}

// counters returns a metric's values by namespace and quota.
func (w world) counters(name string) map[string]float64 {
	families, err := w.metrics.Gather()
	w.must(err)
	values := map[string]float64{}
	for _, family := range families {
		for _, m := range family.Metric {
			if family.GetName() == name {
				values[m.Label[0].GetValue()+" "+m.Label[1].GetValue()] = m.Counter.GetValue()
			}
		}
	}
	return values
}

func TestPrecedenceAndSharingAreKafkas(t *testing.T) {
	order := []struct {
		user, clientID string
		// Whether alice's app shares a bucket with her other client id, and with bob's app.
		withOtherID, withOtherUser bool
	}{
		{"alice", "app", false, false}, {"alice", "", false, false}, {"alice", "-", true, false},
		{"", "app", false, false}, {"", "", false, false}, {"", "-", true, false},
		{"-", "app", false, true}, {"-", "", false, true},
	}
	inWorld(t, func(w world) {
		for i, level := range order {
			w.set(home, level.user, level.clientID, Produce, float64(i+1))
		}
		of := func(user, clientID string) limit { return w.client(home, user, clientID).Terms().limit(Produce, own) }
		for i, level := range order {
			l := of("alice", "app")
			if l.perSecond != float64(i+1) || (l.key == of("alice", "other").key) != level.withOtherID || (l.key == of("bob", "app").key) != level.withOtherUser {
				w.Errorf("level %d, %+v, gives %+v", i+1, level, l)
			}
			if i == len(order)-1 && !of("alice", "").isSet() {
				w.Error("a client without an id escapes the default")
			}
			w.set(home, level.user, level.clientID, Produce, 0)
		}
		if w.client(home, "alice", "app").Terms() != nil {
			w.Error("a quota outlives its removal")
		}
	})
}

func TestEachKindAndNamespaceHasItsOwnQuota(t *testing.T) {
	inWorld(t, func(w world) {
		w.acme(0)
		w.set("acme/a", "alice", "app", Fetch, 10)
		w.set("acme/a", "", "-", Produce, 1000)
		w.set("acme/b", "", "-", Produce, 1000)
		a, b := w.client("acme/a", "alice", "app"), w.client("acme/b", "alice", "app")
		w.produce(a, 3000)
		w.near("her throttle", a.Terms().Throttle(Produce), 2*time.Second)
		w.near("her namesake's", b.Terms().Throttle(Produce), 0)
		w.near("her fetches'", a.Terms().Throttle(Fetch), 0)
		if a.Terms().FetchBytes() != 5 || b.Terms().FetchBytes() != math.MaxInt32 || w.client(home, "alice", "app").Terms() != nil {
			w.Errorf("their fetches take %d and %d bytes", a.Terms().FetchBytes(), b.Terms().FetchBytes())
		}
	})
}

func TestAReplyHoldsATenthOfASecondOfItsTenantsRate(t *testing.T) {
	inWorld(t, func(w world) {
		w.acme(1000)
		w.set("acme/a", "slow", "-", Fetch, 100)
		for user, want := range map[string]int{"other": 100, "slow": 50} {
			if got := w.client("acme/a", user, "").Terms().FetchBytes(); got != want {
				w.Errorf("a reply to %s holds %d bytes, want %d", user, got, want)
			}
		}
	})
}

func TestATenantGetsItsRateHoweverItConnects(t *testing.T) {
	const rate, size, span = 1 << 20, 100 << 10, 30 * time.Second
	for _, fetching := range []bool{false, true} {
		for _, tc := range []struct {
			connections          int
			reconnects, obedient bool
		}{{1, false, false}, {1, false, true}, {1, true, false}, {20, false, false}, {20, false, true}, {20, true, false}} {
			inWorld(t, func(w world) {
				w.acme(rate)
				ctx, cancel := context.WithTimeout(w.Context(), span)
				defer cancel()
				moved, all := make([]int, tc.connections), 0
				var clients sync.WaitGroup
				for i := range moved {
					connect := func() *Client {
						return w.client([]string{"acme/a", "acme/b"}[i%2], fmt.Sprint(i), fmt.Sprint(moved[i]))
					}
					clients.Go(func() {
						for c := connect(); ; moved[i] += size {
							if fetching && c.AwaitFetch(ctx) != nil || !fetching && c.AwaitProduce(ctx, size) != nil {
								return
							}
							if time.Sleep(5 * time.Millisecond); fetching {
								c.Fetched(size)
							}
							if tc.obedient {
								time.Sleep(c.Terms().Throttle(Produce, Fetch))
							}
							if ctx.Err() != nil {
								return
							}
							if tc.reconnects {
								c.Close()
								c = connect()
							}
						}
					})
				}
				clients.Wait()
				for _, n := range moved {
					all += n
				}
				if share := float64(all) / rate / span.Seconds(); share < 0.95 || share > 1.05 || moved[0] < all/tc.connections/2 {
					w.Errorf("fetching %v, %+v: it got %.3f of its rate, as %v", fetching, tc, share, moved)
				}
			})
		}
	}
}

func TestAUserWhoIsHeldTakesNothingFromItsTenant(t *testing.T) {
	inWorld(t, func(w world) {
		w.acme(10_000)
		w.set("acme/a", "slow", "-", Produce, 1000)
		var slow sync.WaitGroup
		for range 10 {
			slow.Go(func() { w.produce(w.client("acme/a", "slow", ""), 1000) })
		}
		time.Sleep(500 * time.Millisecond)
		w.near("another user's wait", w.produce(w.client("acme/a", "other", ""), 1000), 0)
		slow.Wait()
	})
}

func TestAWaitFollowsItsQuota(t *testing.T) {
	for _, raised := range []float64{1e6, 0} {
		inWorld(t, func(w world) {
			w.set(home, "alice", "-", Produce, 1000)
			c := w.client(home, "alice", "")
			w.produce(c, 200_000)
			time.AfterFunc(time.Minute, func() { w.set(home, "alice", "-", Produce, raised) })
			if held := w.produce(c, 1); held < time.Minute || held > time.Minute+2*recheckInterval {
				w.Errorf("with a rate of %v after a minute, it was held for %v", raised, held)
			}
		})
	}
}

func TestALineThatIsTooLongIsNotJoined(t *testing.T) {
	inWorld(t, func(w world) {
		w.acme(1000)
		w.set("acme/a", "late", "-", Produce, 1000)
		first, late := w.client("acme/a", "first", ""), w.client("acme/a", "late", "")
		w.produce(first, 60_100)
		if err := late.AwaitProduce(w.Context(), 50_000); !errors.Is(err, errLongLine) {
			w.Fatalf("got %v", err)
		}
		w.near("the debt of its own bucket", w.buckets.find(late.Terms().limit(Produce, own), time.Now()).debt(), 0)
		// The one whose debt it is has been told of it.
		w.near("the first's next wait", w.produce(first, 1), time.Minute-recheckInterval)
		if closed := w.counters("quire_quota_closed_connections_total"); closed["acme/a tenant_produce_rate"] != 1 {
			w.Errorf("it counts %v", closed)
		}
	})
}

func TestTheCountersNameOnlySoManyNamespaces(t *testing.T) {
	inWorld(t, func(w world) {
		const name = "quire_quota_closed_connections_total"
		w.acme(0)
		refuse := func(i int) { w.noteRefusal(fmt.Sprint("acme/n", i), "q", errLongLine) }
		for i := range label.MaxNamed + 3 {
			w.change(fmt.Sprint("acme/n", i), &metapb.ChangeNamespace{SetPolicy: &metapb.NamespacePolicy{}})
			refuse(i)
		}
		if closed := w.counters(name); len(closed) != label.MaxNamed+1 || closed[label.Other+" q"] != 3 {
			w.Errorf("it counts %v", closed)
		}

		w.change("acme/n0", &metapb.ChangeNamespace{Delete: true})
		refuse(label.MaxNamed)
		if closed := w.counters(name); len(closed) != label.MaxNamed+1 || closed[fmt.Sprint("acme/n", label.MaxNamed, " q")] != 1 {
			w.Errorf("a deleted namespace has kept its place: %v", closed)
		}
	})
}

func TestOnlyATenantOverItsRateIsSpread(t *testing.T) {
	inWorld(t, func(w world) {
		w.acme(10_000_000)
		c := w.client("acme/a", "alice", "")
		for _, tc := range []struct {
			bytes int
			want  time.Duration
		}{{1_000_000, 0}, {2_000_000, 100 * time.Millisecond}, {50_000_000, longestSpread}} {
			w.produce(c, tc.bytes)
			w.near(fmt.Sprint("the spread of ", tc.bytes), c.Terms().Spread(tc.bytes), tc.want)
		}
	})
}

func TestMutationsAreRefusedOnlyWhileInDebt(t *testing.T) {
	inWorld(t, func(w world) {
		w.set(home, "alice", "-", Mutations, 2)
		terms := w.client(home, "alice", "").Terms()
		if !terms.Mutate(30, true) || terms.Mutate(1, true) || !terms.Mutate(2, false) {
			w.Error("30 partitions should pass, then none but those that cannot be refused")
		}
		w.near("the throttle", terms.Throttle(Mutations), (30+2-22)/2*time.Second)
		time.Sleep(5*time.Second + time.Millisecond)
		if !terms.Mutate(1, true) {
			w.Error("it is refused after its throttle time")
		}
	})
}

func TestBucketsAreBoundedAndExpire(t *testing.T) {
	inWorld(t, func(w world) {
		w.acme(0)
		w.set("acme/a", "-", "", Produce, 1000)
		w.set("acme/b", "-", "", Produce, 1000)
		debtor, c := w.client("acme/a", "alice", "debtor"), w.client("acme/a", "alice", "")
		w.produce(debtor, 1_001_000)
		for i := range maxBucketsInScope + 99 {
			c.Identify(fmt.Append(nil, i))
			w.produce(c, 10)
		}
		if n := len(w.buckets.buckets); n != maxBucketsInScope+1 {
			w.Errorf("there are %d buckets", n)
		}
		w.produce(c, 1000)
		w.near("the debt of those who share the last", w.client("acme/a", "alice", "new").Terms().Throttle(Produce), time.Second)
		w.produce(w.client("acme/b", "alice", "x"), 5000)
		w.near("a debt in another namespace", w.client("acme/b", "alice", "y").Terms().Throttle(Produce), 0)

		time.Sleep(2 * sweepInterval)
		w.near("the debt that is kept", debtor.Terms().Throttle(Produce), 1000*time.Second-2*sweepInterval)
		if n := len(w.buckets.buckets); n != 1 || len(w.buckets.inScope) != 1 {
			w.Errorf("%d buckets are left, in %v", n, w.buckets.inScope)
		}
	})
}

func TestConnectionsFromAnAddressAreDelayedAndThenClosed(t *testing.T) {
	inWorld(t, func(w world) {
		key := Connects.String()
		w.change(home, &metapb.ChangeNamespace{PutQuotas: []*metapb.ClientQuota{
			{Ip: new(""), Values: map[string]float64{key: 2}}, {Ip: new("192.0.2.1"), Values: map[string]float64{key: 10}},
		}})
		// A second's worth is saved up, one goes into debt, and a second's worth waits.
		for address, want := range map[string]int32{"::ffff:192.0.2.1": 21, "192.0.2.2": 5, "192.0.2.3": 5} {
			var admitted atomic.Int32
			var storm sync.WaitGroup
			began := time.Now()
			for range 100 {
				storm.Go(func() {
					if w.Arrive(w.Context(), netip.MustParseAddr(address)) == nil {
						admitted.Add(1)
					}
				})
			}
			if storm.Wait(); admitted.Load() != want {
				w.Errorf("%d got in from %s", admitted.Load(), address)
			}
			w.near("the last one's wait", time.Since(began), arrivalPatience)
		}
	})
}

func TestANamespaceHasSoManyConnections(t *testing.T) {
	inWorld(t, func(w world) {
		w.acme(0)
		early := w.client("acme/a", "alice", "")
		w.change("acme/a", &metapb.ChangeNamespace{SetPolicy: &metapb.NamespacePolicy{MaxConnections: 2}})
		w.client("acme/a", "bob", "")
		if _, err := w.Connect(auth.Principal{Namespace: "acme/a", Name: "carol"}); !errors.Is(err, ErrNamespaceFull) {
			w.Errorf("the third got %v", err)
		}
		w.client("acme/b", "carol", "")
		early.Close()
		w.client("acme/a", "carol", "")
	})
}

func TestThrottledTimeIsCountedOnceAndGoesWithItsNamespace(t *testing.T) {
	const name = "quire_quota_throttled_seconds_total"
	inWorld(t, func(w world) {
		w.acme(1000)
		c := w.client("acme/a", "alice", "")
		w.produce(c, 3100)
		c.Terms().Throttle(Produce)
		w.produce(c, 0)
		if got := w.counters(name); len(got) != 1 || math.Abs(got["acme/a tenant_produce_rate"]-3) > 0.001 {
			w.Errorf("3 s that it was told of and held for count as %v", got)
		}
		w.change("acme/a", &metapb.ChangeNamespace{Delete: true})
		c = w.client("acme/b", "alice", "")
		w.produce(c, 1000)
		c.Terms().Throttle(Produce)
		if got := w.counters(name); len(got) != 1 || got["acme/b tenant_produce_rate"] == 0 {
			w.Errorf("it counts %v", got)
		}
	})
}

func TestExtremeRatesStayFinite(t *testing.T) {
	inWorld(t, func(w world) {
		for rate, want := range map[float64]time.Duration{math.MaxFloat64: 0, math.SmallestNonzeroFloat64: longestDebt} {
			w.set(home, fmt.Sprint(rate), "-", Requests, rate)
			c := w.client(home, fmt.Sprint(rate), "")
			w.must(c.AwaitRequest(w.Context()))
			w.near(fmt.Sprint("the throttle at ", rate), c.Terms().Throttle(Requests), want)
		}
	})
}

func TestARequestAllocatesNothing(t *testing.T) {
	meta := metatest.New(t)
	w, id := world{T: t, Manager: New(Config{View: meta.View}), meta: meta}, []byte("app")
	w.set(home, "limited", "-", Produce, 1e11)
	for _, user := range []string{"free", "limited"} {
		c := w.client(home, user, "app")
		if n := testing.AllocsPerRun(100, func() {
			if c.Identify(id) {
				w.produce(c, 100)
			}
			c.Terms().Throttle(Requests, Produce)
			c.Terms().FetchBytes()
		}); n != 0 {
			t.Errorf("a request of the %s user allocates %v times", user, n)
		}
	}
}
