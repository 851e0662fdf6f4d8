package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/bundle"
	"github.com/quiremq/quire/internal/raftmeta"
)

const (
	// bundleCalls at once are few, as the cluster may be in trouble already.
	bundleCalls       = 4
	bundleProgressGap = 2 * time.Second
)

// collector fills a debug bundle. It makes no call that returns a record, a user or an ACL.
type collector struct {
	t       terminal
	flags   apiFlags
	archive *bundle.Archive
}

// obtain makes one call. If that fails, it notes the gap and returns nil.
func obtain[Req, Resp any](ctx context.Context, c *collector, what string,
	method func(client, context.Context, *connect.Request[Req]) (*connect.Response[Resp], error), request *Req,
) *Resp {
	reply, err := callWithin(ctx, c.flags, method, request)
	if err != nil {
		c.archive.Lacks(what, err)
	}
	return reply
}

// keep stores a reply, if there was one.
func (c *collector) keep(reply proto.Message, steps ...string) {
	if reply.ProtoReflect().IsValid() {
		addJSON(c.archive, asJSON(reply), steps...)
	}
}

// collect goes from what says most to what says least. It fails only if the node says nothing at all.
func (c *collector) collect(ctx context.Context, maxTopics int) error {
	fmt.Fprintln(c.t.notes, "Collecting the cluster's status and settings.")
	status := obtain(ctx, c, "the status", client.Status, &adminpb.StatusRequest{})
	self := obtain(ctx, c, "the caller's identity", client.WhoAmI, &adminpb.WhoAmIRequest{})
	if status == nil && self == nil {
		return errors.New(c.archive.Gaps()[0].Why)
	}
	c.keep(self, "caller.json")
	nodes := []int32{self.GetNode()}
	if status != nil {
		c.keep(status, "status.json")
		c.archive.Add([]byte(harmless(renderStatus(status))+"\n"), "status.txt")
		nodes = nil
		for _, n := range status.Nodes {
			nodes = append(nodes, n.Id)
		}
	}
	c.keep(obtain(ctx, c, "the settings", client.ListSettings, &adminpb.SettingsRequest{}), "settings.json")
	c.keep(obtain(ctx, c, "the traffic", client.GetTraffic, &adminpb.TrafficRequest{}), "traffic.json")
	collectEach(ctx, c, "node", nodes, c.collectNode)

	topics := c.collectNamespaces(ctx, self.GetNamespace())
	for _, coordinator := range []string{raftmeta.GroupShardsTopic, raftmeta.TransactionShardsTopic} {
		c.collectCoordinator(ctx, coordinator)
	}
	troubledFirst(topics, status)
	if len(topics) > maxTopics {
		c.archive.Lacks("the details of "+counted(int32(len(topics)-maxTopics), "topic"), errors.New("they are only listed: raise --max-topics"))
		topics = topics[:maxTopics]
	}
	collectEach(ctx, c, "topic", topics, c.collectTopic)
	return nil
}

// collectEach shows progress, and notes as one gap all that there was no time for.
func collectEach[T any](ctx context.Context, c *collector, noun string, items []T, collect func(context.Context, T)) {
	if len(items) == 0 {
		return
	}
	all := counted(int32(len(items)), noun)
	fmt.Fprintf(c.t.notes, "Collecting %s.\n", all)
	var calls errgroup.Group
	calls.SetLimit(bundleCalls)
	var done atomic.Int32
	shown := time.Now()
	for i, item := range items {
		if ctx.Err() != nil {
			c.archive.Lacks(fmt.Sprintf("%d of %s", len(items)-i, all), context.Cause(ctx))
			break
		}
		calls.Go(func() error {
			collect(ctx, item)
			done.Add(1)
			return nil
		})
		if time.Since(shown) >= bundleProgressGap {
			fmt.Fprintf(c.t.notes, "Collected %d of %s.\n", done.Load(), all)
			shown = time.Now()
		}
	}
	_ = calls.Wait() // Failures are gaps.
}

func (c *collector) collectNode(ctx context.Context, id int32) {
	node := number(id)
	files := obtain(ctx, c, "the files of node "+node, client.Diagnose, &adminpb.DiagnoseRequest{Node: id}).GetFiles()
	c.keep(obtain(ctx, c, "the settings of node "+node, client.ListSettings, &adminpb.SettingsRequest{Node: &id}), "nodes", node, "settings.json")
	for _, name := range slices.Sorted(maps.Keys(files)) {
		c.archive.Add(files[name], "nodes", node, name)
	}
}

// topicPlace names a topic.
type topicPlace struct{ namespace, name string }

