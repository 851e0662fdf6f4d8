package share

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/pace"
	"github.com/quiremq/quire/internal/partition"
	"github.com/quiremq/quire/internal/protocol/batch"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/settings"
	"github.com/quiremq/quire/internal/share/internal/window"
	"github.com/quiremq/quire/internal/subscription"
)

const (
	// One batch of dead letters is made from up to deadLetterRuns, and has up to deadLetterBytes unless one letter is larger.
	deadLetterRuns  = 512
	deadLetterBytes = 1 << 20
	deadLetterPause = time.Second
)

// errMisconfigured says that no letter can be written until a setting changes.
var errMisconfigured = errors.New("the dead-letter topic cannot be used")

// bury writes one batch of dead letters (KIP-1191), and is done with their records. If that
// fails they hold the cursor back and are tried again, except where Kafka too would give them up.
func (d *dispatcher) bury(letters []window.DeadLetters) {
	source := d.m.cfg.Meta.View().TopicIn(d.key.group.Namespace, d.key.partition.Topic)
	if source == nil { // Nothing more is copied from a topic that is no longer shared.
		d.end(errStale)
		return
	}
	ctx, cancel := context.WithTimeout(d.life, giveUpAfter)
	defer cancel()
	last, err := d.post(ctx, source.Name, letters)
	switch {
	case errors.Is(err, errMisconfigured), errors.Is(err, subscription.ErrUnfit):
		last = letters[len(letters)-1].Last
		d.log.Error("gave up records without dead letters", zap.Int64("from", letters[0].First), zap.Int64("to", last), zap.Error(err))
	case err != nil:
		last = -1
		if pace.Sleep(d.life, deadLetterPause) {
			d.log.Warn("dead letters are put off", zap.Error(err))
		}
	}
	// If the dispatcher has ended, the next finds them.
	_ = d.change(func(w *window.Window) {
		w.Bury(letters, last)
		d.burying = false
		d.wakeLocked()
		pace.Nudge(d.due)
	})
}

// post returns the last offset that it has written a letter for.
func (d *dispatcher) post(ctx context.Context, source string, letters []window.DeadLetters) (last int64, err error) {
	group := d.m.Settings(d.key.group)
	topic, err := d.m.deadLetterTopic(ctx, d.key.group.Namespace, group.DeadLetterTopic)
	if err != nil {
		return 0, err
	}
	w := letterWriter{dispatcher: d, topic: source, maxBytes: d.m.cfg.Settings.Topic(topic).MaxMessageBytes}
	for i := 0; i < len(letters) && !w.full && err == nil; i++ {
		if w.next = letters[i].First; group.CopyDeadLetters {
			err = w.addCopies(ctx, letters[i])
		}
		if err == nil {
			w.addUpTo(letters[i], letters[i].Last+1)
		}
	}
	switch {
	case err != nil:
		return 0, err
	case w.batch.Len() == 0:
		return 0, fmt.Errorf("%w: its max.message.bytes is too small", errMisconfigured)
	}
	to := partition.ID{Topic: topic.ID(), Index: d.key.partition.Index % topic.Partitions}
	return w.next - 1, d.m.cfg.Cluster.Append(ctx, to, w.batch.Bytes(time.Now().UnixMilli()))
}

func (m *Manager) deadLetterTopic(ctx context.Context, namespace, name string) (*metapb.Topic, error) {
	readOnly := func(view *raftmeta.View) bool { return !auth.AliasAllows(view.AliasNamed(namespace, name), auth.Write) }
	usable := func(view *raftmeta.View) *metapb.Topic {
		if topic := view.TopicByName(namespace, name); topic != nil && !readOnly(view) && m.cfg.Settings.Topic(topic).TakesDeadLetters {
			return topic
		}
		return nil
	}
	values := m.cfg.Settings.Values()
	if name == "" || !strings.HasPrefix(name, values.DeadLetterPrefix) {
		return nil, fmt.Errorf("%w: %q does not start with errors.deadletterqueue.topic.name.prefix", errMisconfigured, name)
	}
	if topic := usable(m.cfg.Meta.View()); topic != nil {
		return topic, nil
	}
	// Records are given up only on a committed fact.
	view, err := m.cfg.Meta.Sync(ctx)
	switch {
	case err != nil:
		return nil, err
	case usable(view) != nil:
		return usable(view), nil
	case readOnly(view):
		return nil, fmt.Errorf("%w: %q is shared only for reading", errMisconfigured, name)
	case view.TopicByName(namespace, name) != nil:
		return nil, fmt.Errorf("%w: %q lacks %s=true", errMisconfigured, name, settings.TakesDeadLetters)
	case !values.CreateDeadLetterTopics:
		return nil, fmt.Errorf("%w: %q does not exist, and errors.deadletterqueue.auto.create.topics.enable is false", errMisconfigured, name)
	}
	return m.createDeadLetterTopic(ctx, view, namespace, name)
}

