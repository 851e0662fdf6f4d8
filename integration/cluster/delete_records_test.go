package cluster_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/quiremq/quire/integration/internal/harness"
)

func TestDeletedRecordsStayDeletedAfterAFailOver(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, harness.ClusterOptions{})
	u := newUser(t, c.Addrs()...)
	u.write()
	u.write()
	var offsets kadm.Offsets
	for p := range int32(partitions) {
		offsets.AddOffset(topic, p, int64(p%3), -1)
	}
	deleted, err := u.admin.DeleteRecords(u.ctx(), offsets)
	must(t, err, deleted.Error())

	c.Node(describe(harness.Dial(t, c.Nodes[0].Addr())).Partitions[2].Leader).Kill()
	u.write()
	starts, err := u.admin.ListStartOffsets(u.ctx(), topic)
	must(t, err, starts.Error())
	for p := range int32(partitions) {
		if got := starts[topic][p].Offset; got != int64(p%3) {
			t.Errorf("partition %d starts at %d, want %d", p, got, p%3)
		}
	}
}
