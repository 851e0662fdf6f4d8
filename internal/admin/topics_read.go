package admin

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"connectrpc.com/connect"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/admin/internal/assess"
	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/settings"
	"github.com/quiremq/quire/internal/subpb"
)

// maxListed bounds the topics of a page, and the ledgers of one partition in a page.
const maxListed = 1000

func pageSize(limit int32) (int, error) {
	if limit < 0 || limit > maxListed {
		return 0, fail(connect.CodeInvalidArgument, "the limit cannot be %d: give one from 1 to %d, or none", limit, maxListed)
	}
	return int(cmp.Or(limit, maxListed)), nil
}

// topicDescriber shows topics as far as a caller may see them.
type topicDescriber struct {
	in       scope
	view     *raftmeta.View
	defaults *settings.Broker
}

func (s *service) ListTopics(ctx context.Context, req *connect.Request[adminpb.ListTopicsRequest]) (*connect.Response[adminpb.TopicList], error) {
	limit, err := pageSize(req.Msg.Limit)
	if err != nil {
		return nil, err
	}
	view, _ := s.newest(ctx)
	d := topicDescriber{scopeOf(ctx), view, s.settingsToShow(ctx, view)}
	list, contains := &adminpb.TopicList{}, strings.ToLower(req.Msg.Contains)
	var chains []*metapb.Chain
	for topic := range view.Topics(d.in.namespace) {
		if !strings.Contains(strings.ToLower(topic.Name), contains) || !d.in.permits(auth.Describe, auth.Topic(topic.Name)) {
			continue
		}
		switch list.Total++; {
		case topic.Name <= req.Msg.After:
		case len(list.Topics) == limit:
			list.Next = list.Topics[limit-1].Name
		default:
			list.Topics, chains = append(list.Topics, d.summarise(topic)), slices.AppendSeq(chains, view.ChainsOf(topic.ID()))
		}
	}
	open := s.askWriters(ctx, view, chains)
	for _, topic := range list.Topics {
		for _, chain := range chains[:topic.PartitionCount] {
			bytes, whole := open.BytesOf(view, chain)
			topic.Bytes, topic.BytesIncomplete = topic.Bytes+bytes, topic.BytesIncomplete || !whole
		}
		chains = chains[topic.PartitionCount:]
	}
	return connect.NewResponse(list), nil
}

func (s *service) DescribeTopic(ctx context.Context, req *connect.Request[adminpb.TopicName]) (*connect.Response[adminpb.Topic], error) {
	view, _ := s.newest(ctx)
	in := scopeOf(ctx)
	topic := view.TopicByName(in.namespace, req.Msg.Topic)
	if topic == nil {
		return nil, errNoTopic(in.namespace, req.Msg.Topic)
	}
	return connect.NewResponse(s.describeTopic(ctx, topicDescriber{in, view, s.settingsToShow(ctx, view)}, topic)), nil
}

func errNoTopic(namespace, name string) error {
	return fail(connect.CodeNotFound, "there is no topic %q in %s: see quire topic list, and check --namespace", name, namespace)
}

// describeTopic asks again what the caller may see, as one who may create or alter a topic may not be allowed to describe it.
func (s *service) describeTopic(ctx context.Context, d topicDescriber, topic *metapb.Topic) *adminpb.Topic {
	described := d.summarise(topic)
	described.Settings = d.settingsOf(topic)
	if !d.in.permits(auth.Describe, auth.Topic(topic.Name)) {
		return described
	}
	chains := slices.Collect(d.view.ChainsOf(topic.ID()))
	// Measuring has the owners recover what they have not, so the sizes are asked for afterwards.
	measures := s.measureOpen(ctx, d.view, chains)
	open := s.askWriters(ctx, d.view, chains)
	for _, chain := range chains {
		p := d.partition(chain, measures[chain.Index], open)
		described.Partitions = append(described.Partitions, p)
		described.Bytes, described.BytesIncomplete = described.Bytes+p.Bytes, described.BytesIncomplete || p.Failure != ""
	}
	return described
}

// measureOpen returns, by partition, the offsets of those that have an open ledger. The metadata has those of the rest.
func (s *service) measureOpen(ctx context.Context, view *raftmeta.View, chains []*metapb.Chain) map[int32]*subpb.Measure {
	var places []*subpb.Place
	for _, chain := range chains {
		if openLedger(view, chain) != nil {
			places = append(places, &subpb.Place{Partition: subpb.PartitionOf(chain.ID())})
		}
	}
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	measures := make(map[int32]*subpb.Measure, len(places))
	for i, m := range s.Subscriptions.Measure(ctx, places) {
		measures[places[i].Partition.Index] = m
	}
	return measures
}

// partition takes a nil measure for a chain without an open ledger.
func (d topicDescriber) partition(chain *metapb.Chain, m *subpb.Measure, open assess.OpenLedgers) *adminpb.TopicPartition {
	bytes, whole := open.BytesOf(d.view, chain)
	p := &adminpb.TopicPartition{
		Partition: chain.Index, Owner: assess.OwnerOf(d.view, chain), Epoch: chain.Epoch, Ledgers: int32(len(chain.Ledgers)),
		Start: max(chain.Start, m.GetStart()), End: max(chain.Start, chain.ClosedEnd, m.GetEnd()), Bytes: bytes,
	}
	switch {
	case m.GetFailure() != "" && d.in.seesCluster(): // It may name bookies, or the object store.
		p.Failure = m.Failure
	case m.GetFailure() != "" || !whole:
		p.Failure = "its owner gave no answer"
	}
	return p
}

func (d topicDescriber) summarise(topic *metapb.Topic) *adminpb.Topic {
	summary := &adminpb.Topic{
		Namespace: topic.Namespace, Name: topic.Name, Id: topic.ID().String(),
		PartitionCount: topic.Partitions, Replicas: d.view.WriteQuorum(topic.WriteQuorum),
	}
	if alias := d.view.Alias(topic.Namespace, topic.ID()); alias != nil {
		summary.Shared = true
		if share := d.in.describeShare(d.view, alias); share.Topic != "" {
			summary.SharedFrom = share.Namespace + "/" + share.Topic
		}
	}
	if d.in.permits(auth.DescribeConfigs, auth.Topic(topic.Name)) {
		effective := d.defaults.Topic(topic)
		summary.CleanupPolicy, summary.Tiered = cleanupPolicyOf(effective), effective.Tiering.Enabled
	}
	return summary
}

func cleanupPolicyOf(t *settings.Topic) string {
	switch {
	case t.Compact && t.Delete:
		return "compact,delete"
	case t.Compact:
		return "compact"
	case t.Delete:
		return "delete"
	}
	return ""
}

func (d topicDescriber) settingsOf(topic *metapb.Topic) (all []*adminpb.Setting) {
	if !d.in.permits(auth.DescribeConfigs, auth.Topic(topic.Name)) {
		return nil
	}
	for _, entry := range d.defaults.DescribeTopic(topic, d.view.WriteQuorum(topic.WriteQuorum)) {
		source := settingSources[entry.Source]
		// Kafka's protocol has one number for the namespace and the cluster.
		if _, inherited := topic.GetPolicy().GetTopicDefaults()[entry.Name]; inherited && entry.Source == settings.FromNamespace {
			source = "namespace"
		}
		all = append(all, &adminpb.Setting{Name: entry.Name, Value: *entry.Value, Source: source, Help: entry.Doc})
	}
	return all
}
