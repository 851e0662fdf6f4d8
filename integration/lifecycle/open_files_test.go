package lifecycle_test

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
)

func TestMoreClientsThanOpenFilesWaitAndDisturbNobody(t *testing.T) {
	const openFiles = 128
	// So small a disk has log files of 2 MiB.
	node := harness.LaunchWithFileLimit(t, openFiles, freePorts, "serve", "--max-disk-bytes=64MiB")
	addr := node.AwaitReady().Addr()
	resident := newClient(t, addr, kgo.ProducerLinger(0), kgo.ProducerBatchCompression(kgo.NoCompression()))
	check(t, resident.ProduceSync(patient(t), kgo.StringRecord("first")).FirstErr())

	crowd, question := make([]*harness.Conn, openFiles), kmsg.NewPtrApiVersionsRequest()
	for i := range crowd {
		crowd[i] = harness.Dial(t, addr)
		crowd[i].Send(question)
	}
	harness.Eventually(t, "the node to say that clients wait", func() bool {
		if node.Exited() {
			t.Fatal("the node stopped")
		}
		return strings.Contains(node.Stdout(), "the limit on connections is reached")
	})
	for range 10 {
		check(t, resident.ProduceSync(patient(t), kgo.SliceRecord(make([]byte, 512<<10))).FirstErr())
	}
	for _, conn := range crowd {
		conn.Receive(question)
		conn.Close()
	}
}
