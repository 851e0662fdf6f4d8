package stored_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/internal/admin/adminpb"
)

var newSet = flag.String("write", "", "the name of a new set to write into testdata")

const root = harness.Superuser

// whileWriting makes the nodes quick to do what a set has to show.
var whileWriting = []string{
	"offsets.topic.num.partitions=2", "transaction.state.log.num.partitions=2", "log.cleaner.backoff.ms=50",
	"offsets.retention.check.interval.ms=100", "transaction.remove.expired.transaction.cleanup.interval.ms=100",
	"group.consumer.assignment.interval.ms=0", "group.share.assignment.interval.ms=0", "quire.node.timeout.ms=5000",
	"group.share.max.record.lock.duration.ms=3600000", "group.share.record.lock.duration.ms=3600000",
}

// TestWriteSet is "make stored-set". It adds a set only if that passes all the checks.
func TestWriteSet(t *testing.T) {
	if *newSet == "" {
		t.Skip("make stored-set runs this")
	}
	target, draft := filepath.Join("testdata", *newSet), t.TempDir()
	if filepath.Base(target) != *newSet {
		t.Fatalf("%q is no name for a directory: give the release's, such as v1.2.0", *newSet)
	}
	if _, err := os.Lstat(target); err == nil {
		t.Fatalf("%s exists, and a set is never written again: choose another name", target)
	}
	t.Run("clusters", func(t *testing.T) {
		for name, shape := range map[string]cluster{"one-node": {Nodes: 1}, "three-nodes": {Nodes: 3, Killed: true}} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				dir := filepath.Join(draft, name)
				must(t, os.Mkdir(dir, 0o750))
				if t.Run("write", func(t *testing.T) { writeCluster(t, dir, shape) }) {
					checkCluster(t, dir)
				}
			})
		}
	})
	if !t.Failed() {
		must(t, os.CopyFS(target, os.DirFS(draft)))
	}
}

// writeCluster does everything twice, with a restart in between. So what is early is stored in Raft's snapshot and
// in checkpoints, and what is late in the commands and records that follow those.
func writeCluster(t *testing.T, dir string, shape cluster) {
	s := &site{t: t, root: t.TempDir(), facts: &facts{Cluster: &shape, Users: []*user{{root, harness.SuperuserPassword}}}}
	s.found()
	dense, early := s.writeDenseFiles()
	s.writeEra("early")
	s.writeBulk()
	if shape.Nodes > 1 {
		s.writeOperations()
		s.callOffCompaction()
		s.provokeSnapshot()
		s.stop()
		s.start()
	} else {
		s.restoreOwnReplica()
	}
	s.appendToAll()
	s.awaitCleaner(early)
	s.writeEra("late")
	s.noteCluster()
	s.writeProfiles()
	for _, l := range s.Logs {
		l.End = s.offset(l, latest)
	}
	if shape.Nodes == 1 {
		s.verb("metadata", "backup", s.path(backupFile))
	}
	s.stop()
	s.noteCommands()
	if slices.ContainsFunc(dense, isGone) {
		t.Errorf("the cleaner has taken one of %q, which are there to give each bookie several files", dense)
	}

	local := []string{s.root, os.TempDir() + "/", harness.Root(t)}
	if host, _ := os.Hostname(); len(host) > 5 { // A shorter one turns up by chance.
		local = append(local, host)
	}
	pack(t, s.root, dir, local...)
	s.write(t, dir)
	text, err := os.ReadFile(filepath.Join(dir, factsFile))
	must(t, err)
	refuseLocal(t, factsFile, text, local)
}

// found gives the nodes a loopback address that is the set's own, so that the test can occupy their ports for good.
// It takes Linux. The ports are below those of outgoing connections, and above the harness's.
func (s *site) found() {
	host, port := fmt.Sprintf("127.%d.%d.%d", 1+rand.IntN(250), rand.IntN(250), 1+rand.IntN(250)), 29100+rand.IntN(3000)
	for i := range s.Cluster.Nodes + 1 {
		s.Cluster.Addresses = append(s.Cluster.Addresses, net.JoinHostPort(host, fmt.Sprint(port+i)))
	}
	must(s.t, os.Mkdir(s.path(objectsDir), 0o700))
	for i := range s.Cluster.Nodes {
		node := s.newWriter(i + 1)
		if s.nodes = append(s.nodes, node); s.Cluster.Nodes > 1 {
			node.AddArgs("--bootstrap-expect", fmt.Sprint(s.Cluster.Nodes))
		}
	}
	s.start()
}

