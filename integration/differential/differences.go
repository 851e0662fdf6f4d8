package differential

import (
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// differences is the table behind docs/compatibility.md.
var differences = []difference{
	{
		subject: "Old request versions",
		matches: in("ApiVersions.ApiKeys.MinVersion", func(m mismatch) bool { return m.quire.(int16) < m.kafka.(int16) }),
	},
	{
		subject: "Not served",
		matches: slices.Concat(
			in("ApiVersions.ApiKeys", onlyKafkaHas, func(m mismatch) bool { _, err := strconv.Atoi(lastKey(m)); return err == nil }),
		),
	},
	{
		subject: "segment.bytes",
		matches: in(`CreateTopics.Topics.Configs.Value DescribeConfigs.Resources.Configs.Value DescribeConfigs.Resources.Configs.ConfigSynonyms.Value`,
			under("segment.bytes", "log.segment.bytes"), are("1073741824", "268435456")),
	},
	{
		subject: "quire.*",
		matches: in("CreateTopics.Topics.Configs DescribeConfigs.Resources.Configs", onlyQuireHas,
			func(m mismatch) bool { return strings.HasPrefix(lastKey(m), "quire.") }),
	},
	{
		subject: "min.insync.replicas",
		matches: slices.Concat(
			in("CreateTopics.Topics.Configs.Source", under("min.insync.replicas"), are(int8(kmsg.ConfigSourceDynamicDefaultBrokerConfig), int8(kmsg.ConfigSourceDefaultConfig))),
			in("DescribeConfigs.Resources.Configs.Source DescribeConfigs.Resources.Configs.ConfigSynonyms.Source", under("min.insync.replicas"), are(kmsg.ConfigSourceDynamicDefaultBrokerConfig, kmsg.ConfigSourceDefaultConfig)),
			in("DescribeConfigs.Resources.Configs.ConfigSynonyms", onlyKafkaHas, under("min.insync.replicas#2", "min.insync.replicas#3")),
		),
	},
	{
		subject: "cut",
		matches: in("Fetch.Topics.Partitions.RecordBatches.CutBytes", func(m mismatch) bool { return m.quire == 0 }),
	},
	{
		subject: "auto",
		matches: in("Metadata.Topics.ErrorCode .TopicID .Partitions", codes(kerr.UnknownTopicOrPartition, nil),
			asking(func(r *kmsg.MetadataRequest) bool { return r.AllowAutoTopicCreation || r.Version < 4 })),
	},
}
