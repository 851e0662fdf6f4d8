package partition

import (
	"context"
	"fmt"
	"time"

	"github.com/quiremq/quire/internal/ledger"
)

const (
	// producerBytes is the memory of one producer in one partition, with five batches.
	producerBytes = 384
	// crowdedExpiry replaces producer.id.expiration.ms where room is short. By then a
	// client with a delivery time-out has given its batch up. A later retry is taken for a new one.
	crowdedExpiry = 10 * time.Minute
	sweepPause    = 10 * time.Second

	longestProducerExpiryGap = 10 * time.Minute
)

var errTooManyProducers = fmt.Errorf("%w: the partition, or its namespace on this broker, has as many producers as it may", ledger.ErrBusy)

func (ps *producers) weigh() { ps.room.Set(int64(len(ps.byID)) * producerBytes) }

// makeRoom reports whether one more producer may write. It forgets none that has written within crowdedExpiry.
func (ps *producers) makeRoom(nowMs int64) bool {
	fits := func() bool { return len(ps.byID) < maxProducers && ps.room.Fits(producerBytes) }
	if fits() {
		return true
	}
	if nowMs-ps.sweptAtMs >= sweepPause.Milliseconds() {
		ps.sweptAtMs = nowMs
		ps.expire(nowMs - crowdedExpiry.Milliseconds())
	}
	return fits()
}

func crowdCheckInterval() time.Duration { return sweepPause }

// thinOutProducers keeps a quarter of each namespace's room free, as far as silent producers can give it.
func (m *Manager) thinOutProducers(context.Context) {
	spare := m.producerRoom.Most() / 4
	if !m.producerRoom.Crowded(spare) {
		return
	}
	for _, p := range m.held() {
		if !p.producers.room.Fits(spare) {
			p.expireProducers(time.Now(), crowdedExpiry)
		}
	}
}

// expireProducers forgets the producers that have been silent for too long.
func (p *Partition) expireProducers(now time.Time, after time.Duration) {
	p.chain.WithState(func() { p.producers.expire(now.Add(-after).UnixMilli()) })
}

func (m *Manager) producerExpiryInterval() time.Duration {
	return min(max(m.cfg.Settings.Values().ProducerIDExpiration, shortestRest), longestProducerExpiryGap)
}

func (m *Manager) expireProducers(context.Context) {
	for _, p := range m.held() {
		p.expireProducers(time.Now(), m.cfg.Settings.Values().ProducerIDExpiration)
	}
}
