package stored_test

import (
	"bytes"
	"crypto/x509/pkix"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/internal/metapb"
)

// writeOperations adds a bookie and loses it, with the only copy of some records and one of three of others.
func (s *site) writeOperations() {
	id := s.Cluster.Nodes + 1
	extra := s.newWriter(id)
	extra.AddArgs("--roles", "bookie")
	extra.Restart()
	client := s.client(root)
	defer client.Close()
	s.send(root, adminAPI+"CreateTopic", `{"topic": "lost", "partitions": 16, "replicas": 1}`)
	var single []*partitionLog
	for i := range int32(16) {
		single = append(single, &partitionLog{As: root, Topic: "lost", Partition: i})
		s.produce(client, single[i], keyed("only", "copy"))
	}
	repaired := s.createTopic(root, "repaired", 4, `"quire.ensemble.size": "4"`)
	replaced := s.createTopic(root, "replaced", 8, "")
	for _, l := range slices.Concat(repaired, replaced) {
		s.produce(client, l, keyed("before", "the loss"))
	}
	extra.Kill()
	// A writer takes a spare only once it has asked whether Raft answers, so not at its first failed add.
	for round := 0; !s.hasSecondFragment("replaced"); round++ {
		if round == 10 {
			s.t.Fatal("no writer has replaced the lost bookie: run this again")
		}
		for _, l := range replaced {
			s.produce(client, l, keyed("after", "the loss"))
		}
	}
	for _, l := range repaired {
		s.produce(client, l, keyed("after", "the loss"))
	}
	harness.Eventually(s.t, "the loss to be noticed", func() bool {
		_, status := s.call(root, adminAPI+"Status", []byte("{}"))
		return bytes.Contains(status, []byte(`"down"`))
	})
	s.send(root, adminAPI+"AlterTopic", `{"topic": "repaired", "unset": ["quire.ensemble.size"]}`)
	s.verb("partition", "recover-all", "--accept-loss", "--yes")
	s.verb("node", "decommission", fmt.Sprint(id))
	s.remove(nodeDir(id))

	// The test gets one partition of each fate. What is lost is what the cluster no longer serves.
	fates := map[int]*partitionLog{}
	for _, l := range single {
		l.Start = s.offset(l, earliest)
		if served, _ := s.read(l, uncommitted); len(served) == 0 {
			l.Records = nil
		}
		fates[len(l.Records)] = l
	}
	if len(fates) != 2 {
		s.t.Fatal("the lost bookie had none of the single copies, or all: run this again")
	}
	s.Logs = append(s.Logs, fates[0], fates[1])

	s.send(root, adminAPI+"MovePartition", `{"partition": {"topic": "replaced"}, "to": %d, "pin": true}`, s.topic(root, "replaced").Partitions[0].Leader%3+1)
	s.do(root, &kmsg.AlterPartitionAssignmentsRequest{TimeoutMillis: 20_000, AllowReplicationFactorChange: true, Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{
		{Topic: "replaced", Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Partition: 1, Replicas: []int32{3, 1, 2}}}},
	}})
}

func (s *site) hasSecondFragment(topic string) bool {
	_, ledgers := s.call(root, adminAPI+"ListLedgers", fmt.Appendf(nil, `{"topic": %q}`, topic))
	return bytes.Contains(ledgers, []byte(`"firstEntry"`)) // That of a first fragment is 0, and left out.
}

// callOffCompaction has a draft dropped. At this rate the draft takes seconds to fill.
func (s *site) callOffCompaction() {
	const rate = "log.cleaner.io.max.bytes.per.second"
	drafts := func() (count int) {
		for _, node := range s.nodes {
			count += strings.Count(node.Stdout(), "draft created")
		}
		return count
	}
	l, long := s.createTopic(root, "spared", 1, "")[0], strings.Repeat("x", 1500)
	s.produceTogether(l, kgo.NoCompression(), keyed("same", long), keyed("same", long))
	s.send(root, adminAPI+"ChangeSettings", `{"set": {%q: "1000"}}`, rate)
	s.send(root, adminAPI+"SetLogLevel", `{"level": "debug"}`)
	before := drafts()
	s.send(root, adminAPI+"AlterTopic", `{"topic": "spared", "set": {"cleanup.policy": "compact", "max.compaction.lag.ms": "1"}}`)
	harness.Eventually(s.t, "a draft", func() bool { return drafts() > before })
	s.send(root, adminAPI+"AlterTopic", `{"topic": "spared", "unset": ["cleanup.policy", "max.compaction.lag.ms"]}`)
	s.send(root, adminAPI+"SetLogLevel", `{"level": "info"}`)
	s.send(root, adminAPI+"ChangeSettings", `{"unset": [%q]}`, rate)
}

// provokeSnapshot makes the 8,192 commands after which each node takes one.
func (s *site) provokeSnapshot() {
	const groups, rounds = 256, 32
	for round := range rounds {
		req := &kmsg.IncrementalAlterConfigsRequest{Version: 1}
		for i := range groups {
			change := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: "share.auto.offset.reset", Value: new("earliest")}
			if round%2 == 1 {
				change.Op = kmsg.IncrementalAlterConfigOpDelete
			}
			req.Resources = append(req.Resources, kmsg.IncrementalAlterConfigsRequestResource{
				ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: fmt.Sprint(i), Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{change},
			})
		}
		s.do(root, req)
	}
	harness.EventuallyWithin(s.t, harness.ProgramPatience, "each node to take a snapshot", func() bool {
		taken, err := filepath.Glob(s.path("*", "raft", "snapshots", "*[0-9]", "meta.json"))
		return err == nil && len(taken) == len(s.nodes)
	})
}