func (s *site) newWriter(id int) *harness.Process {
	node := s.newNode(id, whileWriting...)
	node.AddArgs("--cluster-listen", s.Cluster.Addresses[id-1], "--superuser", root, "--superuser-password-file", harness.TempFile(s.t, s.password(root)))
	if s.Cluster.Nodes > 1 {
		node.AddArgs("--join", strings.Join(s.Cluster.Addresses[:s.Cluster.Nodes], ","))
	}
	return node
}

func (s *site) verb(args ...string) {
	s.t.Helper()
	s.output(harness.Launch(s.t, nil, append(args, "--api", s.nodes[0].HTTPAddr(), "--user", root, "--password-file", harness.TempFile(s.t, s.password(root)))...))
}

// era is a tenant that has one of everything. Its admin is the user as.
type era struct {
	*site
	name, namespace, as string
}

func (s *site) writeEra(name string) {
	e := &era{site: s, name: name, namespace: name + "/prod", as: name + "/prod/ops"}
	e.writeTenant()
	e.writeSchemas()
	e.writeRecords()
	e.writeRetries()
	e.writeTransactions()
	e.writeCompacted()
	e.writeTiered()
	e.writeShares()
	e.writeGroups()
	e.writeAccess()
	e.writeDeletedNamespace()
	e.noteTopics()
}

// unstored are the fields of replies that say nothing of what is stored.
var unstored = []string{"UnknownTags", "ThrottleMillis", "Version", "ErrorMessage", "AuthorizedOperations", "message"}

// note keeps what a question is told now as its answer, less the fields named. It fails unless the reply has the text
// that shows it to be about what was written.
func (s *site) note(a *answer, mentions string, without ...string) *answer {
	s.t.Helper()
	s.await(fmt.Sprint("an answer to ", a.Kafka, a.HTTP, a.Verb), func() error {
		reply := s.reply(a)
		if method, ok := strings.CutPrefix(a.HTTP, adminAPI); ok {
			markUnset(reply.(map[string]any)["body"], adminMethods.ByName(protoreflect.Name(method)).Output())
		}
		if a.Reply = asJSON(s.t, pruned(reply, slices.Concat(without, unstored))); !strings.Contains(string(a.Reply), mentions) {
			s.tryNextNode()
			return fmt.Errorf("%s lacks %s", a.Reply, mentions)
		}
		return nil
	})
	s.Answers = append(s.Answers, a)
	return a
}

func (s *site) noteKafka(login string, req kmsg.Request, mentions string, without ...string) *answer {
	s.t.Helper()
	request := asJSON(s.t, pruned(s.decode(asJSON(s.t, req)), []string{"UnknownTags"}))
	return s.note(&answer{As: login, Kafka: kmsg.NameForKey(req.Key()), Request: request}, mentions, without...)
}

func (s *site) noteHTTP(login, route, body, mentions string, without ...string) *answer {
	s.t.Helper()
	return s.note(&answer{As: login, HTTP: route, Request: []byte(body)}, mentions, without...)
}

var adminMethods = adminpb.File_internal_admin_adminpb_admin_proto.Services().ByName("AdminService").Methods()

// markUnset gives null to the scalars that the admin API leaves out as zero. Otherwise a member that
// came back as a superuser would pass for a reply with a new field.
func markUnset(value any, message protoreflect.MessageDescriptor) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			markUnset(item, message)
		}
	case map[string]any:
		for i := range message.Fields().Len() {
			field := message.Fields().Get(i)
			switch inner, isSet := value[field.JSONName()]; {
			case field.IsMap():
			case field.Message() != nil:
				markUnset(inner, field.Message())
			case !isSet && !field.IsList():
				value[field.JSONName()] = nil
			}
		}
	}
}

func pruned(value any, without []string) any {
	switch value := value.(type) {
	case map[string]any:
		for name, field := range value {
			if value[name] = pruned(field, without); slices.Contains(without, name) {
				delete(value, name)
			}
		}
	case []any:
		for i, item := range value {
			value[i] = pruned(item, without)
		}
	case string:
		return *shown([]byte(value))
	}
	return value
}

func TestAReplyMayGainFieldsButNotValues(t *testing.T) {
	s := &site{t: t}
	want := s.decode([]byte(`{"users": [{"name": "reader"}]}`))
	markUnset(want, adminMethods.ByName("ListUsers").Output())
	for reply, kept := range map[string]bool{
		`{"users": [{"name": "reader", "addedLater": 1}], "alsoNew": true}`: true,
		`{"users": [{"name": "reader", "role": "SUPERUSER"}]}`:              false,
		`{"users": [{"name": "reader"}, {"name": "deleted"}]}`:              false,
		`{"users": [{}]}`: false,
	} {
		if err := contains(s.decode([]byte(reply)), want, true); (err == nil) != kept {
			t.Errorf("%s: got %v", reply, err)
		}
	}
}
