package admin

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
)

type change = kmsg.IncrementalAlterConfigsRequestResourceConfig

const (
	opSet      = kmsg.IncrementalAlterConfigOpSet
	opDelete   = kmsg.IncrementalAlterConfigOpDelete
	opAppend   = kmsg.IncrementalAlterConfigOpAppend
	opSubtract = kmsg.IncrementalAlterConfigOpSubtract
)

func changeOf(op kmsg.IncrementalAlterConfigOp, name, value string) change {
	return change{Op: op, Name: name, Value: &value}
}

func (b *broker) alter(version int16, validateOnly bool, topic string, changes ...change) int16 {
	b.t.Helper()
	req := kmsg.NewPtrIncrementalAlterConfigsRequest()
	req.Version, req.ValidateOnly = version, validateOnly
	req.Resources = []kmsg.IncrementalAlterConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, Configs: changes},
	}
	return only(b.t, harness.Do[*kmsg.IncrementalAlterConfigsResponse](b.conn, req).Resources).ErrorCode
}

func (b *broker) settleSetting(topic, name, value string) {
	b.t.Helper()
	req := kmsg.NewPtrDescribeConfigsRequest()
	req.Version = 4
	req.Resources = []kmsg.DescribeConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: []string{name}},
	}
	b.settle(name+" is "+value, func() bool {
		return *only(b.t, only(b.t, harness.Do[*kmsg.DescribeConfigsResponse](b.conn, req).Resources).Configs).Value == value
	})
}

func TestEachAlterOperationAtEveryVersion(t *testing.T) {
	b := startEither(t)
	topic := b.mustCreate(topicOf(b.name("orders"), 1, 1)).Topic
	for version := range int16(2) {
		for _, step := range []struct {
			change
			want string
		}{
			{changeOf(opSet, "retention.ms", "1000"), "1000"},
			{change{Op: opDelete, Name: "retention.ms"}, "604800000"},
			{changeOf(opAppend, "cleanup.policy", "compact,delete"), "delete,compact"},
			{changeOf(opSubtract, "cleanup.policy", "compact"), "delete"},
		} {
			wantCode(t, step.Name, b.alter(version, false, topic, step.change), nil)
			b.settleSetting(topic, step.Name, step.want)
		}
	}
}

func TestARefusedOrValidatedAlterationChangesNothing(t *testing.T) {
	b := startEither(t)
	topic := b.mustCreate(topicOf(b.name("orders"), 1, 1)).Topic
	good := changeOf(opSet, "retention.ms", "1000")
	wantCode(t, "validating", b.alter(1, true, topic, good), nil)
	wantCode(t, "a missing topic", b.alter(1, false, b.name("missing"), good), kerr.UnknownTopicOrPartition)
	wantCode(t, "a repeat", b.alter(1, false, topic, good, good), kerr.InvalidRequest)
	wantCode(t, "a null", b.alter(1, false, topic, good, change{Name: "segment.ms"}), kerr.InvalidRequest)
	for _, bad := range []change{
		changeOf(opSet, "retention.msec", "1"), changeOf(opSet, "segment.bytes", "1"), changeOf(opAppend, "segment.ms", "1"),
	} {
		wantCode(t, bad.Name, b.alter(1, false, topic, good, bad), kerr.InvalidConfig)
	}
	b.settleSetting(topic, "retention.ms", "604800000")
}

func TestAWriteQuorumAboveTheBookiesIsRefused(t *testing.T) {
	b := start(t)
	b.mustCreate(topicOf("orders", 1, 1))
	wantCode(t, "2 of 1", b.alter(1, false, "orders", changeOf(opSet, "quire.write.quorum", "2")), kerr.InvalidReplicationFactor)
	b.settleSetting("orders", "quire.write.quorum", "1")
}
