package kafkacompat

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/protocol"
)

const (
	// Kafka answers for a name as often as it is given, so that each few bytes of a request can ask
	// for megabytes once more. A request gets this many repeats: of a whole group or the like, of an offset, and of a resource's settings.
	maxRepeats, maxRepeatedOffsets, maxRepeatedResources = 4, 100, 100

	// What a reply takes, built and encoded, for each of these.
	describedTopicBytes     = 256
	describedPartitionBytes = 256
	describedResourceBytes  = 8 << 10
)

// Prepare bounds the reply to a request, for a protocol.Server. It drops the repeats that
// are too many, and returns the memory that the reply will take beyond the request's own size.
func (b *Broker) Prepare(call *protocol.Call, request kmsg.Request) (replyBytes int) {
	if _, produces := request.(*kmsg.ProduceRequest); produces {
		return 0 // It keeps its own time, as several are under way at once.
	}
	startClock(call)
	lists := false
	switch req := request.(type) {
	case *kmsg.MetadataRequest:
		return b.metadataBytes(call, req)
	case *kmsg.DescribeConfigsRequest:
		seen := newRepeats[configResource](maxRepeatedResources)
		req.Resources = slices.DeleteFunc(req.Resources, func(r kmsg.DescribeConfigsRequestResource) bool {
			return seen.tooMany(configResource{r.ResourceType, r.ResourceName})
		})
		return len(req.Resources) * describedResourceBytes
	case *kmsg.OffsetFetchRequest:
		lists = trimOffsetFetch(req)
	case *kmsg.DescribeGroupsRequest:
		req.Groups, lists = trimNames(req.Groups), true
	case *kmsg.ConsumerGroupDescribeRequest:
		req.Groups, lists = trimNames(req.Groups), true
	case *kmsg.ShareGroupDescribeRequest:
		req.GroupIDs, lists = trimNames(req.GroupIDs), true
	case *kmsg.DescribeTransactionsRequest:
		req.TransactionalIDs, lists = trimNames(req.TransactionalIDs), true
	case *kmsg.DescribeShareGroupOffsetsRequest:
		req.Groups, lists = trim(req.Groups, func(g kmsg.DescribeShareGroupOffsetsRequestGroup) string { return g.GroupID }), true
	case *kmsg.DeleteShareGroupOffsetsRequest:
		req.Topics, lists = trim(req.Topics, func(t kmsg.DeleteShareGroupOffsetsRequestTopic) string { return t.Topic }), true
	case *kmsg.DescribeProducersRequest:
		seen := newRepeats[namedPartition](maxRepeats)
		for i := range req.Topics {
			t := &req.Topics[i]
			t.Partitions = trimPartitions(seen, namedPartition{topic: t.Topic}, t.Partitions)
		}
		lists = true
	case *kmsg.ListGroupsRequest, *kmsg.ListTransactionsRequest, *kmsg.ListConfigResourcesRequest, *kmsg.DescribeLogDirsRequest,
		*kmsg.DescribeACLsRequest, *kmsg.DescribeUserSCRAMCredentialsRequest, *kmsg.DescribeClientQuotasRequest:
		lists = true
	}
	if lists {
		return b.listingBytes
	}
	return 0
}

func (b *Broker) metadataBytes(call *protocol.Call, req *kmsg.MetadataRequest) (bytes int) {
	view, namespace := b.meta.View(), b.namespace(call)
	count := func(topic *metapb.Topic) {
		bytes += describedTopicBytes + describedPartitionBytes*int(topic.GetPartitions())
	}
	if req.Topics == nil || req.Version == 0 && len(req.Topics) == 0 {
		for topic := range view.Topics(namespace) {
			count(topic)
		}
	}
	names, ids, _ := topicsAskedFor(req)
	for _, name := range names {
		count(view.TopicByName(namespace, name))
	}
	for _, id := range ids {
		count(view.TopicIn(namespace, id))
	}
	return bytes
}

// trimOffsetFetch reports whether the request asks for all of some group's offsets.
func trimOffsetFetch(req *kmsg.OffsetFetchRequest) (lists bool) {
	offsets, listings := newRepeats[namedPartition](maxRepeatedOffsets), newRepeats[string](maxRepeats)
	for i := range req.Topics {
		t := &req.Topics[i]
		t.Partitions = trimPartitions(offsets, namedPartition{topic: t.Topic}, t.Partitions)
	}
	req.Groups = slices.DeleteFunc(req.Groups, func(g kmsg.OffsetFetchRequestGroup) bool {
		for i := range g.Topics {
			t := &g.Topics[i]
			t.Partitions = trimPartitions(offsets, namedPartition{group: g.Group, topic: t.Topic, topicID: t.TopicID}, t.Partitions)
		}
		return g.Topics == nil && listings.tooMany(g.Group)
	})
	return len(listings.seen) > 0 || req.Version < 8 && req.Topics == nil
}

type namedPartition struct {
	group, topic string
	topicID      metapb.TopicID
	index        int32
}

// repeats is what one request has named so far.
type repeats[Key comparable] struct {
	seen    map[Key]bool
	allowed int
}

func newRepeats[Key comparable](allowed int) *repeats[Key] {
	return &repeats[Key]{seen: map[Key]bool{}, allowed: allowed}
}

func (r *repeats[Key]) tooMany(key Key) bool {
	if !r.seen[key] {
		r.seen[key] = true
		return false
	}
	r.allowed--
	return r.allowed < 0
}

func trim[Item any](items []Item, name func(Item) string) []Item {
	seen := newRepeats[string](maxRepeats)
	return slices.DeleteFunc(items, func(item Item) bool { return seen.tooMany(name(item)) })
}

func trimNames(names []string) []string { return trim(names, func(name string) string { return name }) }

func trimPartitions(seen *repeats[namedPartition], p namedPartition, indexes []int32) []int32 {
	return slices.DeleteFunc(indexes, func(index int32) bool {
		p.index = index
		return seen.tooMany(p)
	})
}
