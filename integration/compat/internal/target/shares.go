package target

import (
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
)

// QuickShares are the flags that let share groups form at once, and have locks of a second.
var QuickShares = []string{
	"--set", "group.share.min.heartbeat.interval.ms=200", "--set", "group.share.heartbeat.interval.ms=200",
	"--set", "group.share.assignment.interval.ms=0", "--set", "group.share.min.record.lock.duration.ms=1000",
}

// ShareGroup returns the name of a new group that starts at the earliest offset,
// once every broker knows its settings. It takes them as NAME=VALUE.
func (c Cluster) ShareGroup(tb testing.TB, settings ...string) string {
	tb.Helper()
	const reset = "share.auto.offset.reset"
	group, client := Name("compat"), c.Client(tb)
	defer client.Close()
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: group}
	for _, setting := range append(slices.Clip(settings), reset+"=earliest") {
		name, value, _ := strings.Cut(setting, "=")
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Value: &value})
	}
	alter := kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}}
	altered, err := alter.RequestWith(tb.Context(), client)
	if err == nil {
		err = kerr.ErrorForCode(altered.Resources[0].ErrorCode)
	}
	if err != nil {
		tb.Fatalf("setting %v: %v", settings, err)
	}
	for _, broker := range client.SeedBrokers() {
		harness.Eventually(tb, "a broker to know the group's settings", func() bool {
			describe := kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{
				{ResourceType: resource.ResourceType, ResourceName: group, ConfigNames: []string{reset}},
			}}
			described, err := describe.RequestWith(tb.Context(), broker)
			return err == nil && slices.ContainsFunc(described.Resources[0].Configs,
				func(c kmsg.DescribeConfigsResponseResourceConfig) bool { return *c.Value == "earliest" })
		})
	}
	return group
}

// ShareStarts returns, for each partition in which a share group has an offset,
// the first record that it is not done with.
func (c Cluster) ShareStarts(tb testing.TB, group, topic string) map[int32]int64 {
	tb.Helper()
	client := c.Client(tb)
	defer client.Close()
	request := kmsg.DescribeShareGroupOffsetsRequest{Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{{GroupID: group}}}
	var described *kmsg.DescribeShareGroupOffsetsResponse
	// A new client may try a node that the test has killed.
	harness.Eventually(tb, "the group's coordinator to answer", func() bool {
		var err error
		described, err = request.RequestWith(tb.Context(), client)
		return err == nil
	})
	if err := kerr.ErrorForCode(described.Groups[0].ErrorCode); err != nil {
		tb.Fatal(err)
	}
	starts := map[int32]int64{}
	for _, t := range described.Groups[0].Topics {
		for _, p := range t.Partitions {
			if t.Topic == topic && p.StartOffset >= 0 {
				starts[p.Partition] = p.StartOffset
			}
		}
	}
	return starts
}
