package differential

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const mostPartitions = 5

// log is what a walk knows of a topic.
type log struct {
	topic
	// starts and ends are the offsets last heard of.
	starts, ends [mostPartitions]int64
	// brokerTimed is set once it may hold times from the brokers' clocks. Which
	// of those is the largest depends on where a millisecond ends.
	brokerTimed bool
}

// topicSettings has those that change replies at once, and one that does not.
// Nothing is old enough for retention or compaction to act.
var topicSettings = [][]string{
	{"compression.type", "producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"},
	{"message.timestamp.type", "CreateTime", "LogAppendTime"},
	{"cleanup.policy", "delete", "compact", "compact,delete"},
	{"max.message.bytes", "3000", "1000000"},
	{"retention.ms", "-1", "864000000", "soon"},
}

func (w *walk) drawSetting(l *log) (name, value string) {
	choices := pick(w, topicSettings...)
	name, value = choices[0], pick(w, choices[1:]...)
	l.brokerTimed = l.brokerTimed || value == "LogAppendTime"
	if name == "compression.type" {
		// The session would go on with the limits in bytes that it has.
		w.subject, w.session = "reencoded", session{}
	}
	return name, value
}

func (w *walk) createTopic() {
	l := &log{topic: topic{name: w.name(fmt.Sprint("t", w.IntN(mostTopics))), partitions: 1 + w.Int32N(3)}}
	var settings []string
	if len(w.live) > 0 {
		name, value := w.drawSetting(l)
		settings = append(settings, name+"="+value)
	}
	if succeeded(w.do(createTopics(newTopic(l.name, l.partitions, settings...)))) {
		l.id = w.doAt(12, metadata(l.name)).(*kmsg.MetadataResponse).Topics[0].TopicID
		w.live = append(w.live, l)
	}
}

func (w *walk) deleteTopic() {
	if len(w.live) > 1 {
		i := w.IntN(len(w.live))
		w.commitAll() // Kafka would send their markers to the next topic of that name.
		w.do(deleteTopics(w.live[i].name))
		w.deleted = append(w.deleted, w.live[i])
		w.live = slices.Delete(w.live, i, i+1)
	}
}

func (w *walk) growTopic() {
	l := pick(w, w.live...)
	if count := 1 + w.Int32N(mostPartitions); succeeded(w.do(grow(l.name, count))) {
		l.partitions = count
	}
}

func (w *walk) alterTopic() {
	l := pick(w, w.live...)
	name, value := w.drawSetting(l)
	r := l.resource()
	w.do(pick[kmsg.Request](w, r.alter(set(name, value)), r.alter(set(name, value)), r.alter(unset(name)), r.replace(set(name, value))))
	w.do(r.describe(name))
}

func (w *walk) describeTopics() {
	a, b := w.drawPart(), w.drawPart()
	w.pinned[kmsg.Metadata] = max(4, w.version(kmsg.Metadata)) // Older ones would create the topic.
	w.do(pick[kmsg.Request](w, metadata(a.name, b.name), describePartitions(1+w.Int32N(6), nil, a.name, b.name), a.resource().describe(),
		epochEnds(a.at(w.Int64N(3)-1))))
}

// drawPart returns a partition, which now and then does not exist.
func (w *walk) drawPart() part {
	l := pick(w, w.live...)
	switch {
	case !w.errs():
		return l.part(w.Int32N(l.partitions))
	case len(w.deleted) > 0 && w.oneIn(2):
		return pick(w, w.deleted...).part(0)
	default:
		return pick(w, l.part(l.partitions), w.missing().part(0))
	}
}

// drawParts returns a few different partitions, those of a topic together.
func (w *walk) drawParts() (parts []part) {
	for range 1 + w.IntN(3) {
		p := w.drawPart()
		if !slices.ContainsFunc(parts, func(o part) bool { return o.name == p.name && (o.index == p.index || o.id != p.id) }) {
			at := slices.IndexFunc(parts, func(o part) bool { return o.name == p.name })
			parts = slices.Insert(parts, max(at, 0), p)
		}
	}
	return parts
}

// logOf goes by name, as some requests do. A partition that does not exist gets a blank log.
func (w *walk) logOf(p part) (*log, int32) {
	for _, l := range w.live {
		if l.name == p.name && p.index < l.partitions {
			return l, p.index
		}
	}
	return new(log), 0
}

func (w *walk) exists(p part) bool {
	l, _ := w.logOf(p)
	return l.id == p.id
}

func (w *walk) drawOffset(p part) int64 {
	l, i := w.logOf(p)
	if w.errs() {
		return pick(w, l.starts[i]-1, l.ends[i]+1, l.ends[i]+100)
	}
	return l.starts[i] + w.Int64N(max(l.ends[i]-l.starts[i], 0)+1)
}

func (w *walk) drawRecords() []kmsg.Record {
	records := make([]kmsg.Record, 1+w.IntN(4))
	for i := range records {
		r := &records[i]
		r.TimestampDelta64, r.Key = w.Int64N(100), fmt.Appendf(nil, "key-%d", w.IntN(5))
		r.Value = pick(w, nil, []byte{}, fmt.Append(nil, w.next()), fmt.Append(nil, w.next()))
		if w.oneIn(4) {
			r.Headers = []kmsg.Header{{Key: "header", Value: pick(w, nil, []byte("value"))}}
		}
	}
	if w.errs() {
		r := &records[w.IntN(len(records))]
		*r = pick(w, kmsg.Record{}, kmsg.Record{Key: r.Key, Value: make([]byte, 5000)}, kmsg.Record{Key: r.Key, TimestampDelta64: 1 << 30})
	}
	return records
}

