package kafkacompat

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/kafkacompat/internal/fetchsession"
	"github.com/quiremq/quire/internal/partition"
	"github.com/quiremq/quire/internal/protocol"
)

// newFetchSessions lets sessions take about as much memory as fetch replies may.
func newFetchSessions(cfg *Config) *fetchsession.Cache {
	return fetchsession.NewCache(cfg.Settings.Values().FetchSessions, int(cfg.FetchBudgetBytes/fetchsession.PartitionBytes))
}

func refuseFetch(sessionID int32, refusal *kerr.Error) protocol.Reply {
	resp := kmsg.NewPtrFetchResponse()
	resp.SessionID, resp.ErrorCode = sessionID, refusal.Code
	return protocol.Reply{Body: resp}
}

// callerTopics is the topics of one caller's namespace, as a fetch session sees them. Each read is authorized by itself.
type callerTopics struct {
	broker *Broker
	call   *protocol.Call
}

func (c callerTopics) Log(key fetchsession.Key) fetchsession.Log {
	topic := c.broker.findTopic(c.call, auth.Read, true, key.Topic == "", key.Topic, key.TopicID)
	p, _, err := topic.partition(key.Index, partition.NoEpoch)
	if err != nil {
		return nil
	}
	return p
}

func (c callerTopics) Name(id [16]byte) string {
	return c.broker.meta.View().TopicIn(c.broker.namespace(c.call), id).GetName()
}

func (c callerTopics) Exists(name string, index int32) bool {
	_, err := c.broker.topicGranted(c.call, auth.Read, name).partitionID(index)
	return err == nil
}
