package groups

import (
	"testing"

	"github.com/quiremq/quire/integration/quiretest"
)

// startNode returns the address of a node that lasts as long as the test.
func startNode(t *testing.T) string {
	t.Helper()
	return quiretest.Start(t, quiretest.Set("group.min.session.timeout.ms", "100")).Addr()
}
