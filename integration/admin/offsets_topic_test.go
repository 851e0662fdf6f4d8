package admin

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
)

func TestAnOffsetsTopicMadeByHandIsInternalAndTakesNoRecords(t *testing.T) {
	const name = "__consumer_offsets"
	b := start(t)
	b.mustCreate(topicOf(name, 1, 1))
	want(t, "internal in Metadata", b.topic(name).IsInternal, true)
	req := kmsg.NewPtrDescribeTopicPartitionsRequest()
	described := harness.Do[*kmsg.DescribeTopicPartitionsResponse](b.conn, req)
	want(t, "internal in DescribeTopicPartitions", only(t, described.Topics).IsInternal, true)

	ctx, client := newClient(t, b.addr)
	if err := client.ProduceSync(ctx, &kgo.Record{Topic: name}).FirstErr(); !errors.Is(err, kerr.InvalidTopicException) {
		t.Errorf("a record gets %v", err)
	}
}
