package kafkacompat

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/txn"
)

// maxIDPatternBytes bounds the work of compiling and matching a client's pattern.
const maxIDPatternBytes = 4 << 10

// listTransactions serves versions 0-2: 1 filters by duration, and 2 by a pattern.
func (b *Broker) listTransactions(ctx context.Context, call *protocol.Call, req *kmsg.ListTransactionsRequest) *kmsg.ListTransactionsResponse {
	resp := kmsg.NewPtrListTransactionsResponse()
	matches, ok := idMatcher(req.TransactionalIDPattern)
	if !ok {
		resp.ErrorCode = kerr.InvalidRegularExpression.Code
		return resp
	}
	all, err := b.transactions.List(ctx, b.namespace(call))
	if resp.ErrorCode = transactionCode(err, true); err != nil {
		return resp
	}

	// Kafka has two more states, in which no client ever sees a transaction.
	known := slices.AppendSeq([]string{"Dead", "PrepareEpochFence"}, maps.Values(transactionStateNames))
	states, producers, nowMs := setOf(req.StateFilters), setOf(req.ProducerIDFilters), time.Now().UnixMilli()
	resp.UnknownStateFilters = slices.DeleteFunc(slices.Sorted(maps.Keys(states)), func(s string) bool { return slices.Contains(known, s) })
	all = slices.DeleteFunc(all, func(d txn.Description) bool {
		return len(states) > 0 && !states[transactionStateNames[d.State]] || len(producers) > 0 && !producers[d.Producer.ID] ||
			req.DurationFilterMillis >= 0 && nowMs-d.StartedAtMs <= req.DurationFilterMillis || !matches(d.ID.Name) ||
			!b.sees(call, auth.TransactionalID(d.ID.Name))
	})
	for _, d := range all {
		resp.TransactionStates = append(resp.TransactionStates, kmsg.ListTransactionsResponseTransactionState{
			TransactionalID: d.ID.Name, ProducerID: d.Producer.ID, TransactionState: transactionStateNames[d.State],
		})
	}
	return resp
}

// idMatcher matches whole names. No pattern, or an empty one, matches all.
func idMatcher(pattern *string) (matches func(string) bool, ok bool) {
	if pattern == nil || *pattern == "" {
		return func(string) bool { return true }, true
	}
	if len(*pattern) > maxIDPatternBytes {
		return nil, false
	}
	compiled, err := regexp.Compile(*pattern)
	if err != nil {
		return nil, false
	}
	compiled.Longest()
	return func(name string) bool { return compiled.FindString(name) == name }, true
}
