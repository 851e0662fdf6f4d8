package clients

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/compat/internal/target"
)

// shareScene is one scenario's run with one library and type, on a topic of one partition.
type shareScene struct {
	*scene
	client shareLibrary
	kind   subscriptionType
	topic  string
	lock   time.Duration
	idle   []*process
}

func newShareScene(t *testing.T, cluster target.Cluster, l shareLibrary, kind subscriptionType, drivers []*process) *shareScene {
	return &shareScene{scene: newScene(t, cluster, library{}), client: l, kind: kind, topic: cluster.CreateTopic(t, 1), idle: drivers}
}

// openGroup takes the group's settings as NAME=VALUE.
func (s *shareScene) openGroup(settings ...string) {
	s.Helper()
	if !s.cluster.Kafka {
		settings = append(settings, "quire.subscription.type="+string(s.kind))
	}
	s.group = s.cluster.ShareGroup(s, settings...)
}

// lockFor returns the group setting, and notes its value in s.lock.
func (s *shareScene) lockFor(d time.Duration) string {
	if s.lock = d; s.cluster.Kafka {
		s.lock = max(d, 15*time.Second) // Kafka's default group.share.min.record.lock.duration.ms
	}
	return fmt.Sprint("share.record.lock.duration.ms=", s.lock.Milliseconds())
}

// batchWriter lingers, so that writeTogether makes one batch.
func (s *shareScene) batchWriter(options ...kgo.Opt) writer {
	s.Helper()
	return s.writer(s.topic, append(options, kgo.ProducerLinger(20*time.Millisecond))...)
}

// writeTogether does without ProduceSync, which does not linger.
func (w writer) writeTogether(pairs []pair) []record {
	w.s.Helper()
	records := mapped(pairs, func(p pair) *kgo.Record { return toKgo(w.topic, 0, p) })
	result := kgo.AbortingFirstErrPromise(w.Client)
	for _, r := range records {
		w.Produce(w.s.Context(), r, result.Promise())
	}
	must(w.s, result.Err())
	return mapped(records, fromKgo)
}

// startOffset returns the first offset that the group is not done with.
func (s *shareScene) startOffset() int64 {
	s.Helper()
	return s.cluster.ShareStarts(s, s.group, s.topic)[0]
}

// delivery is a record, and how often it has been handed out.
type delivery struct {
	record
	count int
}

func delivered(count int, records ...record) []delivery {
	return mapped(records, func(r record) delivery { return delivery{r, count} })
}

type verdict string

const (
	accept  verdict = "accept"
	release verdict = "release"
	reject  verdict = "reject"
	renew   verdict = "renew"
)

const explicit = "share.acknowledgement.mode=explicit"

// member is a share consumer.
type member struct {
	s      *shareScene
	driver *process
	left   bool
}

// join takes the consumer's settings as NAME=VALUE.
func (s *shareScene) join(settings ...string) *member {
	s.Helper()
	m := &member{s: s, driver: s.idle[0]}
	s.idle, m.driver.t = s.idle[1:], s.T
	must(s, m.driver.do(slices.Concat([]string{"subscribe", s.group, s.topic}, settings)...))
	s.Cleanup(m.leave)
	return m
}

func (m *member) leave() {
	m.s.Helper()
	if !m.left {
		m.left = true
		must(m.s, m.driver.leave())
	}
}

func (m *member) poll() []delivery {
	m.s.Helper()
	lines, err := m.driver.ask("poll")
	must(m.s, err)
	return mapped(lines, func(line string) (d delivery) {
		if _, err := fmt.Sscan(line, &d.partition, &d.offset, &d.timestamp, &d.key, &d.value, &d.echo, &d.count); err != nil {
			m.s.Fatalf("reading the delivery %q: %v", line, err)
		}
		return d
	})
}

// take returns the next poll that is not empty.
func (m *member) take() (got []delivery) {
	m.s.Helper()
	m.s.eventually("records", func() bool {
		got = m.poll()
		return len(got) > 0
	})
	return got
}

// commit returns the error code of the partition.
func (m *member) commit() int16 {
	m.s.Helper()
	codes, err := m.driver.askNumbers("commit")
	must(m.s, err)
	want(m.s, "partitions in a commit's result", len(codes), 1)
	return int16(codes[0])
}

// judge gives each record its verdict, and commits.
func (m *member) judge(verdicts map[int64]verdict) int16 {
	m.s.Helper()
	command := []string{"acknowledge"}
	for offset, v := range verdicts {
		command = append(command, fmt.Sprint(offset, "=", v))
	}
	must(m.s, m.driver.do(command...))
	return m.commit()
}

// settle is judge for verdicts that must be confirmed.
func (m *member) settle(verdicts map[int64]verdict) {
	m.s.Helper()
	want(m.s, fmt.Sprint("the error code for ", verdicts), m.judge(verdicts), 0)
}
