package ledger

import (
	"context"
	"sync"
	"time"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/repair"
	"github.com/quiremq/quire/internal/metapb"
)

// callTimeout bounds one survey, and one batch of reads or adds in the background.
const callTimeout = time.Minute

// survey asks all the bookies that a ledger names what they hold. It also returns why the others did not say.
func (c *Client) survey(ctx context.Context, l *metapb.Ledger) (repair.Survey, map[entry.BookieID]error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	survey, failures := repair.Survey{}, map[entry.BookieID]error{}
	var mu sync.Mutex
	var calls sync.WaitGroup
	for _, id := range repair.Named(l) {
		calls.Go(func() {
			held, err := c.holdings(ctx, id, l)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				failures[id] = err
			} else {
				survey[id] = held
			}
		})
	}
	calls.Wait()
	return survey, failures
}

func (c *Client) holdings(ctx context.Context, id entry.BookieID, l *metapb.Ledger) (held repair.Spans, err error) {
	bookie, target, err := c.reach(id, l)
	for from := int64(0); err == nil; from = held[len(held)-1].Last + 1 {
		var page []entry.Span
		page, err = bookie.Holdings(ctx, target, l.Id, from)
		if held = append(held, page...); len(page) < entry.MaxSpans {
			break
		}
	}
	return held, err
}
