package schema

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/quiremq/quire/internal/gate"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/protocol/batch"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/schema/internal/format"
	"github.com/quiremq/quire/internal/settings"
)

const (
	// batchPatience bounds the time for one batch. A schema can make a record cost far more than its size.
	batchPatience = 10 * time.Second
	// The clock is read after so many bytes of payloads, each counted as at least a sixteenth of that.
	clockBytes = 16 << 10
)

// cores is half of the decoders that inspected batches have.
var cores = runtime.GOMAXPROCS(0)

var (
	// ErrSlow refuses a batch for now, and says nothing of its records.
	ErrSlow = errors.New("the batch could not be validated in time")
	// errLater stands for the verdict on a record that has not been checked.
	errLater = errors.New("not checked yet")
)

// Validator checks one batch of a topic against one view.
type Validator struct {
	shelf
	registry   *Registry
	topic      string
	byAlias    bool
	strategy   settings.SubjectStrategy
	key, value part
	missed     bool

	// wanted are the schemas that a pass has found not parsed, and pinned those that were parsed for the next.
	wanted      []*metapb.Schema
	pinned      map[*metapb.Schema]format.Schema
	pinnedBytes int64

	deadline  time.Time
	unclocked int
	late      bool
}

// Validator returns one for a topic's stored record, whose own namespace has its schemas.
// A producer that reaches the topic by an alias is not told its subjects, which have the topic's real name in them.
func (r *Registry) Validator(view *raftmeta.View, topic *metapb.Topic, byAlias bool, rules settings.SchemaRules) *Validator {
	return &Validator{
		shelf: shelf{view, topic.Namespace, r.parsed}, registry: r, topic: topic.Name, byAlias: byAlias, strategy: rules.Strategy,
		key:   part{level: rules.Keys, name: "key", header: KeyHeader, suffix: keySuffix},
		value: part{level: rules.Values, name: "value", header: ValueHeader, suffix: valueSuffix},
	}
}

// Missed reports whether a record was refused for want of something that a newer view may have.
func (v *Validator) Missed() bool { return v.missed }

// Admit is batch.Admit with the records' schemas. Those are parsed between passes, since a pass may hold a decoder.
func (v *Validator) Admit(ctx context.Context, raw []byte, rules batch.Rules) (batch.Batch, error) {
	rules.Inspector, v.deadline = v, time.Now().Add(batchPatience)
	for {
		admitted, err := v.pass(ctx, raw, rules)
		switch {
		case v.late:
			return nil, ErrSlow
		case len(v.wanted) == 0:
			return admitted, err
		}
		if err := v.parseWanted(ctx); err != nil {
			return nil, err
		}
	}
}

// pass leaves half of the decoders to other tenants, as the payloads of one may keep them for long.
func (v *Validator) pass(ctx context.Context, raw []byte, rules batch.Rules) (batch.Batch, error) {
	if header, ok := batch.Peek(raw); ok && header.Codec() != batch.Uncompressed && max(v.key.level, v.value.level) == settings.ValidatePayload {
		leave, err := v.enter(ctx, v.registry.decompressing)
		if err != nil {
			return nil, err
		}
		defer leave()
	}
	return batch.Admit(raw, rules)
}

func (v *Validator) enter(ctx context.Context, g *gate.Gate) (leave func(), err error) {
	ctx, cancel := context.WithDeadline(ctx, v.deadline)
	defer cancel()
	leave, ok := g.Enter(ctx, metapb.TenantOf(v.namespace))
	if !ok {
		return nil, ErrSlow
	}
	return leave, nil
}

// hasTime is asked before each payload.
func (v *Validator) hasTime(payloadBytes int) bool {
	if v.unclocked += max(payloadBytes, clockBytes/16); v.unclocked >= clockBytes {
		v.unclocked, v.late = 0, time.Now().After(v.deadline)
	}
	return !v.late
}

// parsedAlready fails with errLater if the schema has yet to be parsed.
func (v *Validator) parsedAlready(schema *metapb.Schema) (format.Schema, error) {
	parsed := v.pinned[schema]
	if parsed == nil {
		parsed = v.parsed.peek(schema)
	}
	if parsed != nil {
		return parsed, nil
	}
	if !slices.Contains(v.wanted, schema) {
		v.wanted = append(v.wanted, schema)
	}
	return nil, errLater
}

// parseWanted pins what it parses, or schemas that do not fit in the cache together would push each other out for ever.
func (v *Validator) parseWanted(ctx context.Context) error {
	if v.pinned == nil {
		v.pinned = map[*metapb.Schema]format.Schema{}
	}
	for ; len(v.wanted) > 0; v.wanted = v.wanted[1:] {
		if v.pinnedBytes > 2*v.parsed.most {
			return fmt.Errorf("%w: its schemas do not fit in memory together: send fewer in one batch", batch.ErrTooLarge)
		}
		leave, err := v.enter(ctx, v.registry.parsing)
		if err != nil {
			return err
		}
		parsed, err := v.parseStored(v.wanted[0])
		if leave(); err != nil {
			return err
		}
		v.pinned[v.wanted[0]], v.pinnedBytes = parsed, v.pinnedBytes+costOf(parsed)
	}
	return nil
}
