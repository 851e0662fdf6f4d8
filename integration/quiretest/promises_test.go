package quiretest_test

import (
	"testing"

	"github.com/quiremq/quire/internal/promise"
)

// This looks at the whole module. It is here because this test links what the public packages import.
func TestPromisedGoAPI(t *testing.T) { promise.Check(t, "go", promise.GoAPI(t)) }
