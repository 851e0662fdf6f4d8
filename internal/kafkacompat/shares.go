package kafkacompat

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/share"
	"github.com/quiremq/quire/internal/topicadmin"
)

func (b *Broker) newShares(cfg *Config) *share.Manager {
	return share.NewManager(share.Config{
		Meta: cfg.Meta, Partitions: cfg.Partitions, Cluster: cfg.Subscriptions, Settings: cfg.Settings,
		Budget: b.fetchBudget, Dispatchers: cfg.ShareDispatchers, CacheBytes: cfg.FetchBudgetBytes / 2, Log: cfg.Log,
		CheckTopicName: func(view *raftmeta.View, namespace, name string) error {
			if view.TopicByName(namespace, name) != nil {
				return nil
			}
			return topicadmin.CheckNewName(view, namespace, name)
		},
	})
}

// maxShareMemberIDBytes is Kafka's limit for a session, which takes a UUID in any spelling.
const maxShareMemberIDBytes = 36

func (b *Broker) shareMember(call *protocol.Call, group, member *string) (share.Member, error) {
	switch {
	case group == nil:
		return share.Member{}, fmt.Errorf("%w: it has no valid group id", kerr.InvalidRequest)
	case b.authorize(call, auth.Read, auth.Group(*group)) != nil:
		return share.Member{}, kerr.GroupAuthorizationFailed
	case member == nil || *member == "" || len(*member) > maxShareMemberIDBytes:
		return share.Member{}, fmt.Errorf("%w: it has no valid member id", kerr.InvalidRequest)
	}
	return share.Member{Group: b.groupID(call, *group), ID: *member}, nil
}

// shareAccess is asked at each use of a topic, as a session outlasts the request that added it.
func (b *Broker) shareAccess(call *protocol.Call) func(metapb.TopicID) error {
	return func(id metapb.TopicID) error {
		if ref := b.topicNamedOrWithID(call, auth.Read, true, "", id); ref.denied() {
			return ref.err
		}
		return nil
	}
}
