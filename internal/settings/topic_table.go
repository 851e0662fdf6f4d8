package settings

import (
	"slices"
	"time"
)

// Names of Quire's own topic settings, which are checked against the cluster's size.
const (
	WriteQuorum  = "quire.write.quorum"
	EnsembleSize = "quire.ensemble.size"
)

// TakesDeadLetters is the topic setting that a dead-letter topic must have.
const TakesDeadLetters = "errors.deadletterqueue.group.enable"

const (
	retentionMs          = "retention.ms"
	retentionBytes       = "retention.bytes"
	minCompactionLag     = "min.compaction.lag.ms"
	maxCompactionLag     = "max.compaction.lag.ms"
	internalSegmentBytes = "internal.segment.bytes"

	maxLong   = "9223372036854775807"
	maxInt    = "2147483647"
	maxDouble = "1.7976931348623157E308"

	noSegments   = "Ledgers share one log and one index, and have no files of their own."
	noFollowers  = "Owners write to all copies at once, so there are no followers."
	alwaysSynced = "Every record is synced before it is acknowledged."
)

// topicSetting is a setting that a topic may override.
type topicSetting struct {
	setting
	// broker names the broker setting that gives the default, if there is one.
	broker string
	// fallbacks are consulted, in order, while that broker setting is unset. The
	// last one has a default, which takes the place of the row's own.
	fallbacks []fallback
	apply     func(*Topic, value)
}

// fallback is a broker setting that gives a time in another unit.
type fallback struct {
	name    string
	domain  domain
	unit    time.Duration
	initial string
}

var topicTable = slices.Concat(generalTopicTable, tieringTopicTable)

