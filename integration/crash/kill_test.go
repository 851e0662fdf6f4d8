package crash_test

import (
	"testing"

	"github.com/quiremq/quire/integration/internal/harness"
)

func TestNothingAcknowledgedIsLostToSIGKILL(t *testing.T) {
	random, crashes := plan(t, 12)
	node := harness.StartProcess(t)
	addr := node.Addr()
	l := startLoad(t, func() string { return addr }, random)
	for range crashes {
		// Some kills come straight after the start, in the middle of recovery.
		if random.IntN(4) > 0 {
			l.AwaitRecovery("a restart")
			l.AwaitRecords(random.IntN(3000))
		}
		node.Kill()
		node.Restart()
	}
	l.AwaitRecovery("the last crash")
	l.Verify()
}

func TestNothingAcknowledgedIsLostToSIGTERM(t *testing.T) {
	random, stops := plan(t, 3)
	node := harness.StartProcess(t)
	addr := node.Addr()
	l := startLoad(t, func() string { return addr }, random)
	for range stops {
		l.AwaitRecovery("a restart")
		l.AwaitRecords(random.IntN(3000))
		node.Restart()
	}
	l.Verify()
}
