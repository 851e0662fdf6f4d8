package admin

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/integration/quiretest"
)

type config = kmsg.DescribeConfigsResponseResourceConfig

func describeRequest(version int16, kind kmsg.ConfigResourceType, name string, keys ...string) *kmsg.DescribeConfigsRequest {
	req := kmsg.NewPtrDescribeConfigsRequest()
	req.Version = version
	req.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name, ConfigNames: keys}}
	return req
}

func (b *broker) describe(req *kmsg.DescribeConfigsRequest) kmsg.DescribeConfigsResponseResource {
	b.t.Helper()
	return only(b.t, harness.Do[*kmsg.DescribeConfigsResponse](b.conn, req).Resources)
}

func (b *broker) settings(req *kmsg.DescribeConfigsRequest) map[string]config {
	b.t.Helper()
	resource := b.describe(req)
	wantCode(b.t, "describe", resource.ErrorCode, nil)
	byName := map[string]config{}
	for _, c := range resource.Configs {
		byName[c.Name] = c
	}
	return byName
}

func (b *broker) topicSettings(name string) map[string]config {
	b.t.Helper()
	return b.settings(describeRequest(4, kmsg.ConfigResourceTypeTopic, name))
}

func synonyms(c config) []string {
	var all []string
	for _, s := range c.ConfigSynonyms {
		all = append(all, fmt.Sprintf("%s=%s from %d", s.Name, *s.Value, s.Source))
	}
	return all
}

func TestDescribeConfigsAtEveryVersion(t *testing.T) {
	startEither(t).eachVersion(kmsg.DescribeConfigs, func(b *broker, version int16) {
		t, name := b.t, b.name("offsets")
		b.mustCreate(topicOf(name, 1, 1, "cleanup.policy", "compact"))
		req := describeRequest(version, kmsg.ConfigResourceTypeTopic, name)
		req.IncludeSynonyms, req.IncludeDocumentation = true, true
		all := b.settings(req)

		set, unset := all["cleanup.policy"], all["max.message.bytes"]
		want(t, "values", []string{*set.Value, *unset.Value}, []string{"compact", "1048588"})
		want(t, "read-only", set.ReadOnly, false)
		want(t, "has a type", set.ConfigType == kmsg.ConfigTypeList, version >= 3)
		want(t, "has documentation", set.Documentation != nil && *set.Documentation != "", version >= 3)
		if version == 0 {
			want(t, "is default", []bool{set.IsDefault, unset.IsDefault}, []bool{false, true})
			return
		}
		want(t, "sources", []kmsg.ConfigSource{set.Source, unset.Source}, []kmsg.ConfigSource{1, 5})
		want(t, "synonyms", synonyms(set), []string{"cleanup.policy=compact from 1", "log.cleanup.policy=delete from 5"})
	})
}

func TestNullOrEmptyKeyListDescribesEverySettingWithASource(t *testing.T) {
	b := startEither(t)
	name := b.name("orders")
	b.mustCreate(topicOf(name, 1, 1))
	for _, keys := range [][]string{nil, {}} {
		all := b.settings(describeRequest(4, kmsg.ConfigResourceTypeTopic, name, keys...))
		want(t, "has all of Kafka's settings", len(all) >= 37, true)
		for _, c := range all {
			if c.Value == nil || c.Source < 1 || c.ConfigSynonyms != nil || c.Documentation != nil {
				t.Errorf("want a value, a source and nothing unasked for: %+v", c)
			}
		}
	}
	picked := b.describe(describeRequest(4, kmsg.ConfigResourceTypeTopic, name, "retention.ms", "no.such"))
	want(t, "picked setting", only(t, picked.Configs).Name, "retention.ms")
}

func TestDescribeConfigsRefusesWhatIsNotThere(t *testing.T) {
	b := startEither(t)
	for _, c := range []struct {
		kind kmsg.ConfigResourceType
		name string
		code *kerr.Error
	}{
		{kmsg.ConfigResourceTypeTopic, b.name("missing"), kerr.UnknownTopicOrPartition},
		{kmsg.ConfigResourceTypeTopic, "a b", kerr.InvalidTopicException},
		{kmsg.ConfigResourceTypeBroker, "", nil},
		{kmsg.ConfigResourceTypeBroker, "7", kerr.InvalidRequest},
		{kmsg.ConfigResourceTypeBroker, "one", kerr.InvalidRequest},
		{kmsg.ConfigResourceTypeUnknown, "1", kerr.InvalidRequest},
	} {
		resource := b.describe(describeRequest(4, c.kind, c.name))
		wantCode(t, fmt.Sprint(c.kind, " ", c.name), resource.ErrorCode, c.code)
		want(t, "echoed name", resource.ResourceName, c.name)
	}
}

func TestBrokerSettingsAreDescribedAndPassedOnToTopics(t *testing.T) {
	b := start(t, quiretest.Set("message.max.bytes", "5000"))
	req := describeRequest(4, kmsg.ConfigResourceTypeBroker, "1")
	req.IncludeSynonyms = true
	all := b.settings(req)
	for name, value := range map[string]string{
		"node.id": "1", "message.max.bytes": "5000", "default.replication.factor": "1",
		"delete.topic.enable": "true", "quire.batch.max.expanded.bytes": "268435456",
		"advertised.listeners": "PLAINTEXT://" + b.addr,
	} {
		want(t, name, all[name].Value, &value)
	}
	want(t, "an unset setting", all["log.retention.ms"].Value, nil)
	want(t, "synonyms", synonyms(all["message.max.bytes"]), []string{"message.max.bytes=5000 from 4", "message.max.bytes=1048588 from 5"})

	b.mustCreate(topicOf("orders", 1, 1))
	topic := b.topicSettings("orders")
	want(t, "inherited value", *topic["max.message.bytes"].Value, "5000")
	want(t, "inherited source", topic["max.message.bytes"].Source, kmsg.ConfigSourceStaticBrokerConfig)
	// MirrorMaker copies a topic's overrides, and Kafka would refuse this one.
	want(t, "write quorum", *topic["quire.write.quorum"].Value, "1")
	want(t, "write quorum's source", topic["quire.write.quorum"].Source, kmsg.ConfigSourceDefaultConfig)
}

func TestRepeatingAResourceCannotInflateTheReply(t *testing.T) {
	b := start(t)
	req := describeRequest(4, kmsg.ConfigResourceTypeBroker, "1")
	req.Resources = slices.Repeat(req.Resources, 10_000)
	if got := len(harness.Do[*kmsg.DescribeConfigsResponse](b.conn, req).Resources); got == 0 || got > 200 {
		t.Errorf("the broker is described %d times", got)
	}
}
