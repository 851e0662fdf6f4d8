// Package topicadmin decides whether a topic may be created, grown, configured or deleted, and
// does it. Kafka's requests and the admin API both come here once they have authorized the caller.
//
// Invariants:
//   - A *RefusalError means that nothing has changed. Any other error is the metadata store's.
//   - Faults are looked for in Kafka's order, as its clients are told only of the first.
//   - A change that was made, or may have been, is in the audit log.
//   - Nothing is changed through the alias of a shared topic.
package topicadmin

import (
	"errors"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/settings"
)

// Admin is one caller at work on one namespace's topics.
type Admin struct {
	Meta     *raftmeta.Store
	Settings *settings.Broker
	Audit    *auth.Audit
	Log      *zap.Logger

	Caller    *auth.Caller
	Namespace string
	// Charge reports whether the caller's quota lets it create or delete so many partitions now.
	Charge func(partitions int32) bool
}

func (a Admin) charge(partitions int32) error {
	if a.Charge(partitions) {
		return nil
	}
	return refuse(Throttled, "Partitions have been created or deleted faster than controller_mutation_rate allows.")
}

// record audits a change unless it has certainly not been made.
func (a Admin) record(outcome error, action, topic string, details ...zap.Field) {
	if _, refused := errors.AsType[*RefusalError](outcome); refused || errors.Is(outcome, raftmeta.ErrNotFound) || errors.Is(outcome, raftmeta.ErrInvalid) {
		return
	}
	if a.Namespace != a.Caller.Namespace {
		details = append(details, zap.String("in", a.Namespace))
	}
	if outcome != nil {
		details = append(details, zap.Bool("unconfirmed", true))
	}
	a.Audit.Changed(a.Caller, action, auth.Topic(topic).String(), details...)
}
