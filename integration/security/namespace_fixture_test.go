package security_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/admin/adminpb/adminpbconnect"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/protocol/batch"
)

const spacePassword = "a password"

func spaceArgs(t *testing.T) []string {
	args := harness.AuthArgs(t)
	for _, setting := range []string{
		"offsets.topic.num.partitions=3", "transaction.state.log.num.partitions=3", "log.retention.check.interval.ms=50",
		"transaction.abort.timed.out.transaction.cleanup.interval.ms=50", "errors.deadletterqueue.auto.create.topics.enable=true",
		"group.share.assignment.interval.ms=0", "group.share.min.heartbeat.interval.ms=100", "group.share.heartbeat.interval.ms=100",
		"group.consumer.assignment.interval.ms=0", "group.consumer.min.heartbeat.interval.ms=100", "group.consumer.heartbeat.interval.ms=100",
	} {
		args = append(args, "--set", setting)
	}
	return args
}

// spaceSite is the nodes that a test makes namespaces on.
type spaceSite struct {
	*testing.T
	nodes []*harness.Process
}

// Do makes the admin API's calls the superuser's.
func (spaceSite) Do(r *http.Request) (*http.Response, error) {
	r.SetBasicAuth(harness.Superuser, harness.SuperuserPassword)
	return http.DefaultClient.Do(r)
}

type spaceAPI = adminpbconnect.AdminServiceClient

// spaceCall calls the first node that is running.
func spaceCall[Req, Resp any](s spaceSite, method func(spaceAPI, context.Context, *connect.Request[Req]) (*connect.Response[Resp], error), req *Req) *Resp {
	s.Helper()
	node := s.nodes[slices.IndexFunc(s.nodes, func(p *harness.Process) bool { return !p.Exited() })]
	resp, err := method(adminpbconnect.NewAdminServiceClient(s, "http://"+node.HTTPAddr()+"/api"), s.Context(), connect.NewRequest(req))
	must(s, err)
	return resp.Msg
}

// space is a namespace, and the clients of one of its users.
type space struct {
	spaceSite
	ctx        context.Context
	name, user string
	client     *kgo.Client
	admin      *kadm.Client
}

var spaceCount atomic.Int32

// newSpace makes a tenant with one namespace, and acts as its admin.
func (s spaceSite) newSpace() *space {
	s.Helper()
	tenant := fmt.Sprint("tenant", spaceCount.Add(1))
	spaceCall(s, spaceAPI.CreateTenant, &adminpb.TenantRequest{Name: tenant})
	return s.spaceNamed(tenant + "/prod")
}

func (s spaceSite) spaceNamed(name string) *space {
	s.Helper()
	spaceCall(s, spaceAPI.CreateNamespace, &adminpb.CreateNamespaceRequest{Name: name})
	return (&space{spaceSite: s, name: name}).newUser("boss", metapb.User_TENANT_ADMIN)
}

func (s *space) newUser(user string, role metapb.User_Role) *space {
	s.Helper()
	spaceCall(s.spaceSite, spaceAPI.CreateUser, &adminpb.UserRequest{Namespace: s.name, Name: user, Role: &role, Password: new(spacePassword)})
	ctx, cancel := context.WithTimeout(s.Context(), 4*harness.Patience)
	s.Cleanup(cancel)
	as := &space{spaceSite: s.spaceSite, ctx: ctx, name: s.name, user: user}
	as.reconnect()
	return as
}

// reconnect forgets which brokers and topics there were.
func (s *space) reconnect() {
	s.client = s.connect()
	s.admin = kadm.NewClient(s.client)
}

func (s *space) connect(opts ...kgo.Opt) *kgo.Client {
	var seeds []string
	for _, node := range s.nodes {
		if !node.Exited() {
			seeds = append(seeds, node.Addr())
		}
	}
	return harness.ClientAs(s, seeds[0], s.name+"/"+s.user, spacePassword, append([]kgo.Opt{
		kgo.SeedBrokers(seeds...), kgo.MetadataMinAge(20 * time.Millisecond), kgo.AlwaysRetryEOF(), kgo.RequestRetries(1000),
		kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }), kgo.FetchMaxWait(100 * time.Millisecond),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0),
	}, opts...)...)
}

// quire runs a verb as the user, and returns its output with single spaces.
func (s *space) quire(args ...string) string {
	s.Helper()
	command := harness.Launch(s, nil, append(args, "--api", s.nodes[0].HTTPAddr(), "--user", s.name+"/"+s.user, "--password-file", harness.TempFile(s, spacePassword))...)
	if exit := command.Wait(); exit != 0 {
		s.Fatalf("quire %v exited with %d: %s", args, exit, command.Stderr())
	}
	return strings.Join(strings.Fields(command.Stdout()), " ")
}

func (s *space) update(change *adminpb.PolicyChange) {
	s.Helper()
	spaceCall(s.spaceSite, spaceAPI.UpdateNamespace, &adminpb.UpdateNamespaceRequest{Namespace: s.name, Policy: change})
}

func spaceSettings(pairs []string) map[string]string {
	settings := map[string]string{}
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		settings[key] = value
	}
	return settings
}

// setDefaults, like the other methods, takes settings as NAME=VALUE.
func (s *space) setDefaults(settings ...string) {
	s.Helper()
	s.update(&adminpb.PolicyChange{SetTopicDefaults: spaceSettings(settings)})
}

func (s *space) share(topic string, with *space, alias string, writable bool) {
	s.Helper()
	spaceCall(s.spaceSite, spaceAPI.ShareTopic, &adminpb.Share{Namespace: s.name, Topic: topic, With: with.name, Alias: alias, Writable: writable})
}