// restoreOwnReplica begins a generation, whose first snapshot has all that was written so far.
func (s *site) restoreOwnReplica() {
	s.stop()
	replica := filepath.Join(s.t.TempDir(), "raft")
	must(s.t, os.Rename(s.path(nodeDir(1), "raft"), replica))
	s.restore(replica)
	s.start()
	for _, l := range s.Logs {
		s.offset(l, latest) // Leftovers are kept while a ledger's end is unknown.
	}
	s.verb("metadata", "discard-leftovers", "--yes")
}

// notInWholeLog are the commands that need a restore, which the lone node has, or a second level.
var notInWholeLog = []string{"discard_leftovers", "finalize_upgrade"}

// noteCommands reads the log of a node that has stopped. A whole one must have every kind.
func (s *site) noteCommands() {
	const frameBytes = 5
	copied := filepath.Join(s.t.TempDir(), "raft")
	must(s.t, os.CopyFS(copied, os.DirFS(s.path(nodeDir(1), "raft"))))
	log, err := raftboltdb.NewBoltStore(filepath.Join(copied, "raft.db"))
	must(s.t, err)
	defer log.Close()
	first, firstErr := log.FirstIndex()
	last, lastErr := log.LastIndex()
	must(s.t, firstErr, lastErr)
	kinds, oneof := map[string]bool{}, new(metapb.Command).ProtoReflect().Descriptor().Oneofs().ByName("kind")
	for index := first; index <= last; index++ {
		var entry raft.Log
		var command metapb.Command
		if must(s.t, log.GetLog(index, &entry)); entry.Type == raft.LogCommand {
			must(s.t, proto.Unmarshal(entry.Data[frameBytes:], &command))
			kinds[string(command.ProtoReflect().WhichOneof(oneof).Name())] = true
		}
	}
	s.Cluster.Commands, s.Cluster.WholeLog = slices.Sorted(maps.Keys(kinds)), first == 1
	for i := range oneof.Fields().Len() {
		if kind := string(oneof.Fields().Get(i).Name()); s.Cluster.WholeLog && !kinds[kind] && !slices.Contains(notInWholeLog, kind) {
			s.t.Errorf("Raft's log has no %s: have the writers bring it about", kind)
		}
	}
}

func configsRequest(kind kmsg.ConfigResourceType, name string, settings ...string) *kmsg.DescribeConfigsRequest {
	return &kmsg.DescribeConfigsRequest{Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name, ConfigNames: settings}}}
}

// aboutSettings are the fields of DescribeConfigs that come from the binary.
var aboutSettings = []string{"ReadOnly", "IsDefault", "IsSensitive", "ConfigSynonyms", "ConfigType", "Documentation"}

// placement are the fields of Metadata that say where things run now.
var placement = []string{"Brokers", "ControllerID", "Leader", "LeaderEpoch", "Replicas", "ISR", "OfflineReplicas"}

// noteCluster notes what both eras have added to.
func (s *site) noteCluster() {
	s.noteHTTP(root, adminAPI+"ListTenants", "{}", `"name":"early"`)
	s.noteHTTP(root, adminAPI+"ListNamespaces", "{}", `"early/guest"`, "storedBytes", "storedBytesIncomplete")
	s.noteHTTP(root, adminAPI+"ListIdentityRules", "{}", `"early/prod"`)
	s.noteHTTP(root, adminAPI+"ListUsers", "{}", "SUPERUSER")
	s.noteKafka(root, &kmsg.MetadataRequest{Version: 12}, "plain-early", placement...)
	s.noteKafka(root, configsRequest(kmsg.ConfigResourceTypeBroker, "", clusterSettings["early"], clusterSettings["late"]), clusterSettings["early"], aboutSettings...)
	s.noteKafka(root, configsRequest(kmsg.ConfigResourceTypeBroker, "1", nodeSettings["early"], nodeSettings["late"]), `"Value":"7654321"`, aboutSettings...)
	// The owner before the restart wrote all of this log but its last record.
	l := s.log("early/prod/ops", "codecs")
	epoch := s.do(l.As, offsetRequest(l, firstTime.UnixMilli())).(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0].LeaderEpoch
	s.noteKafka(l.As, &kmsg.OffsetForLeaderEpochRequest{Version: 4, ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
		Topic: l.Topic, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: -1, LeaderEpoch: epoch}},
	}}}, `"ErrorCode":0`)
}

// writeProfiles names hosts that no verb of the test calls. The verb wants files that exist, so their paths, which
// are this machine's, are replaced afterwards.
func (s *site) writeProfiles() {
	own := harness.NewAuthority(s.t).Issue(pkix.Name{CommonName: "ops"})
	password, token := harness.TempFile(s.t, "a password"), harness.TempFile(s.t, "a.signed.token")
	s.withProfiles("profile", "create", "prod", "--use", "--api", "prod.invalid:8081", "--namespace", "acme/prod", "--timeout", "1m", "--user", "acme/prod/ops",
		"--password-file", password, "--ca-file", own.CertFile, "--cert-file", own.CertFile, "--key-file", own.KeyFile)
	s.withProfiles("profile", "create", "staging", "--api", "https://staging.invalid:8081", "--token-file", token)
	text, err := os.ReadFile(s.path(profilesFile))
	moved := strings.NewReplacer(password, "/etc/quire/ops.password", token, "/etc/quire/staging.jwt", own.CertFile, "/etc/quire/ops.pem", own.KeyFile, "/etc/quire/ops.key")
	must(s.t, err, os.WriteFile(s.path(profilesFile), []byte(moved.Replace(string(text))), 0o600))
	s.note(&answer{Verb: []string{"profile", "list", "--json"}}, "ops.password")
}

func keyed(key, value string) *kgo.Record { return &kgo.Record{Key: []byte(key), Value: []byte(value)} }
