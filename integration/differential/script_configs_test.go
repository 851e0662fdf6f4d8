package differential

import (
	"fmt"
	"os"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var configScripts = []script{
	sweep("describe-configs", describeConfigsScript, kmsg.DescribeConfigs),
	sweep("alter-configs", alterConfigsScript, kmsg.AlterConfigs),
	sweep("incremental-alter-configs", incrementalScript, kmsg.IncrementalAlterConfigs),
	sweep("topic-setting-values", topicValuesScript),
	sweep("group-configs", groupConfigsScript),
	sweep("list-config-resources", listResourcesScript, kmsg.ListConfigResources),
	{name: "broker-configs", run: brokerConfigsScript, alone: true},
}

var (
	thisBroker  = resource{kmsg.ConfigResourceTypeBroker, fmt.Sprint(nodeID)}
	everyBroker = resource{kmsg.ConfigResourceTypeBroker, ""}
)

func (s *scenario) oddResources() []resource {
	return []resource{
		s.missing().resource(), {kmsg.ConfigResourceTypeTopic, "no spaces"}, {kmsg.ConfigResourceTypeTopic, ""},
		{kmsg.ConfigResourceTypeBroker, "9"}, {kmsg.ConfigResourceTypeBroker, "one"}, {kmsg.ConfigResourceTypeGroupConfig, ""},
		{kmsg.ConfigResourceTypeUnknown, "x"}, {77, "x"},
	}
}

func describeConfigsScript(s *scenario) {
	t := s.create("t", 1, "retention.ms=86400000", "cleanup.policy=compact, delete", "min.cleanable.dirty.ratio=.25", "preallocate=TRUE").resource()
	s.do(t.describe())
	s.do(with(t.describe(), func(r *kmsg.DescribeConfigsRequest) { r.IncludeSynonyms, r.IncludeDocumentation = false, true }))
	s.do(t.describe("retention.ms", "no.such.setting", "segment.ms", "retention.ms"))
	s.do(t.describe([]string{}...))
	s.do(with(t.describe("retention.ms"), func(r *kmsg.DescribeConfigsRequest) {
		r.Resources = append(r.Resources, s.missing().resource().describe().Resources[0], r.Resources[0])
	}))
	s.do(thisBroker.describe("num.partitions", "log.retention.hours", "log.retention.ms", "log.cleaner.backoff.ms"))
	for _, r := range s.oddResources() {
		s.do(r.describe())
	}
}

func alterConfigsScript(s *scenario) {
	t := s.create("t", 1, "retention.ms=86400000").resource()
	for _, req := range []*kmsg.AlterConfigsRequest{
		with(t.replace(set("segment.ms", "60000")), func(r *kmsg.AlterConfigsRequest) { r.ValidateOnly = true }),
		t.replace(set("segment.ms", "60000"), set("cleanup.policy", "compact")),
		t.replace(set("segment.ms", "soon")), t.replace(set("no.such.setting", "1")), t.replace(unset("segment.ms")),
		t.replace(set("segment.ms", "1"), set("segment.ms", "2")),
		t.replace(),
	} {
		s.do(req)
		s.do(t.describe("retention.ms", "segment.ms", "cleanup.policy"))
	}
	for _, r := range append(s.oddResources(), thisBroker) {
		s.do(with(r.replace(set("log.retention.bytes", "-1")), func(r *kmsg.AlterConfigsRequest) { r.ValidateOnly = true }))
	}
}

func incrementalScript(s *scenario) {
	const policy = "cleanup.policy"
	t := s.create("t", 1, "retention.ms=86400000").resource()
	for _, req := range []*kmsg.IncrementalAlterConfigsRequest{
		with(t.alter(set("segment.ms", "60000")), func(r *kmsg.IncrementalAlterConfigsRequest) { r.ValidateOnly = true }),
		t.alter(set("segment.ms", "60000"), unset("retention.ms")), t.alter(unset("retention.ms")), t.alter(unset("no.such.setting")),
		t.alter(appendTo(policy, "compact")), t.alter(appendTo(policy, "compact,delete")), t.alter(appendTo(policy, "shred")),
		t.alter(subtract(policy, "delete")), t.alter(subtract(policy, "shred")), t.alter(subtract(policy, "compact")), t.alter(unset(policy)),
		t.alter(subtract(policy, "delete")), t.alter(appendTo("segment.ms", "1")), t.alter(appendTo("no.such.setting", "1")),
		t.alter(set("segment.ms", "soon"), set("retention.ms", "5")), t.alter(set("no.such.setting", "1")),
		t.alter(change{Name: "segment.ms"}), t.alter(change{Name: "segment.ms", Op: 9, Value: new("1")}),
		t.alter(set("segment.ms", "1"), unset("segment.ms")), t.alter(),
		with(t.alter(set("segment.ms", "3")), func(r *kmsg.IncrementalAlterConfigsRequest) { r.Resources = append(r.Resources, r.Resources...) }),
	} {
		s.do(req)
		s.do(t.describe("retention.ms", "segment.ms", policy))
	}
	for _, r := range s.oddResources() {
		s.do(r.alter(set("retention.ms", "1")))
	}
}

// trialValues lie at the edges of the settings' ranges, or outside their types.
var trialValues = []string{
	"", " 1 ", "+1", "-3", "-2", "-1", "0", "0.5", "1", "1.5", "3", "4", "10", "18", "23", "1048575", "1048576", "2147483639", "2147483647",
	"2147483648", "9223372036854775807", "9223372036854775808", "true", "FALSE", "*", "0:1,1:1", "compact", "delete,delete",
	"LogAppendTime", "createtime", "zstd", "uncompressed", "none", "earliest",
}

// topicValuesScript tries every value on every setting that Kafka's topics have.
func topicValuesScript(s *scenario) {
	described := s.do(s.create("t", 1).resource().describe()).(*kmsg.DescribeConfigsResponse)
	for _, config := range described.Resources[0].Configs {
		req := createTopics()
		req.ValidateOnly = true
		for i, value := range trialValues {
			req.Topics = append(req.Topics, newTopic(s.name(fmt.Sprintf("%s-%d", config.Name, i)), 1, config.Name+"="+value))
		}
		s.do(req)
	}
}

func groupConfigsScript(s *scenario) {
	const session, interval = "consumer.session.timeout.ms", "consumer.heartbeat.interval.ms"
	g := resource{kmsg.ConfigResourceTypeGroupConfig, s.name("g")}
	s.about("all-group-settings", func() { s.do(g.describe()) })
	for _, req := range []kmsg.Request{
		g.alter(set(session, "50000")), g.alter(set(session, "1")), g.alter(set(session, "600000")), g.alter(set(session, "soon")),
		g.alter(set(interval, "6000")), g.alter(set(interval, "1")), g.alter(set("no.such.setting", "1")), g.alter(appendTo(session, "1")),
		g.alter(unset(session)), g.replace(set(session, "55000")), g.replace(),
	} {
		s.do(req)
		s.do(g.describe(session, interval))
	}
}

func listResourcesScript(s *scenario) {
	s.create("t", 1)
	g := resource{kmsg.ConfigResourceTypeGroupConfig, s.name("configured")}
	s.do(g.alter(set("consumer.session.timeout.ms", "50000")))
	s.do(s.outsider("committed").commit(s.create("other", 1).part(0).at(1)))
	for _, kinds := range [][]int8{{}, {2}, {32}, {16}, {2, 32, 2}, {0}, {2, 77}} {
		s.list(&kmsg.ListConfigResourcesRequest{ResourceTypes: kinds})
	}
	if s.version(kmsg.ListConfigResources) >= 1 {
		s.do(&kmsg.ListConfigResourcesRequest{ResourceTypes: []int8{4}})
		s.do(&kmsg.ListConfigResourcesRequest{ResourceTypes: []int8{8}})
	}
	s.do(g.replace())
}

// documentedSettings returns the names in the manual's tables of settings, of whatever resource.
func (s *scenario) documentedSettings() (names []string) {
	const nameColumn, brokerSettingColumn = 1, 4
	manual, err := os.ReadFile("../../docs/settings.md")
	if err != nil {
		s.Fatal(err)
	}
	for line := range strings.Lines(string(manual)) {
		if cells := strings.Split(line, "|"); strings.HasPrefix(line, "| `") && len(cells) > brokerSettingColumn {
			quoted := strings.Split(cells[nameColumn]+cells[brokerSettingColumn], "`")
			for i := 1; i < len(quoted); i += 2 {
				names = append(names, quoted[i])
			}
		}
	}
	if len(names) == 0 {
		s.Fatal("the manual has no table of settings")
	}
	return names
}

// brokerConfigsScript alters only a setting that does no harm to others who use the same Kafka.
func brokerConfigsScript(s *scenario) {
	const setting, onTopics = "log.segment.delete.delay.ms", "file.delete.delay.ms"
	t := s.create("t", 1).resource()
	var described *kmsg.DescribeConfigsResponse
	s.about("all-broker-settings", func() { described = s.do(thisBroker.describe()).(*kmsg.DescribeConfigsResponse) })
	// Outside that case, a setting that only Kafka describes is a mismatch.
	s.do(thisBroker.describe(s.documentedSettings()...))
	for _, req := range []*kmsg.IncrementalAlterConfigsRequest{
		everyBroker.alter(set(setting, "60001")), thisBroker.alter(set(setting, "60002")), t.alter(set(onTopics, "60003")),
		thisBroker.alter(set(setting, "soon")), everyBroker.alter(set(setting, "-1")), thisBroker.alter(appendTo(setting, "1")),
		t.alter(unset(onTopics)), everyBroker.alter(unset(setting)), thisBroker.alter(unset(setting)),
	} {
		s.do(req)
		s.do(thisBroker.describe(setting))
		s.do(everyBroker.describe(setting))
		s.do(t.describe(onTopics))
	}
	validate := func(r resource, c change) {
		s.Helper()
		s.do(with(r.alter(c), func(r *kmsg.IncrementalAlterConfigsRequest) { r.ValidateOnly = true }))
	}
	s.about("unknown-broker-setting", func() { validate(everyBroker, set("no.such.setting", "1")) })
	// Each setting that both have must be dynamic in both, or in neither.
	known := s.links.quire.settle(thisBroker.describe(), succeeded).(*kmsg.DescribeConfigsResponse)
	for _, ours := range known.Resources[0].Configs {
		for _, config := range described.Resources[0].Configs {
			if config.Name == ours.Name && config.Value != nil {
				s.about(config.Name, func() {
					validate(thisBroker, set(config.Name, *config.Value))
					validate(everyBroker, set(config.Name, *config.Value))
				})
			}
		}
	}
	s.do(resource{kmsg.ConfigResourceTypeBrokerLogger, thisBroker.name}.describe("no.such.logger"))
	s.about("client-metrics", func() { s.do(resource{kmsg.ConfigResourceTypeClientMetrics, s.name("metrics")}.describe()) })
}
