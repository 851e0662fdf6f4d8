package crash_test

import (
	"testing"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/integration/internal/load"
)

func TestNothingAcknowledgedIsLostToSIGKILL(t *testing.T) {
	random, crashes := plan(t, 12)
	node := harness.StartProcess(t, load.NodeArgs()...)
	addr := node.Addr()
	l := startLoad(t, func() string { return addr }, random)
	for range crashes {
		// Some kills come straight after the start, in the middle of recovery.
		if life := random.IntN(4); life > 0 {
			l.AwaitRecovery("a restart")
			// The next restart might end a transaction that this one left hanging.
			if life == 3 {
				l.AwaitTransactions("a restart")
			}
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
	node := harness.StartProcess(t, load.NodeArgs()...)
	addr := node.Addr()
	l := startLoad(t, func() string { return addr }, random)
	for range stops {
		l.AwaitRecovery("a restart")
		l.AwaitRecords(random.IntN(3000))
		node.Restart()
	}
	l.AwaitRecovery("the last stop")
	l.Verify()
}