func (w *walk) drawCodec() edit {
	return pick(w, xerial, compressed(kgo.CodecNone), compressed(pick(w, codecs...)), compressed(pick(w, codecs...)))
}

// learnEnd keeps a walk's offsets near the truth.
func (w *walk) learnEnd(p part) {
	resp := w.doAt(7, listOffsets(readUncommitted, p.at(latest))).(*kmsg.ListOffsetsResponse)
	l, i := w.logOf(p)
	l.ends[i] = resp.Topics[0].Partitions[0].Offset
}

func (w *walk) producePlain() {
	var writes []write
	for _, p := range w.drawParts() {
		batch := batchOf(w.drawRecords(), w.drawCodec())
		if w.oneIn(30) {
			batch = corrupted(batch)
		}
		writes = append(writes, p.with(batch))
	}
	w.do(with(produce(writes...), func(r *kmsg.ProduceRequest) { r.Acks = pick[int16](w, -1, -1, 1, 0) }))
	w.learnEnd(writes[0].part)
}

func (w *walk) produceIdempotent() {
	if len(w.idempotent) == 0 || w.oneIn(25) {
		w.idempotent = append(w.idempotent, w.producer(nil))
	}
	p, to, records := pick(w, w.idempotent...), w.drawPart(), w.drawRecords()
	switch {
	case w.oneIn(20):
		p.epoch, p.sequences = p.epoch+1, map[partID]int32{}
	case w.errs():
		w.do(produce(to.with(batchOf(records, from(p.id, max(0, p.epoch-int16(w.IntN(2))), w.Int32N(10))))))
	}
	retry := p.produce(to, records)
	w.write(p, to, records, w.drawCodec())
	if w.oneIn(4) {
		w.do(retry)
	}
	w.learnEnd(to)
}

func (w *walk) drawFetch(parts []part) *kmsg.FetchRequest {
	// Limits in bytes mean the same to both brokers only while batches have the same sizes.
	limit := func() int32 {
		if w.subject == "reencoded" {
			return pick[int32](w, 1, 1<<20, 1<<20)
		}
		return pick(w, w.Int32N(600), 1<<20)
	}
	w.pinned[kmsg.Fetch] = max(5, w.version(kmsg.Fetch)) // A stable offset is judged by the log's start.
	var positions []position
	for _, p := range parts {
		positions = append(positions, p.at(w.drawOffset(p)).upTo(limit()).inEpoch(pick[int32](w, -1, -1, 0, 0, 0, 0, 0, 0, 0, 1)))
	}
	return with(fetch(positions...), func(r *kmsg.FetchRequest) {
		r.IsolationLevel, r.MaxBytes = pick[int8](w, readUncommitted, readCommitted), pick[int32](w, 1, 8<<20, 8<<20) // Kafka's cut batches would count against any limit between.
	})
}

func (w *walk) fetchOnce() { w.do(w.drawFetch(w.drawParts())) }

// session is a client's side of a fetch session.
type session struct {
	id, epoch int32
	version   int16
}

func (w *walk) fetchInSession() {
	s := &w.session
	if s.id == 0 || w.oneIn(15) {
		s.version = max(7, w.version(kmsg.Fetch))
		s.id, s.epoch = w.doAt(s.version, inSession(w.drawFetch(w.drawParts()), s.id, 0)).(*kmsg.FetchResponse).SessionID, 1
		return
	}
	var forgotten []part
	if w.oneIn(4) {
		forgotten = append(forgotten, w.drawPart())
	}
	epoch := s.epoch
	if w.errs() {
		epoch++
	}
	resp := w.doAt(s.version, inSession(w.drawFetch(pick(w, nil, w.drawParts())), s.id, epoch, forgotten...)).(*kmsg.FetchResponse)
	if resp.ErrorCode == 0 {
		s.id, s.epoch = resp.SessionID, s.epoch+1
	}
}

func (w *walk) listOffsets() {
	var times []position
	isolation := pick[int8](w, readUncommitted, readCommitted)
	for _, p := range w.drawParts() {
		at := pick(w, latest, earliest, largestTimestamp, -4, -5, past+w.Int64N(110), past+w.Int64N(110))
		// These keep clear of the listed differences after DeleteRecords, which scripts show.
		l, i := w.logOf(p)
		if at == largestTimestamp && (l.brokerTimed || l.starts[i] > 0) {
			at = latest
		}
		if l.starts[i] > 0 {
			isolation = readUncommitted
		}
		times = append(times, p.at(at))
	}
	w.do(listOffsets(isolation, times...))
}

func (w *walk) deleteRecords() {
	p := w.drawPart()
	if resp := w.do(deleteRecords(p.at(w.drawOffset(p)))).(*kmsg.DeleteRecordsResponse); succeeded(resp) {
		l, i := w.logOf(p)
		l.starts[i] = resp.Topics[0].Partitions[0].LowWatermark
	}
}
