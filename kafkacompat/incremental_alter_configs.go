package kafkacompat

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/settings"
	"github.com/quiremq/quire/protocol"
	"github.com/quiremq/quire/raftmeta"
)

type (
	alteredResource = kmsg.IncrementalAlterConfigsRequestResource
	alteredConfig   = kmsg.IncrementalAlterConfigsRequestResourceConfig
)

// incrementalAlterConfigs serves versions 0-1, for topics. A resource's changes
// are made together or not at all.
func (b *Broker) incrementalAlterConfigs(ctx context.Context, call *protocol.Call,
	req *kmsg.IncrementalAlterConfigsRequest,
) *kmsg.IncrementalAlterConfigsResponse {
	ctx, cancel := context.WithTimeout(ctx, implicitTimeout)
	defer cancel()
	b.catchUp(ctx)
	keyOf := func(r alteredResource) configResource { return configResource{r.ResourceType, r.ResourceName} }
	wanted, repeated := distinct(req.Resources, keyOf)

	resp := kmsg.NewPtrIncrementalAlterConfigsResponse()
	resp.Resources = concurrently(wanted, func(resource alteredResource) kmsg.IncrementalAlterConfigsResponseResource {
		var r *rejection
		switch {
		case repeated[keyOf(resource)]:
			r = reject(kerr.InvalidRequest, "The request names this resource more than once.")
		case resource.ResourceType != kmsg.ConfigResourceTypeTopic:
			r = reject(kerr.InvalidRequest, "Only a topic's settings can be altered. A broker's are given when it starts.")
		default:
			r = b.alterTopic(ctx, b.namespace(call), resource, req.ValidateOnly)
		}
		result := kmsg.NewIncrementalAlterConfigsResponseResource()
		result.ResourceType, result.ResourceName = resource.ResourceType, resource.ResourceName
		result.ErrorCode, result.ErrorMessage = r.fields()
		return result
	})
	return resp
}

func (b *Broker) alterTopic(ctx context.Context, namespace string, resource alteredResource, validateOnly bool) *rejection {
	view := b.meta.View()
	topic := view.TopicByName(namespace, resource.ResourceName)
	if topic == nil {
		return rejectMissing()
	}
	alter, r := b.planAlteration(view, topic, resource.Configs)
	if r != nil || validateOnly {
		return r
	}
	if _, err := b.meta.Propose(ctx, &metapb.Command{Kind: &metapb.Command_AlterTopic{AlterTopic: alter}}); err != nil {
		return proposalRejection(err)
	}
	b.log.Info("altered topic", zap.String("topic", topic.Name), zap.Any("set", alter.Set), zap.Strings("deleted", alter.Delete))
	return nil
}

// planAlteration validates the topic's settings as they would be after the changes.
func (b *Broker) planAlteration(view *raftmeta.View, topic *metapb.Topic, changes []alteredConfig) (*metapb.AlterTopic, *rejection) {
	if unique, _ := distinct(changes, func(c alteredConfig) string { return c.Name }); len(unique) < len(changes) {
		return nil, reject(kerr.InvalidRequest, "The request names a setting more than once.")
	}
	present := b.settings.DescribeTopic(topic.Settings, view.WriteQuorum(topic.WriteQuorum))
	overrides := map[string]string{}
	maps.Copy(overrides, topic.Settings)
	for _, change := range changes {
		if r := applyChange(overrides, change, present); r != nil {
			return nil, r
		}
	}
	checked, err := b.settings.CheckTopic(overrides)
	if err != nil {
		return nil, reject(kerr.InvalidConfig, "%v", err)
	}

	alter := &metapb.AlterTopic{TopicId: topic.Id, Set: map[string]string{}}
	for _, change := range changes {
		if value, set := checked[change.Name]; set {
			alter.Set[change.Name] = value
		} else if _, wasSet := topic.Settings[change.Name]; wasSet {
			alter.Delete = append(alter.Delete, change.Name)
		}
	}
	if quorum, err := strconv.ParseInt(alter.Set[settings.WriteQuorum], 10, 32); err == nil {
		alter.WriteQuorum = new(int32(quorum))
	} else if slices.Contains(alter.Delete, settings.WriteQuorum) {
		alter.WriteQuorum = new(b.settings.Values().DefaultReplicationFactor)
	}
	if alter.WriteQuorum == nil && alter.Set[settings.EnsembleSize] == "" {
		return alter, nil
	}
	return alter, b.checkBookies(view, *cmp.Or(alter.WriteQuorum, &topic.WriteQuorum), checked)
}

// applyChange makes one change to a topic's overrides. A list is changed from its present effective value.
func applyChange(overrides map[string]string, change alteredConfig, present []settings.Entry) *rejection {
	switch {
	case change.Op < kmsg.IncrementalAlterConfigOpSet || change.Op > kmsg.IncrementalAlterConfigOpSubtract:
		return reject(kerr.InvalidRequest, "There is no operation %d.", change.Op)
	case change.Op == kmsg.IncrementalAlterConfigOpDelete:
		delete(overrides, change.Name)
		return nil
	case change.Value == nil:
		return reject(kerr.InvalidRequest, "%s has a null value", change.Name)
	case change.Op == kmsg.IncrementalAlterConfigOpSet:
		overrides[change.Name] = *change.Value
		return nil
	}
	i := slices.IndexFunc(present, func(e settings.Entry) bool { return e.Name == change.Name })
	if i < 0 || present[i].Type != settings.List {
		return reject(kerr.InvalidConfig, "%s is not a list, so it can only be set or deleted", change.Name)
	}
	list, given := listItems(present[i].Value), listItems(change.Value)
	if change.Op == kmsg.IncrementalAlterConfigOpAppend {
		list, _ = distinct(append(list, given...), func(item string) string { return item })
	} else {
		slices.Sort(given)
		list = slices.DeleteFunc(list, func(item string) bool {
			_, found := slices.BinarySearch(given, item)
			return found
		})
	}
	overrides[change.Name] = strings.Join(list, ",")
	return nil
}

func listItems(list *string) []string {
	if list == nil {
		return nil
	}
	return strings.FieldsFunc(*list, func(r rune) bool { return r == ',' || r == ' ' })
}