// collectNamespaces returns the topics in them. A caller who may not list namespaces still has its own.
func (c *collector) collectNamespaces(ctx context.Context, own string) []topicPlace {
	c.keep(obtain(ctx, c, "the tenants", client.ListTenants, &adminpb.ListTenantsRequest{}), "tenants.json")
	list := obtain(ctx, c, "the namespaces", client.ListNamespaces, &adminpb.ListNamespacesRequest{})
	c.keep(list, "namespaces.json")
	namespaces := list.GetNamespaces()
	if list == nil {
		namespaces = []*adminpb.Namespace{{Name: own}}
	}
	var mu sync.Mutex
	found := map[string][]topicPlace{}
	collectEach(ctx, c, "namespace", namespaces, func(ctx context.Context, n *adminpb.Namespace) {
		topics := c.collectNamespace(ctx, n.Name)
		mu.Lock()
		defer mu.Unlock()
		found[n.Name] = topics
	})
	var topics []topicPlace
	for _, n := range namespaces {
		topics = append(topics, found[n.Name]...)
	}
	return topics
}

func (c *collector) collectNamespace(ctx context.Context, namespace string) (topics []topicPlace) {
	var all *adminpb.TopicList
	for request := (&adminpb.ListTopicsRequest{Namespace: namespace}); ; {
		page := obtain(ctx, c, "the list of topics in "+namespace, client.ListTopics, request)
		if page == nil {
			break
		}
		all = &adminpb.TopicList{Topics: append(all.GetTopics(), page.Topics...), Total: page.Total, Next: page.Next}
		if page.Next <= request.After {
			break
		}
		request.After = page.Next
	}
	c.keep(all, "namespaces", namespace, "topics.json")
	subscriptions := obtain(ctx, c, "the subscriptions in "+namespace, client.ListSubscriptions, &adminpb.ListSubscriptionsRequest{Namespace: namespace})
	c.keep(subscriptions, "namespaces", namespace, "subscriptions.json")
	for _, topic := range all.GetTopics() {
		if topic.SharedFrom == "" {
			topics = append(topics, topicPlace{namespace, topic.Name})
		}
	}
	return topics
}

func troubledFirst(topics []topicPlace, status *adminpb.StatusResponse) {
	rank := map[topicPlace]int{}
	for i, problems := range []*adminpb.Problems{status.GetUnderReplicated(), status.GetOffline()} {
		for _, p := range problems.GetList() {
			rank[topicPlace{p.Namespace, p.Topic}] = i + 1
		}
	}
	slices.SortStableFunc(topics, func(a, b topicPlace) int { return rank[b] - rank[a] })
}

// bundledTopic is the file of a topic or a coordinator. What could not be had is left out.
type bundledTopic struct {
	Topic     *messageJSON[*adminpb.Topic]   `json:"topic,omitempty"`
	Ledgers   *bundle.Ledgers                `json:"ledgers,omitempty"`
	Unhealthy []messageJSON[*adminpb.Ledger] `json:"unhealthy_ledgers,omitempty"`
}

func (c *collector) collectTopic(ctx context.Context, at topicPlace) {
	what := "topic " + at.namespace + "/" + at.name
	file := c.summarizeLedgers(ctx, what, &adminpb.ListLedgersRequest{Namespace: at.namespace, Topic: at.name})
	if topic := obtain(ctx, c, what, client.DescribeTopic, &adminpb.TopicName{Namespace: at.namespace, Topic: at.name}); topic != nil {
		for _, setting := range topic.Settings {
			setting.Help = "" // It is the same for every topic.
		}
		file.Topic = new(asJSON(topic))
	}
	if file.Topic != nil || file.Ledgers != nil {
		addJSON(c.archive, file, "namespaces", at.namespace, "topics", at.name+".json")
	}
}

func (c *collector) collectCoordinator(ctx context.Context, name string) {
	if file := c.summarizeLedgers(ctx, "the "+name+" coordinator", &adminpb.ListLedgersRequest{Topic: name, Coordinator: true}); file.Ledgers != nil {
		addJSON(c.archive, file, "coordinators", name+".json")
	}
}

func (c *collector) summarizeLedgers(ctx context.Context, of string, request *adminpb.ListLedgersRequest) (file bundledTopic) {
	summary := bundle.NewLedgers()
	for {
		page, err := callWithin(ctx, c.flags, client.ListLedgers, request)
		if err != nil {
			// A coordinator has no shards until it is first used.
			if !request.Coordinator || connect.CodeOf(err) != connect.CodeNotFound {
				c.archive.Lacks("the ledgers of "+of, err)
			}
			return file
		}
		summary.Add(page.Chains)
		if page.GetNextPartition() <= request.FirstPartition {
			break
		}
		request.FirstPartition = page.GetNextPartition()
	}
	for _, l := range summary.Unhealthy {
		file.Unhealthy = append(file.Unhealthy, asJSON(l))
	}
	file.Ledgers = summary
	return file
}