var generalTopicTable = []topicSetting{
	{
		setting: setting{name: "cleanup.policy", domain: cleanupPolicies, initial: "delete",
			doc: "With delete, retention removes old ledgers. With compact, every record needs a key, " +
				"and compaction removes those that a later one replaces."},
		broker: "log.cleanup.policy",
		apply:  func(t *Topic, v value) { t.Delete, t.Compact = v.contains("delete"), v.contains("compact") },
	},
	{
		setting: setting{name: retentionMs, domain: longFrom(-1),
			doc: "A ledger is removed once its newest record is this old. -1 sets no limit."},
		broker: "log.retention.ms",
		fallbacks: []fallback{
			{"log.retention.minutes", intFrom(-1), time.Minute, ""},
			{"log.retention.hours", intFrom(-1), time.Hour, "168"},
		},
		apply: func(t *Topic, v value) { t.RetentionMs = v.number },
	},
	{
		setting: setting{name: retentionBytes, domain: anyLong, initial: "-1",
			doc: "A partition's oldest ledger is removed while the rest hold this many bytes. -1 sets no limit."},
		broker: "log.retention.bytes",
		apply:  func(t *Topic, v value) { t.RetentionBytes = max(v.number, -1) },
	},
	{
		setting: setting{name: "delete.retention.ms", domain: longFrom(0), initial: "86400000",
			doc: "How long compaction keeps a tombstone or a transaction's marker after the records that it concerns have gone."},
		broker: "log.cleaner.delete.retention.ms",
		apply:  func(t *Topic, v value) { t.DeleteRetentionMs = v.number },
	},
	{
		setting: setting{name: minCompactionLag, domain: longFrom(0), initial: "0",
			doc: "A ledger is not compacted until its newest record is this old."},
		broker: "log.cleaner.min.compaction.lag.ms",
		apply:  func(t *Topic, v value) { t.MinCompactionLagMs = v.number },
	},
	{
		setting: setting{name: maxCompactionLag, domain: longFrom(1), initial: maxLong,
			doc: "A record that is this old is compacted whatever the dirty ratio, also in the open ledger."},
		broker: "log.cleaner.max.compaction.lag.ms",
		apply:  func(t *Topic, v value) { t.MaxCompactionLagMs = v.number },
	},
	{
		setting: setting{name: "min.cleanable.dirty.ratio", domain: ratio, initial: "0.5",
			doc: "A partition is compacted once more than this share of its bytes has never been."},
		broker: "log.cleaner.min.cleanable.ratio",
		apply:  func(t *Topic, v value) { t.MinCleanableDirtyRatio = v.float() },
	},
	{
		setting: setting{name: "segment.bytes", domain: intFrom(1 << 20), initial: "268435456",
			doc: "The size at which a partition moves on to a new ledger. Kafka's default is 1 GiB."},
		broker: "log.segment.bytes",
		apply:  func(t *Topic, v value) { t.SegmentBytes = v.number },
	},
	{
		setting: setting{name: "segment.ms", domain: longFrom(1),
			doc: "The age at which a partition moves on to a new ledger."},
		broker:    "log.roll.ms",
		fallbacks: []fallback{{"log.roll.hours", intFrom(1), time.Hour, "168"}},
		apply:     func(t *Topic, v value) { t.SegmentMs = v.number },
	},
	{
		setting: setting{name: "max.message.bytes", domain: intFrom(0), initial: "1048588",
			doc: "The largest record batch that is accepted, measured after compression."},
		broker: "message.max.bytes",
		apply:  func(t *Topic, v value) { t.MaxMessageBytes = int(v.number) },
	},
	{
		setting: setting{name: "message.timestamp.type", domain: oneOf("CreateTime", "LogAppendTime"), initial: "CreateTime",
			doc: "Whether a record carries its producer's time or the broker's."},
		broker: "log.message.timestamp.type",
		apply:  func(t *Topic, v value) { t.LogAppendTime = v.text == "LogAppendTime" },
	},
	{
		setting: setting{name: "message.timestamp.before.max.ms", domain: longFrom(0), initial: maxLong,
			doc: "Under CreateTime, a record further than this behind the broker's clock is refused."},
		broker: "log.message.timestamp.before.max.ms",
		apply:  func(t *Topic, v value) { t.TimestampBeforeMaxMs = v.number },
	},
	{
		setting: setting{name: "message.timestamp.after.max.ms", domain: longFrom(0), initial: "3600000",
			doc: "Under CreateTime, a record further than this ahead of the broker's clock is refused."},
		broker: "log.message.timestamp.after.max.ms",
		apply:  func(t *Topic, v value) { t.TimestampAfterMaxMs = v.number },
	},
	{
		setting: setting{name: "min.insync.replicas", domain: intFrom(1), initial: "1",
			doc: "The ack quorum: how many synced copies an acknowledgement waits for. " +
				"It is raised to a majority of the write quorum, and capped at the write quorum."},
		broker: "min.insync.replicas",
		apply:  func(t *Topic, v value) { t.MinInSyncReplicas = int(v.number) },
	},
	{
		setting: setting{name: WriteQuorum, domain: shortFrom(1), optional: true,
			doc: "How many bookies store each entry: the replication factor by another name. " +
				"It starts as the factor that the topic was created with. Deleting it gives the topic its namespace's default, or default.replication.factor."},
	},
	{
		setting: setting{name: EnsembleSize, domain: shortFrom(0), initial: "0",
			doc: "How many bookies a ledger is striped over. Anything below the write quorum means the write quorum."},
		apply: func(t *Topic, v value) { t.EnsembleSize = int(v.number) },
	},

	{
		setting: setting{name: "compression.type", initial: "producer",
			domain: oneOf("uncompressed", "zstd", "lz4", "snappy", "gzip", "producer"),
			doc: "With producer, a batch is stored as it was sent. Otherwise one in another codec is compressed anew, " +
				"which costs the broker CPU."},
		broker: "compression.type",
		apply:  func(t *Topic, v value) { t.CompressionType = v.text },
	},
	{
		setting: setting{name: "compression.gzip.level", domain: gzipLevel, initial: "-1",
			doc: "The level for batches that are compressed anew with gzip. -1 stands for 6."},
		broker: "compression.gzip.level",
		apply:  func(t *Topic, v value) { t.GzipLevel = int(v.number) },
	},
	{
		setting: setting{name: "compression.lz4.level", domain: wholeNumbers(Int, 1, 17), initial: "9",
			doc: "The level for batches that are compressed anew with lz4. As in Kafka, 9 picks the fast compressor, " +
				"and any other the thorough one."},
		broker: "compression.lz4.level",
		apply:  func(t *Topic, v value) { t.LZ4Level = int(v.number) },
	},
	{
		setting: setting{name: "compression.zstd.level", domain: wholeNumbers(Int, -131072, 22), initial: "3",
			doc: "The level for batches that are compressed anew with zstd. The encoder has four steps: " +
				"up to 2, from 3, from 6 and from 10. 0 stands for 3."},
		broker: "compression.zstd.level",
		apply:  func(t *Topic, v value) { t.ZstdLevel = int(v.number) },
	},
	{
		setting: setting{name: "max.decompressed.message.bytes", domain: wholeNumbers(Int, 1, 2147483639), initial: "2147483639",
			doc: "A compressed batch is refused if one of its records expands to more than this. " +
				"Records that are stored already are not held to it."},
		broker: "max.decompressed.message.bytes",
		apply:  func(t *Topic, v value) { t.MaxDecompressedMessageBytes = v.number },
	},
	{
		setting: setting{name: "segment.jitter.ms", domain: longFrom(0),
			doc: "Each ledger takes a random time of up to this off segment.ms, so that partitions do not all roll over at once."},
		broker:    "log.roll.jitter.ms",
		fallbacks: []fallback{{"log.roll.jitter.hours", intFrom(0), time.Hour, "0"}},
		apply:     func(t *Topic, v value) { t.SegmentJitterMs = v.number },
	},
	{
		setting: setting{name: internalSegmentBytes, domain: intFrom(1), optional: true,
			doc: "Takes the place of segment.bytes, and may be smaller. As in Kafka it is meant for tests, and is described only while it is set."},
		apply: func(t *Topic, v value) { t.internalSegmentBytes = v.number },
	},

	inertTopic("flush.messages", "log.flush.interval.messages", longFrom(1), maxLong, alwaysSynced),
	inertTopic("flush.ms", "log.flush.interval.ms", longFrom(0), "", alwaysSynced,
		fallback{"log.flush.scheduler.interval.ms", longFrom(0), time.Millisecond, maxLong}),
	inertTopic("file.delete.delay.ms", "log.segment.delete.delay.ms", longFrom(0), "60000", noSegments),
	inertTopic("index.interval.bytes", "log.index.interval.bytes", intFrom(0), "4096", noSegments),
	inertTopic("preallocate", "log.preallocate", boolean, "false", noSegments),
	inertTopic("segment.index.bytes", "log.index.size.max.bytes", intFrom(4), "10485760", noSegments),
	inertTopic("leader.replication.throttled.replicas", "", replicaList, "", noFollowers),
	inertTopic("follower.replication.throttled.replicas", "", replicaList, "", noFollowers),
	inertTopic("unclean.leader.election.enable", "unclean.leader.election.enable", boolean, "false",
		"A new owner always recovers every acknowledged record."),
	{
		setting: setting{name: TakesDeadLetters, domain: boolean, initial: "false",
			doc: "Whether share groups may use the topic for their dead letters."},
		apply: func(t *Topic, v value) { t.TakesDeadLetters = v.isTrue() },
	},
	{
		setting: setting{name: "quire.retention.mode", domain: oneOf("time", "consumed", "time_and_consumed"), initial: "time",
			doc: "A ledger is removed when retention.ms or retention.bytes lets it go, when every subscription has passed it, or only when both hold."},
		apply: func(t *Topic, v value) {
			t.RetainByTime, t.RetainUntilConsumed = v.text != "consumed", v.text != "time"
		},
	},
	{
		setting: setting{name: "quire.backlog.quota.bytes", domain: longFrom(-1), initial: "-1",
			doc: "How far a subscription may fall behind in one partition. -1 sets no limit."},
		apply: func(t *Topic, v value) { t.BacklogQuotaBytes = v.number },
	},
	{
		setting: setting{name: "quire.backlog.quota.policy", domain: oneOf("reject", "evict"), initial: "reject",
			doc: "Beyond the quota, either producers are refused or the subscription skips its oldest records."},
		apply: func(t *Topic, v value) { t.EvictBacklog = v.text == "evict" },
	},
	{
		setting: setting{name: "quire.schema.validation", domain: oneOf(validations...), initial: "none",
			doc: "With id, a record's value must name a schema of the topic's subject. With payload, it must also decode under that schema."},
		apply: func(t *Topic, v value) { t.Schemas.Values = Validation(slices.Index(validations, v.text)) },
	},
	{
		setting: setting{name: "quire.schema.key.validation", domain: oneOf(validations...), initial: "none",
			doc: "The same for a record's key."},
		apply: func(t *Topic, v value) { t.Schemas.Keys = Validation(slices.Index(validations, v.text)) },
	},
	{
		setting: setting{name: "quire.schema.subject.strategy", domain: oneOf(subjectStrategies...), initial: "topic",
			doc: "Validation looks for the schema in the subject TOPIC-key or TOPIC-value, in the one named as the record's type, or in TOPIC-TYPE."},
		apply: func(t *Topic, v value) { t.Schemas.Strategy = SubjectStrategy(slices.Index(subjectStrategies, v.text)) },
	},
}

var (
	validations       = []string{ValidateNothing: "none", ValidateID: "id", ValidatePayload: "payload"}
	subjectStrategies = []string{TopicSubjects: "topic", RecordSubjects: "record", TopicRecordSubjects: "topic_record"}
)

func inertTopic(name, broker string, d domain, initial, why string, fallbacks ...fallback) topicSetting {
	s := setting{name: name, domain: d, initial: initial, support: inert, doc: why}
	return topicSetting{setting: s, broker: broker, fallbacks: fallbacks}
}

// brokerRows returns the broker settings that give s its default, in order of precedence.
func (s *topicSetting) brokerRows() []setting {
	if s.broker == "" {
		return nil
	}
	first := s.setting
	first.name, first.optional = s.broker, len(s.fallbacks) > 0
	rows := []setting{first}
	for _, f := range s.fallbacks {
		rows = append(rows, setting{
			name: f.name, domain: f.domain, initial: f.initial, optional: f.initial == "", support: s.support,
			doc: "Stands in for " + rows[len(rows)-1].name + " while that is unset.",
		})
	}
	return rows
}
