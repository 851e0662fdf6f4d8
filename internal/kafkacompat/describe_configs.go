package kafkacompat

import (
	"context"
	"net"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/settings"
)

func (b *Broker) describeConfigs(ctx context.Context, call *protocol.Call, req *kmsg.DescribeConfigsRequest) *kmsg.DescribeConfigsResponse {
	b.catchUp(ctx)
	view, namespace := b.meta.View(), b.namespace(call)

	resp := kmsg.NewPtrDescribeConfigsResponse()
	var denied []kmsg.DescribeConfigsResponseResource // As in Kafka, they come last.
	for _, wanted := range req.Resources {
		key := configResource{wanted.ResourceType, wanted.ResourceName}
		result := kmsg.NewDescribeConfigsResponseResource()
		result.ResourceType, result.ResourceName = wanted.ResourceType, wanted.ResourceName
		if result.ErrorCode, result.ErrorMessage = b.denial(call, auth.DescribeConfigs, key.inACLs()).fields(); result.ErrorCode != 0 {
			denied = append(denied, result)
			continue
		}
		entries, r := b.settingsOf(view, namespace, key)
		result.ErrorCode, result.ErrorMessage = r.fields()
		for _, entry := range entries {
			if len(wanted.ConfigNames) == 0 || slices.Contains(wanted.ConfigNames, entry.Name) {
				result.Configs = append(result.Configs, describedConfig(req, wanted.ResourceType, entry))
			}
		}
		resp.Resources = append(resp.Resources, result)
	}
	resp.Resources = append(resp.Resources, denied...)
	return resp
}

func (b *Broker) settingsOf(view *raftmeta.View, namespace string, resource configResource) ([]settings.Entry, *rejection) {
	if r := b.checkResource(resource); r != nil {
		return nil, r
	}
	switch resource.kind {
	case kmsg.ConfigResourceTypeTopic:
		topic := view.TopicByName(namespace, resource.name)
		if topic == nil {
			return nil, rejectMissing()
		}
		return b.settings.DescribeTopic(topic, view.WriteQuorum(topic.WriteQuorum)), nil
	case kmsg.ConfigResourceTypeGroupConfig:
		return b.settings.DescribeGroup(view.GroupSettings(namespace, resource.name)), nil
	case kmsg.ConfigResourceTypeBroker:
		return b.brokerSettings(view, resource.name), nil
	case kmsg.ConfigResourceTypeBrokerLogger:
		return b.describeLogger(), nil
	default: // No subscription to client metrics exists, so none has settings.
		return nil, nil
	}
}

func (b *Broker) brokerSettings(view *raftmeta.View, name string) []settings.Entry {
	if name == allBrokers {
		return b.settings.DescribeCluster()
	}
	self := view.Node(b.nodeID)
	node := settings.Node{ID: b.nodeID, Rack: self.GetRack(), WriteQuorum: view.DefaultWriteQuorum()}
	for _, l := range self.GetListeners() {
		node.Listeners = append(node.Listeners, l.Name+"://"+net.JoinHostPort(l.Host, strconv.Itoa(int(l.Port))))
	}
	return b.settings.DescribeBroker(node)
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
