package quota

import (
	"math"
	"time"
)

const (
	// fetchSpan is how long a client has to wait, at most, for one reply of several batches.
	fetchSpan = 500 * time.Millisecond
	// longestSpread is short, since the request holds its memory meanwhile.
	longestSpread = 250 * time.Millisecond
)

// Terms are the quotas that apply to a request. They are safe for concurrent use, and nil stands for none.
type Terms struct {
	client *Client
	limits limits
}

func (t *Terms) limit(kind Kind, level int) limit {
	if t == nil {
		return limit{}
	}
	return t.limits[kind][level]
}

// charge adds to the buckets of the levels below end. A negative amount is a refund.
func (t *Terms) charge(kind Kind, end int, amount float64) {
	for level := range end {
		if l := t.limit(kind, level); l.isSet() {
			m := t.client.manager
			m.mu.Lock()
			m.buckets.find(l, time.Now()).charged += amount
			m.mu.Unlock()
		}
	}
}

// Throttle returns how long the client should wait after a reply: until no bucket of these kinds is in debt.
func (t *Terms) Throttle(kinds ...Kind) (longest time.Duration) {
	if t == nil {
		return 0
	}
	m := t.client.manager
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	var cause limit
	for _, kind := range kinds {
		for _, l := range t.limits[kind] {
			if !l.isSet() {
				continue
			}
			if debt := m.buckets.find(l, now).debt(); debt > longest {
				longest, cause = debt, l
			}
		}
	}
	t.client.countLocked(cause, now, longest)
	return longest
}

// FetchBytes is the most that one reply should hold. A tenant's rate allows no more than its burst, as others wait for the disk meanwhile.
func (t *Terms) FetchBytes() int {
	most := float64(math.MaxInt32)
	for level := range levels {
		if l := t.limit(Fetch, level); l.isSet() {
			most = min(most, l.perSecond*min(fetchSpan, l.burst).Seconds())
		}
	}
	return max(int(most), 1)
}

// Spread returns the time over which to store a request of that size. It is 0 unless the tenant is over
// its rate, and short enough that the tenant's next request is not due before this one is stored.
func (t *Terms) Spread(bytes int) time.Duration {
	l := t.limit(Produce, tenant)
	if !l.isSet() {
		return 0
	}
	m := t.client.manager
	m.mu.Lock()
	defer m.mu.Unlock()
	cost := min(float64(bytes)/l.perSecond, m.buckets.find(l, time.Now()).debt().Seconds())
	return min(time.Duration(cost/2*float64(time.Second)), longestSpread)
}

// Mutate charges for partitions that are about to be created or deleted. If strict, it
// instead reports false while earlier ones are not paid for (KIP-599).
func (t *Terms) Mutate(partitions int, strict bool) bool {
	l := t.limit(Mutations, own)
	if !l.isSet() {
		return true
	}
	m := t.client.manager
	m.mu.Lock()
	defer m.mu.Unlock()
	b := m.buckets.find(l, time.Now())
	if strict && b.debt() > 0 {
		return false
	}
	b.charged += float64(partitions)
	return true
}
