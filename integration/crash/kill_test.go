package crash_test

import (
	"testing"

	"github.com/quiremq/quire/integration/internal/harness"
)

func TestNothingAcknowledgedIsLostToSIGKILL(t *testing.T) {
	random, crashes := plan(t, 12)
	node := harness.StartProcess(t)
	l := startLoad(t, node.Addr(), random)
	for range crashes {
		// Some kills come straight after the start, in the middle of recovery.
		if random.IntN(4) > 0 {
			l.awaitProgress(random.IntN(3000))
		}
		node.Kill()
		node.Restart()
	}
	l.awaitProgress(100)
	l.verify()
}

func TestNothingAcknowledgedIsLostToSIGTERM(t *testing.T) {
	random, stops := plan(t, 3)
	node := harness.StartProcess(t)
	l := startLoad(t, node.Addr(), random)
	for range stops {
		l.awaitProgress(random.IntN(3000))
		node.Restart()
	}
	l.verify()
}
