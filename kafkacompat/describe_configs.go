package kafkacompat

import (
	"context"
	"net"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/settings"
	"github.com/quiremq/quire/protocol"
	"github.com/quiremq/quire/raftmeta"
)

// maxRepeatedResources bounds a reply by the number of topics that exist.
// Otherwise each few bytes of a request could ask for kilobytes once more.
const maxRepeatedResources = 100

// configResource is something that has settings.
type configResource struct {
	kind kmsg.ConfigResourceType
	name string
}

func (b *Broker) describeConfigs(ctx context.Context, call *protocol.Call, req *kmsg.DescribeConfigsRequest) *kmsg.DescribeConfigsResponse {
	b.catchUp(ctx)
	view, namespace := b.meta.View(), b.namespace(call)
	seen, repeats := map[configResource]bool{}, 0

	resp := kmsg.NewPtrDescribeConfigsResponse()
	for _, wanted := range req.Resources {
		key := configResource{wanted.ResourceType, wanted.ResourceName}
		if seen[key] {
			if repeats++; repeats > maxRepeatedResources {
				continue
			}
		}
		seen[key] = true

		entries, r := b.settingsOf(view, namespace, wanted)
		result := kmsg.NewDescribeConfigsResponseResource()
		result.ResourceType, result.ResourceName = wanted.ResourceType, wanted.ResourceName
		result.ErrorCode, result.ErrorMessage = r.fields()
		for _, entry := range entries {
			if len(wanted.ConfigNames) == 0 || slices.Contains(wanted.ConfigNames, entry.Name) {
				result.Configs = append(result.Configs, describedConfig(req, wanted.ResourceType, entry))
			}
		}
		resp.Resources = append(resp.Resources, result)
	}
	return resp
}

func (b *Broker) settingsOf(view *raftmeta.View, namespace string, resource kmsg.DescribeConfigsRequestResource) ([]settings.Entry, *rejection) {
	switch resource.ResourceType {
	case kmsg.ConfigResourceTypeTopic:
		if r := checkTopicName(resource.ResourceName); r != nil {
			return nil, r
		}
		topic := view.TopicByName(namespace, resource.ResourceName)
		if topic == nil {
			return nil, rejectMissing()
		}
		return b.settings.DescribeTopic(topic.Settings, view.WriteQuorum(topic.WriteQuorum)), nil
	case kmsg.ConfigResourceTypeBroker:
		return b.brokerSettings(view, resource.ResourceName)
	default:
		return nil, reject(kerr.InvalidRequest, "Only topics and brokers have settings.")
	}
}

func (b *Broker) brokerSettings(view *raftmeta.View, name string) ([]settings.Entry, *rejection) {
	if name == "" {
		// This asks for the cluster-wide settings that were changed at run time.
		return nil, nil
	}
	if id, err := strconv.ParseInt(name, 10, 32); err != nil || int32(id) != b.session.Node {
		return nil, reject(kerr.InvalidRequest, "This is broker %d, and cannot describe broker %q.", b.session.Node, name)
	}
	self := view.Node(b.session.Node)
	node := settings.Node{ID: b.session.Node, Rack: self.GetRack(), WriteQuorum: view.DefaultWriteQuorum()}
	for _, l := range self.GetListeners() {
		node.Listeners = append(node.Listeners, l.Name+"://"+net.JoinHostPort(l.Host, strconv.Itoa(int(l.Port))))
	}
	return b.settings.DescribeBroker(node), nil
}

func describedConfig(req *kmsg.DescribeConfigsRequest, kind kmsg.ConfigResourceType, entry settings.Entry) kmsg.DescribeConfigsResponseResourceConfig {
	config := kmsg.NewDescribeConfigsResponseResourceConfig()
	config.Name, config.Value = entry.Name, entry.Value
	config.ConfigType, config.Source = kmsg.ConfigType(entry.Type), kmsg.ConfigSource(entry.Source)
	config.ReadOnly = entry.ReadOnly
	// Version 0 has only this flag, which means that the resource itself sets nothing.
	config.IsDefault = entry.Source == settings.FromDefault || kind == kmsg.ConfigResourceTypeTopic && entry.Source != settings.FromTopic
	if req.IncludeDocumentation {
		config.Documentation = &entry.Doc
	}
	if req.IncludeSynonyms {
		for _, s := range entry.Synonyms {
			synonym := kmsg.NewDescribeConfigsResponseResourceConfigConfigSynonym()
			synonym.Name, synonym.Value, synonym.Source = s.Name, &s.Value, kmsg.ConfigSource(s.Source)
			config.ConfigSynonyms = append(config.ConfigSynonyms, synonym)
		}
	}
	return config
}
