package transactions

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/internal/harness"
)

func TestFranzGoAndKcatSeeEachOthersCommittedRecords(t *testing.T) {
	kcat, c := harness.Kcat(t), start(t)
	run := func(input string, args ...string) string {
		cmd := exec.CommandContext(c.patiently(), kcat, append(args, "-b", c.seeds[0], "-t", topic)...)
		cmd.Stdin = strings.NewReader(input)
		output, err := cmd.Output()
		check(t, err)
		return string(output)
	}
	client := c.newClient(kgo.TransactionalID("franz-go"), kgo.DefaultProduceTopic(topic))
	for value, outcome := range map[string]kgo.TransactionEndTry{"aborted": kgo.TryAbort, "franz-go": kgo.TryCommit} {
		check(t, client.BeginTransaction())
		check(t, client.ProduceSync(c.patiently(), kgo.StringRecord(value)).FirstErr())
		check(t, client.EndTransaction(c.patiently(), outcome))
	}
	run("kcat\n", "-P", "-X", "transactional.id=kcat")
	equal(t, "what franz-go sees", c.visible(0), []string{"franz-go", "kcat"})
	equal(t, "what kcat sees", run("", "-C", "-e"), "franz-go\nkcat\n")
}
