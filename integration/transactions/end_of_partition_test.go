package transactions

import (
	"os/exec"
	"testing"

	"github.com/quiremq/quire/integration/internal/harness"
)

// librdkafka signals the end only where its position equals the last stable offset, or the high watermark.
func TestKcatSeesTheEndBeforeAnOpenTransactionAndBehindAMarker(t *testing.T) {
	kcat, c := harness.Kcat(t), start(t)
	readToEnd := func(isolation string) string {
		output, err := exec.CommandContext(c.patiently(), kcat, "-C", "-e", "-b", c.seeds[0], "-t", topic,
			"-X", "isolation.level="+isolation, "-X", "fetch.wait.max.ms=10").Output()
		check(t, err)
		return string(output)
	}
	p := c.producer(version2, "a")
	p.write(0, "committed")
	p.finish(true)
	p.write(0, "open")
	equal(t, "what is committed", readToEnd("read_committed"), "committed\n")
	p.finish(false)
	equal(t, "what is committed after an abort", readToEnd("read_committed"), "committed\n")
	equal(t, "everything", readToEnd("read_uncommitted"), "committed\nopen\n")
}
