// Package records tests producing and consuming from the outside: with franz-go
// and kcat at their default settings, and with raw requests at exact versions.
package records

import (
	"testing"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/integration/quiretest"
)

// start gives the test a node of its own, and so lets it run beside the others.
// Settings come as key, value, and so on.
func start(t *testing.T, settings ...string) *broker {
	t.Helper()
	t.Parallel()
	var options []quiretest.Option
	for i := 0; i < len(settings); i += 2 {
		options = append(options, quiretest.Set(settings[i], settings[i+1]))
	}
	node := quiretest.Start(t, options...)
	return &broker{t: t, addr: node.Addr(), conn: harness.Dial(t, node.Addr()), restartNode: node.Restart}
}