func (s *space) unshare(topic string, from *space) {
	s.Helper()
	spaceCall(s.spaceSite, spaceAPI.UnshareTopic, &adminpb.UnshareTopicRequest{Namespace: s.name, Topic: topic, From: from.name})
}

func (s *space) acl(op metapb.Acl_Operation, kind metapb.Acl_ResourceType, name string) *adminpb.AclList {
	return &adminpb.AclList{Namespace: s.name, Acls: []*metapb.Acl{{Principal: "User:" + s.user, Host: "*", Operation: op, ResourceType: kind, Resource: name}}}
}

func (s *space) allow(op metapb.Acl_Operation, kind metapb.Acl_ResourceType, name string) {
	s.Helper()
	spaceCall(s.spaceSite, spaceAPI.AddAcls, s.acl(op, kind, name))
}

func (s *space) create(topic string, partitions int32, settings ...string) kadm.CreateTopicResponse {
	s.Helper()
	configs := map[string]*string{}
	for key, value := range spaceSettings(settings) {
		configs[key] = &value
	}
	created, err := s.admin.CreateTopic(s.ctx, partitions, -1, configs, topic)
	must(s, err)
	return created
}

func (s *space) alter(kind kmsg.ConfigResourceType, name string, settings ...string) error {
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kind, ResourceName: name}
	for key, value := range spaceSettings(settings) {
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: key, Value: &value})
	}
	resp, err := (&kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}}).RequestWith(s.ctx, s.client)
	must(s, err)
	return kerr.ErrorForCode(resp.Resources[0].ErrorCode)
}

// write sends each value to partition 0 in a batch of its own.
func (s *space) write(client *kgo.Client, topic string, values ...string) {
	s.Helper()
	for _, value := range values {
		must(s, client.ProduceSync(s.ctx, &kgo.Record{Topic: topic, Value: []byte(value)}).FirstErr())
	}
}

// tryWrite sends a batch of about 1 KiB.
func (s *space) tryWrite(topic string, partition int32) error {
	return s.client.ProduceSync(s.ctx, &kgo.Record{Topic: topic, Partition: partition, Value: make([]byte, 1024)}).FirstErr()
}

// refusal sends partition 0 a batch by hand, as the client drops the message of a refusal.
func (s *space) refusal(topic string) error {
	s.Helper()
	topics, err := s.admin.ListTopics(s.ctx, topic)
	must(s, err, topics.Error())
	var records batch.Builder
	records.Add(nil, nil, nil, 1024)
	resp, err := (&kmsg.ProduceRequest{Topics: []kmsg.ProduceRequestTopic{{
		Topic: topic, TopicID: topics[topic].ID, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records.Bytes(time.Now().UnixMilli())}},
	}}}).RequestWith(s.ctx, s.client.Broker(int(topics[topic].Partitions[0].Leader)))
	must(s, err)
	p := resp.Topics[0].Partitions[0]
	return errors.Join(kerr.ErrorForCode(p.ErrorCode), errors.New(*cmp.Or(p.ErrorMessage, new("no message"))))
}

// read wants just these as a client's next records, each as "TOPIC VALUE".
func (s *space) read(client *kgo.Client, want ...string) (records []*kgo.Record) {
	s.Helper()
	var got []string
	for len(got) < len(want) {
		fetches := client.PollRecords(s.ctx, len(want)-len(got))
		must(s, s.ctx.Err())
		for _, r := range fetches.Records() {
			records, got = append(records, r), append(got, r.Topic+" "+string(r.Value))
		}
	}
	spaceEqual(s, "the records", got, want)
	return records
}

func (s *space) commit(group, topic string, offset int64) {
	s.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(topic, 0, offset, -1)
	must(s, s.admin.CommitAllOffsets(s.ctx, group, offsets))
}

// committed returns all of a group's offsets, each as "TOPIC OFFSET".
func (s *space) committed(group string) (all []string) {
	s.Helper()
	offsets, err := s.admin.FetchOffsets(s.ctx, group)
	must(s, err, offsets.Error())
	for _, o := range offsets.Sorted() {
		all = append(all, fmt.Sprint(o.Topic, " ", o.At))
	}
	return all
}

// names returns the groups and then the transactional ids.
func (s *space) names() []string {
	s.Helper()
	groups, err := s.admin.ListGroups(s.ctx)
	ids, txnErr := s.admin.ListTransactions(s.ctx, nil, nil)
	must(s, err, txnErr)
	return append(groups.Groups(), ids.TransactionalIDs()...)
}

func (s *space) logStart(topic string) int64 {
	s.Helper()
	starts, err := s.admin.ListStartOffsets(s.ctx, topic)
	must(s, cmp.Or(err, starts.Error()))
	return starts[topic][0].Offset
}

// begin opens a transaction with a record in it.
func (s *space) begin(id, topic, value string) *kgo.Client {
	s.Helper()
	producer := s.connect(kgo.TransactionalID(id), kgo.TransactionTimeout(10*time.Minute))
	must(s, producer.BeginTransaction())
	s.write(producer, topic, value)
	return producer
}

func (s *space) committedReader(topic string) *kgo.Client {
	return s.connect(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
}

// refused wants an error, whose text has the phrases and lacks those that start with "!".
func (s *space) refused(err error, want *kerr.Error, phrases ...string) {
	s.Helper()
	if !errors.Is(err, want) {
		s.Fatalf("got %v, want %v", err, want)
	}
	for _, phrase := range phrases {
		if bare, unwanted := strings.CutPrefix(phrase, "!"); strings.Contains(err.Error(), bare) == unwanted {
			s.Errorf("want %q in: %v", phrase, err)
		}
	}
}

func spaceEqual[T any](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		tb.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
