package admin

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
)

// resource is something that has settings.
type resource struct {
	kind kmsg.ConfigResourceType
	name string
}

var (
	allBrokers = resource{kmsg.ConfigResourceTypeBroker, ""}
	brokerOne  = resource{kmsg.ConfigResourceTypeBroker, "1"}
	loggerOne  = resource{kmsg.ConfigResourceTypeBrokerLogger, "1"}
)

func topicNamed(name string) resource { return resource{kmsg.ConfigResourceTypeTopic, name} }
func groupNamed(name string) resource { return resource{kmsg.ConfigResourceTypeGroupConfig, name} }

func set(name, value string) change { return changeOf(opSet, name, value) }
func unset(name string) change      { return change{Op: opDelete, Name: name} }

func (r resource) changing(changes ...change) *kmsg.IncrementalAlterConfigsRequest {
	return &kmsg.IncrementalAlterConfigsRequest{Version: 1, Resources: []kmsg.IncrementalAlterConfigsRequestResource{
		{ResourceType: r.kind, ResourceName: r.name, Configs: changes},
	}}
}

func (b *broker) change(r resource, changes ...change) int16 {
	b.t.Helper()
	return only(b.t, harness.Do[*kmsg.IncrementalAlterConfigsResponse](b.conn, r.changing(changes...)).Resources).ErrorCode
}

func (b *broker) mustChange(r resource, changes ...change) {
	b.t.Helper()
	wantCode(b.t, fmt.Sprint("altering ", r), b.change(r, changes...), nil)
}

// replace sends AlterConfigs, with settings as names and values in turn.
func (b *broker) replace(version int16, r resource, settings ...string) int16 {
	b.t.Helper()
	wanted := kmsg.AlterConfigsRequestResource{ResourceType: r.kind, ResourceName: r.name}
	for pair := range slices.Chunk(settings, 2) {
		wanted.Configs = append(wanted.Configs, kmsg.AlterConfigsRequestResourceConfig{Name: pair[0], Value: &pair[1]})
	}
	req := &kmsg.AlterConfigsRequest{Version: version, Resources: []kmsg.AlterConfigsRequestResource{wanted}}
	return only(b.t, harness.Do[*kmsg.AlterConfigsResponse](b.conn, req).Resources).ErrorCode
}

// sources returns a setting as "VALUE from SOURCE", and then its synonyms. It is empty if that is not described.
func (b *broker) sources(r resource, name string) string {
	b.t.Helper()
	req := describeRequest(4, r.kind, r.name, name)
	req.IncludeSynonyms = true
	c, ok := b.settings(req)[name]
	if !ok {
		return ""
	}
	return strings.Join(append([]string{fmt.Sprintf("%s from %d", *c.Value, c.Source)}, synonyms(c)...), "; ")
}

func (b *broker) settleSources(r resource, name, wanted string) {
	b.t.Helper()
	if !b.kafka {
		want(b.t, name, b.sources(r, name), wanted)
		return
	}
	b.settle(name+" is "+wanted, func() bool { return b.sources(r, name) == wanted })
}

func (b *broker) listResources(version int16, kinds ...int8) (listed []resource, code int16) {
	b.t.Helper()
	resp := harness.Do[*kmsg.ListConfigResourcesResponse](b.conn, &kmsg.ListConfigResourcesRequest{Version: version, ResourceTypes: kinds})
	for _, r := range resp.ConfigResources {
		listed = append(listed, resource{kmsg.ConfigResourceType(r.Type), r.Name})
	}
	return listed, resp.ErrorCode
}

func TestAlterConfigsReplacesAllOverridesAtEveryVersion(t *testing.T) {
	startEither(t).eachVersion(kmsg.AlterConfigs, func(b *broker, version int16) {
		t := b.t
		topic := topicNamed(b.mustCreate(topicOf(b.name("orders"), 1, 1, "retention.ms", "5")).Topic)
		wantCode(t, "a bad value", b.replace(version, topic, "segment.ms", "7", "retention.ms", "soon"), kerr.InvalidConfig)
		wantCode(t, "a logger", b.replace(version, loggerOne, "root", "INFO"), kerr.InvalidRequest)
		b.settleSetting(topic.name, "retention.ms", "5")
		wantCode(t, "replacing", b.replace(version, topic, "segment.ms", "9"), nil)
		b.settleSetting(topic.name, "segment.ms", "9")
		b.settleSetting(topic.name, "retention.ms", "604800000")
	})
}