func (m *Manager) createDeadLetterTopic(ctx context.Context, view *raftmeta.View, namespace, name string) (*metapb.Topic, error) {
	if err := m.cfg.CheckTopicName(view, namespace, name); err != nil {
		return nil, fmt.Errorf("%w: %w", errMisconfigured, err)
	}
	spec := raftmeta.TopicSpec{
		Namespace: namespace, Name: name, Partitions: m.cfg.Settings.Values().NumPartitions,
		Settings: map[string]string{settings.TakesDeadLetters: "true", "message.timestamp.type": "CreateTime"},
	}
	// At the namespace's limit the letters wait for room, and are not given up.
	if err := view.CheckRoom(namespace, int(spec.Partitions)); err != nil {
		return nil, fmt.Errorf("create the dead-letter topic %q: %w", name, err)
	}
	planned := view.Planned(spec)
	if m.cfg.Settings.Topic(planned).Compact { // It would refuse the letters that have no key.
		spec.Settings["cleanup.policy"] = "delete"
	}
	spec.WriteQuorum = m.cfg.Settings.DefaultWriteQuorum(planned)
	return m.cfg.Meta.CreateTopic(ctx, spec)
}

// letterWriter fills one batch with letters, in order of offset.
type letterWriter struct {
	*dispatcher
	// topic is the records', by the name that their group knows.
	topic    string
	batch    batch.Builder
	maxBytes int
	// next is the first offset that has no letter yet.
	next int64
	full bool
}

// addCopies adds letters with their records' keys and values, as far as the log still has the records.
func (w *letterWriter) addCopies(ctx context.Context, l window.DeadLetters) error {
	contents, err := w.partition.Following(ctx)
	if err != nil {
		return err
	}
	for from := max(l.First, contents.Start()); from <= l.Last && !w.full; {
		entries, err := contents.Read(ctx, from, int(min(contents.BytesBetween(from, l.Last+1), deadLetterBytes)), true)
		if err != nil || len(entries) == 0 {
			return err
		}
		for i := 0; i < len(entries) && err == nil && !w.full; i++ {
			var b batch.Batch
			if b, err = batch.Stored(entries[i].Payload); err == nil && !b.Control() {
				err = b.WalkValues(from, l.Last, int64(w.maxBytes), func(r batch.Record, value []byte) bool {
					w.addUpTo(l, r.Offset)
					w.add(l, r.Key, value)
					return !w.full
				})
			}
			from = entries[i].End
		}
		if entry.Release(entries); err != nil {
			return err
		}
	}
	return nil
}

// addUpTo adds letters without copies.
func (w *letterWriter) addUpTo(l window.DeadLetters, offset int64) {
	for w.next < offset && !w.full {
		w.add(l, nil, nil)
	}
}

func (w *letterWriter) add(l window.DeadLetters, key, value []byte) {
	if w.full {
		return
	}
	cause := "Offset delivery count exceeded the threshold."
	if l.Rejected {
		cause = "Offset rejected by client."
	}
	headers := []batch.Header{
		{Key: "__dlq.errors.topic", Value: w.topic},
		{Key: "__dlq.errors.partition", Value: strconv.Itoa(int(w.key.partition.Index))},
		{Key: "__dlq.errors.offset", Value: strconv.FormatInt(w.next, 10)},
		{Key: "__dlq.errors.group", Value: w.key.group.Name},
		{Key: "__dlq.errors.delivery.count", Value: strconv.Itoa(int(l.Deliveries))},
		{Key: "__dlq.errors.message", Value: cause},
	}
	if w.batch.Len() > 0 {
		w.full = !w.batch.Add(key, value, headers, min(w.maxBytes, deadLetterBytes))
	} else {
		// A record that the topic cannot take is at least named.
		w.full = !w.batch.Add(key, value, headers, w.maxBytes) && !w.batch.Add(nil, nil, headers, w.maxBytes)
	}
	if !w.full {
		w.next++
	}
}
