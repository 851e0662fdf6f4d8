package kafkacompat

import (
	"context"
	"fmt"

	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/protocol/batch"
	"github.com/quiremq/quire/internal/settings"
)

// admitBatch checks a batch, and its records' schemas if the topic asks for that. A producer gives up a record
// that is refused, and may have registered its schema a moment ago at another node. So only a current view refuses one as unknown.
func (pr *production) admitBatch(topic topicRef, raw []byte, rules batch.Rules, demands settings.SchemaRules) (batch.Batch, error) {
	if demands.Keys == settings.ValidateNothing && demands.Values == settings.ValidateNothing {
		return batch.Admit(raw, rules)
	}
	b := pr.broker
	for {
		validator := b.schemas.Validator(b.meta.View(), topic.topic, topic.alias != nil, demands)
		admitted, err := validator.Admit(pr.ctx, raw, rules)
		switch {
		case !validator.Missed():
			return admitted, err
		case !pr.synced:
			pr.syncSchemas()
		case pr.syncErr != nil:
			return nil, fmt.Errorf("%w: this broker cannot tell whether it has the latest schemas: %s", ledger.ErrUnavailable, pr.syncErr.Error())
		default:
			return nil, err
		}
	}
}

// syncSchemas holds up the connection, as the next batch must not overtake this one.
func (pr *production) syncSchemas() {
	ctx, cancel := context.WithTimeout(pr.ctx, peerTimeout)
	defer cancel()
	_, pr.syncErr = pr.broker.meta.Sync(ctx)
	pr.synced = true
}