func TestEachBadAlterationGetsKafkasCode(t *testing.T) {
	b := startEither(t)
	group := groupNamed(b.name("readers"))
	for _, c := range []struct {
		resource
		change change
		code   *kerr.Error
	}{
		{brokerOne, set("num.partitions", "3"), kerr.InvalidRequest},
		{brokerOne, unset("num.partitions"), nil},
		{allBrokers, set("log.retention.hours", "3"), kerr.InvalidRequest},
		{allBrokers, set("node.id", "3"), kerr.InvalidRequest},
		{allBrokers, set("log.retention.ms", "soon"), kerr.InvalidRequest},
		{allBrokers, set("max.connections", "0"), kerr.InvalidRequest},
		{allBrokers, set("max.connections.per.ip", "0"), kerr.InvalidRequest},
		{allBrokers, set("max.connections.per.ip.overrides", "x"), kerr.InvalidRequest},
		{allBrokers, set("group.consumer.assignment.interval.ms", "20000"), kerr.InvalidRequest},
		{allBrokers, set("ssl.keystore.type", "JKS"), kerr.InvalidRequest},
		{allBrokers, changeOf(opAppend, "log.retention.ms", "1"), kerr.InvalidConfig},
		{allBrokers, changeOf(7, "log.retention.ms", "1"), kerr.InvalidRequest},
		{resource{kmsg.ConfigResourceTypeBroker, "2"}, set("log.retention.ms", "1"), kerr.InvalidRequest},
		{group, set("consumer.session.timeout.ms", "5"), kerr.InvalidConfig},
		{group, set("no.such", "5"), kerr.InvalidConfig},
		{groupNamed(""), set("consumer.session.timeout.ms", "50000"), kerr.InvalidRequest},
		{topicNamed(""), set("retention.ms", "1"), kerr.InvalidRequest},
		{topicNamed("a b"), set("retention.ms", "1"), kerr.InvalidTopicException},
		{topicNamed(b.name("missing")), set("no.such", "1"), kerr.InvalidConfig},
		{loggerOne, set("no.such", "INFO"), kerr.InvalidConfig},
		{loggerOne, set("root", "LOUD"), kerr.InvalidConfig},
		{loggerOne, unset("root"), kerr.InvalidRequest},
		{loggerOne, changeOf(opAppend, "root", "INFO"), kerr.InvalidRequest},
		{resource{3, "x"}, set("a", "b"), kerr.InvalidRequest},
	} {
		wantCode(t, fmt.Sprint(c.resource, " ", c.change.Name), b.change(c.resource, c.change), c.code)
	}

	twice := group.changing(unset("consumer.session.timeout.ms"))
	twice.Resources = slices.Repeat(twice.Resources, 2)
	results := harness.Do[*kmsg.IncrementalAlterConfigsResponse](b.conn, twice).Resources
	want(t, "results for a resource named twice", len(results), 2)
	wantCode(t, "a resource named twice", results[0].ErrorCode, kerr.InvalidRequest)
}

func TestABrokersOwnSettingBeatsTheClustersDefault(t *testing.T) {
	const name, initial = "producer.id.expiration.ms", "producer.id.expiration.ms=86400000 from 5"
	b := startEither(t)
	t.Cleanup(func() { b.mustChange(allBrokers, unset(name)); b.mustChange(brokerOne, unset(name)) })
	b.mustChange(allBrokers, set(name, "86400003"))
	b.mustChange(brokerOne, set(name, "86400002"))
	b.settleSources(brokerOne, name, "86400002 from 2; "+name+"=86400002 from 2; "+name+"=86400003 from 3; "+initial)
	b.settleSources(allBrokers, name, "86400003 from 3; "+name+"=86400003 from 3")
	b.mustChange(brokerOne, unset(name))
	b.settleSources(brokerOne, name, "86400003 from 3; "+name+"=86400003 from 3; "+initial)
	b.mustChange(allBrokers, unset(name))
	b.settleSources(brokerOne, name, "86400000 from 5; "+initial)
	b.settleSources(allBrokers, name, "")
}

func TestAGroupsSettingsNeedNoGroupAndAreListed(t *testing.T) {
	const name, initial = "consumer.session.timeout.ms", "group.consumer.session.timeout.ms=45000 from 5"
	b := startEither(t)
	group, topic := groupNamed(b.name("readers")), topicNamed(b.mustCreate(topicOf(b.name("orders"), 1, 1)).Topic)
	b.mustChange(group, set(name, "50000"))
	b.settleSources(group, name, "50000 from 8; "+name+"=50000 from 8; "+initial)

	all, _ := b.listResources(1)
	for _, r := range []resource{group, topic, brokerOne, loggerOne} {
		want(t, fmt.Sprint(r, " is listed"), slices.Contains(all, r), true)
	}
	brokers, _ := b.listResources(1, int8(kmsg.ConfigResourceTypeBroker))
	want(t, "brokers", brokers, []resource{brokerOne})
	subscriptions, _ := b.listResources(0)
	want(t, "subscriptions to metrics", subscriptions, nil)
	_, code := b.listResources(1, 3)
	wantCode(t, "an unknown type", code, kerr.UnsupportedVersion)

	wantCode(t, "replacing with nothing", b.replace(2, group), nil)
	b.settleSources(group, name, "45000 from 5; "+initial)
	all, _ = b.listResources(1)
	want(t, "a group without settings is listed", slices.Contains(all, group), false)
}

func TestSettingsThatWouldDoNothingUnseenAreRefused(t *testing.T) {
	b := start(t)
	wantCode(t, "a misspelt broker setting", b.change(allBrokers, set("log.retension.ms", "1")), kerr.InvalidRequest)
	metrics := resource{kmsg.ConfigResourceTypeClientMetrics, "all"}
	wantCode(t, "client metrics", b.change(metrics, set("interval.ms", "1000")), kerr.InvalidRequest)
	want(t, "their settings", len(b.settings(describeRequest(4, metrics.kind, metrics.name))), 0)
}

func TestTheLogLevelChangesAtOnce(t *testing.T) {
	node := harness.StartProcess(t)
	b := connect(t, node.Addr())
	b.mustChange(loggerOne, set("root", "ERROR"))
	b.settleSources(loggerOne, "root", "ERROR from 6")
	b.mustCreate(topicOf("unlogged", 1, 1))
	b.mustChange(loggerOne, set("root", "INFO"))
	b.settleSources(loggerOne, "root", "INFO from 6")
	b.mustCreate(topicOf("orders", 1, 1))
	harness.Eventually(t, "the topic is logged", func() bool { return strings.Contains(node.Stdout(), `"orders"`) })
	want(t, "the first topic is logged", strings.Contains(node.Stdout(), "unlogged"), false)
}
