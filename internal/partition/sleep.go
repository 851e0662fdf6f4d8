package partition

import "github.com/quiremq/quire/internal/ledger"

// Sleep has s woken, once, when the high watermark moves or the partition goes
// out of service. It reports false if that has happened already.
func (p *Partition) Sleep(s ledger.Sleeper, highWatermark int64) bool {
	return p.chain.Sleep(s, highWatermark)
}

// CancelSleep forgets s, if it has not been woken yet.
func (p *Partition) CancelSleep(s ledger.Sleeper) { p.chain.CancelSleep(s) }
