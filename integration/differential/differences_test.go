package differential

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	produced        = "Produce.Topics.Partitions"
	fetched         = "Fetch.Topics.Partitions"
	fetchedBatch    = fetched + ".RecordBatches.Batches"
	activeProducers = "DescribeProducers.Topics.Partitions.ActiveProducers"
	listed          = "ListOffsets.Topics.Partitions"
	newConfigs      = "CreateTopics.Topics.Configs"
	configs         = "DescribeConfigs.Resources.Configs"
	synonyms        = configs + ".ConfigSynonyms"
	altered         = "IncrementalAlterConfigs.Resources"
	// fetchedAll is what differs when only one broker serves a partition.
	fetchedAll = fetched + ".ErrorCode .HighWatermark .LastStableOffset .LogStartOffset .RecordBatches.Batches"
)

var internalTopics = under("__consumer_offsets", "__transaction_state")

// differences is the one list of them: the test tolerates no other, and the manual is generated from it.
var differences = slices.Concat(generalDifferences, shareDifferences, accessDifferences, tieringDifferences)

var generalDifferences = []difference{
	{
		ground:  forced,
		subject: "Requests and feature levels in ApiVersions",
		quire:   "Lacks those of the features that are [not served](#not-served), and KRaft's own levels.",
		reason:  "Clients pick features by them.",
		matches: slices.Concat(
			in("ApiVersions.ApiKeys", onlyKafkaHas, func(m mismatch) bool {
				key, err := strconv.Atoi(lastKey(m))
				return err == nil && isUnserved(kmsg.Key(key))
			}),
			in("ApiVersions.SupportedFeatures .FinalizedFeatures", onlyKafkaHas,
				under("streams.version", "eligible.leader.replicas.version", "kraft.version", "metadata.version")),
		),
	},
	{
		ground:  forced,
		subject: "`__consumer_offsets` and `__transaction_state`",
		quire:   "They do not exist: use OffsetFetch and DescribeTransactions. The first can be created, and stays empty. The second gets INVALID_REQUEST.",
		reason:  "Coordinators keep their state in ledgers, in a format of their own.",
		matches: slices.Concat(
			in("Metadata.Topics.ErrorCode .TopicID .IsInternal .Partitions", internalTopics, codes(nil, kerr.UnknownTopicOrPartition)),
			in("CreateTopics.Topics.ErrorCode", internalTopics, codes(kerr.TopicAlreadyExists, kerr.InvalidRequest)),
		),
	},
	{
		ground:  forced,
		subject: "A marker's coordinator epoch",
		quire:   "Rises with every transaction of a producer, in the log and in DescribeProducers.",
		reason:  "By it a partition knows a late or repeated marker, and writes each once.",
		matches: in(fetchedBatch+".CoordinatorEpoch "+activeProducers+".CoordinatorEpoch "+sharedPartitions+".Records.Batches.CoordinatorEpoch",
			func(m mismatch) bool { return m.kafka.(int32) >= 0 && m.quire.(int32) >= 0 }),
	},
	{
		ground:  forced,
		subject: "A transaction's partitions",
		quire:   "DescribeTransactions lists none of `__consumer_offsets`, nor of a deleted topic. A new topic of the same name gets no marker.",
		reason:  "Transactions know partitions by topic id.",
		matches: slices.Concat(
			in("DescribeTransactions.TransactionStates.Topics", internalTopics, onlyKafkaHas),
			in("DescribeTransactions.TransactionStates.Topics", during("deleted-topic"), onlyKafkaHas),
		),
	},
	{
		ground:  forced,
		subject: "Aborted transactions in a fetch",
		quire:   "Are those that overlap the reply, by first offset. Kafka orders them by marker, and adds some that begin after the reply.",
		reason:  "Bookies index every entry, where Kafka's index is sparse. kafkajs reads the list in order.",
		matches: slices.Concat(
			in(fetched+".AbortedTransactions", ascendsInQuire),
			in(fetched+".AbortedTransactions", onlyKafkaHas, beginsAfterTheRecords),
		),
	},
	{
		ground:  forced,
		subject: "A fetch that reaches its limit in bytes",
		quire:   "Ends with a whole batch, and later partitions may use the room. Kafka fills up with part of the next batch, which clients drop.",
		reason:  "Bookies serve whole entries.",
		matches: in(fetched+".RecordBatches.CutBytes", func(m mismatch) bool { return m.quire == 0 }),
	},
	{
		ground:  forced,
		subject: "A batch that the broker compresses",
		quire:   "Has the same codec and records, in other bytes. Their times still count from the producer's base timestamp.",
		reason:  "The compressors are Go's, and records pass through them unchanged.",
		matches: in(fetchedBatch+".Compressed .FirstTimestamp", during("reencoded")),
	},
	{
		ground:  forced,
		subject: "A fetch with a replica id",
		quire:   "Is served as a consumer's.",
		reason:  "Brokers do not fetch from each other.",
		matches: in(fetchedAll+" .CurrentLeader.LeaderID .CurrentLeader.LeaderEpoch", during("follower")),
	},
	{
		ground:  forced,
		subject: "The largest timestamp, after DeleteRecords",
		quire:   "ListOffsets looks among the records that are left. Kafka names a deleted one until its segment file goes.",
		reason:  "There are no segment files.",
		matches: in(listed+".Offset .Timestamp .LeaderEpoch", during("largest-timestamp-deleted"), codes(nil, nil), func(m mismatch) bool {
			return m.kafkaParent.FieldByName("Offset").Int() == 0
		}),
	},
	{
		ground:  forced,
		subject: "The default of `segment.bytes`",
		quire:   "256 MiB, and not 1 GiB",
		reason:  "A ledger is also the unit of placement and repair.",
		matches: in(newConfigs+".Value "+configs+".Value "+synonyms+".Value", under("segment.bytes", "log.segment.bytes"), are("1073741824", "268435456")),
	},
	{
		ground:  forced,
		subject: "`min.insync.replicas`",
		quire:   "Is raised to a majority of the write quorum. It has no cluster-wide value at first, and may be set on one broker.",
		reason:  "It is the ack quorum. Kafka's rules serve its eligible leader replicas, and any broker can lead here.",
		matches: slices.Concat(
			in(newConfigs+".Source", under("min.insync.replicas"),
				are(int8(kmsg.ConfigSourceDynamicDefaultBrokerConfig), int8(kmsg.ConfigSourceDefaultConfig))),
			in(configs+".Source "+synonyms+".Source", under("min.insync.replicas"),
				are(kmsg.ConfigSourceDynamicDefaultBrokerConfig, kmsg.ConfigSourceDefaultConfig)),
			in(synonyms, onlyKafkaHas, under("min.insync.replicas#2")),
			in(altered+".ErrorCode .ErrorMessage", during("min.insync.replicas"), codes(kerr.InvalidConfig, nil)),
		),
	},
	{
		ground:  forced,
		subject: "The settings of brokers and groups",
		quire:   "DescribeConfigs has only those in [settings](settings.md), and one logger. `broker.id` and `advertised.listeners` show what the flags came to.",
		reason:  "The rest belong to the JVM, KRaft, followers, or features that are not served.",
		matches: slices.Concat(
			in(configs, onlyKafkaHas, during("all-broker-settings")),
			in(configs, onlyKafkaHas, during("client-metrics")),
			in(synonyms, onlyKafkaHas, under("broker.id#2")),
			in(configs+".Value .Source .ConfigSynonyms", under("advertised.listeners")),
			in(configs, onlyKafkaHas, during("all-group-settings"), func(m mismatch) bool { return strings.HasPrefix(lastKey(m), "streams.") }),
		),
	},
	{
		ground:  forced,
		subject: "DescribeQuorum",
		quire:   "Names each voter's `CLUSTER` port, and the id of its data directory.",
		reason:  "Raft shares the cluster port, and its voters are never fixed by a setting.",
		matches: slices.Concat(
			in("DescribeQuorum.Nodes.Listeners", func(m mismatch) bool {
				return lastKey(m) == "CONTROLLER" && onlyKafkaHas(m) || lastKey(m) == "CLUSTER" && onlyQuireHas(m)
			}),
			in("DescribeQuorum.Topics.Partitions.CurrentVoters.ReplicaDirectoryID", func(m mismatch) bool { return m.kafka == [16]byte{} }),
		),
	},
	{
		ground:  forced,
		subject: "Replicas and ISR in Metadata",
		quire: "The owner, then the brokers next in line or those assigned, up to the write quorum. " +
			"The ISR shrinks by as many copies as the partition's weakest entry lacks.",
		reason: "Brokers hold no copies: bookies do.",
	},
	{
		ground:  forced,
		subject: "[Reassignment](operations.md#reassigning-partitions)",
		quire:   "Moves the leader at once, and throttles have no effect. The replication factor is the topic's longest list. A partition that was never assigned needs no election.",
		reason:  "No data moves between brokers, and the write quorum belongs to the topic.",
	},
	{
		ground:  forced,
		subject: "DescribeLogDirs",
		quire:   "Gives a partition's size at each broker that is listed as its replica.",
		reason:  "The bytes are on bookies.",
	},
	{
		ground:  forced,
		subject: "The controller in Metadata",
		quire:   "Whichever broker was asked",
		reason:  "Any broker takes admin requests.",
	},
	{
		ground:  forced,
		subject: "Leader epochs",
		quire:   "Rise at every restart too.",
		reason:  "A restart is a takeover.",
	},
	{
		ground:  forced,
		subject: "Too few copies can be written",
		quire:   "KAFKA_STORAGE_ERROR in place of NOT_ENOUGH_REPLICAS, or REQUEST_TIMED_OUT if the outcome is unknown. Clients retry both.",
		reason:  "There is no ISR to consult before a write.",
	},
	{
		ground:  forced,
		subject: "`segment.ms`",
		quire:   "Counts from the ledger's creation, by the broker's clock. Each restart also starts a new ledger.",
		reason:  "A ledger has one writer, and its age is in the metadata.",
	},
	{
		ground:  forced,
		subject: "A Produce request's time-out",
		quire:   "Applies to `acks=1` too. One below 1 s counts as 1 s, and one of 0 or less as 10 s.",
		reason:  "Kafka's leaves out the leader's own write, and here every write is a quorum's.",
	},
	{
		ground:  forced,
		subject: "Moves of leadership",
		quire:   "Are more frequent: brokers are evened out by themselves. kafkajs's `deleteTopicRecords` fails if one falls within the call.",
		reason:  "A move copies nothing, and no broker is preferred unless replicas were assigned.",
	},
	{
		ground:  forced,
		subject: "Empty batches after [compaction](compaction.md)",
		quire:   "None is kept for a producer's sake. One is sent only where a gap reaches the end of what can be read.",
		reason:  "Producer state is in checkpoints.",
	},
	{
		ground:  forced,
		subject: "Assignors",
		quire:   "Only `uniform` and `range`. `uniform` may pick other partitions, in the same numbers.",
		reason:  "Custom ones are Java classes, and Kafka's picks follow its hash tables.",
	},
	{
		ground:  forced,
		subject: "An operator's abort marker",
		quire:   "Repeats the last coordinator epoch, whichever it names. See [transactions](transactions.md).",
		reason:  "That number counts the producer's transactions.",
		matches: in(fetchedBatch+".CoordinatorEpoch "+activeProducers+".CoordinatorEpoch", during("operator-abort"), are(int32(0), int32(-1))),
	},

	{
		ground:  servesMore,
		subject: "Old request versions",
		quire:   "Serves [those](#requests) that Kafka 4 dropped, as Kafka serves its oldest. The commit time in OffsetCommit 1 is ignored.",
		reason:  "kafka-go, older sarama and the Python clients send them whatever is advertised.",
		matches: in("ApiVersions.ApiKeys.MinVersion", func(m mismatch) bool { return m.quire.(int16) < m.kafka.(int16) }),
	},
	{
		ground:  servesMore,
		subject: "Settings that start with `quire.`",
		quire:   "Are taken and described beside Kafka's.",
		reason:  "They tune ledgers, repair and fail-over.",
		matches: in(newConfigs+" "+configs, onlyQuireHas, func(m mismatch) bool { return strings.HasPrefix(lastKey(m), "quire.") }),
	},
	{
		ground:  servesMore,
		subject: "A transaction that begins with a late retry from the one before",
		quire:   "Takes the producer's next batch. Kafka answers OUT_OF_ORDER_SEQUENCE_NUMBER.",
		reason:  "That batch is in order.",
		matches: in(produced+".ErrorCode .BaseOffset", during("late-retry"), codes(kerr.OutOfOrderSequenceNumber, nil)),
	},
	{
		ground:  servesMore,
		subject: "A topic that Metadata creates",
		quire:   "Is in the same reply. Kafka answers UNKNOWN_TOPIC_OR_PARTITION first.",
		reason:  "kafka-go's Writer does not ask twice.",
		matches: in("Metadata.Topics.ErrorCode .TopicID .Partitions", during("auto-creation"), codes(kerr.UnknownTopicOrPartition, nil)),
	},
	{
		ground:  servesMore,
		subject: "A subscription by regular expression",
		quire:   "Gets its topics in the first assignment. Kafka adds them an epoch later.",
		reason:  "Every broker has all topic names in memory.",
		matches: slices.Concat(
			in("ConsumerGroupHeartbeat.Assignment.Topics", during("regex"), onlyQuireHas, func(m mismatch) bool { return lastKey(m) != "new" }),
			in("ConsumerGroupDescribe.Groups.Epoch .AssignmentEpoch .Members.MemberEpoch ConsumerGroupHeartbeat.MemberEpoch",
				during("regex"), func(m mismatch) bool { return m.kafka == m.quire.(int32)+1 }),
		),
	},
	{
		ground:  servesMore,
		subject: "A batch above `segment.bytes`",
		quire:   "Is stored. Kafka answers RECORD_LIST_TOO_LARGE.",
		reason:  "A ledger is no file, and may pass its size.",
		matches: in(produced+".ErrorCode .BaseOffset .LogStartOffset", during("above-segment-bytes"), codes(kerr.RecordListTooLarge, nil)),
	},
	{
		ground:  servesMore,
		subject: "Bad input on which Kafka throws",
		quire: "Gets a code that names the fault: INVALID_RECORD for data that does not decompress, UNSUPPORTED_COMPRESSION_TYPE " +
			"for an unknown codec, INVALID_REQUEST for an unknown operation on a setting or a topic with neither name nor id, " +
			"UNKNOWN_MEMBER_ID for an OffsetFetch with an epoch and no member. " +
			"A negative limit in a fetch counts as 0, and an unknown isolation level as `read_uncommitted`. A share group with no name has no offsets.",
		reason: "Kafka's answer is UNKNOWN_SERVER_ERROR or, to null records and a resource twice in AlterConfigs, none at all.",
		matches: slices.Concat(
			in(produced+".ErrorCode .ErrorRecords", codes(kerr.UnknownServerError, kerr.InvalidRecord)),
			in(produced+".ErrorCode .LogStartOffset", codes(kerr.UnknownServerError, kerr.UnsupportedCompressionType)),
			in(altered+".ErrorCode", codes(kerr.UnknownServerError, kerr.InvalidRequest)),
			in("Metadata.Topics.ErrorCode .Topic Metadata.ErrorCode", codes(kerr.UnknownServerError, kerr.InvalidRequest)),
			in("OffsetFetch.Groups.ErrorCode", codes(kerr.UnknownServerError, kerr.UnknownMemberID)),
			in(fetchedAll, during("negative-limit")),
			in("DescribeShareGroupOffsets.Groups.ErrorCode .ErrorMessage .Topics", during("nameless-group"), codes(kerr.UnknownServerError, nil)),
			in(listed+".ErrorCode .Offset .LeaderEpoch", during("unknown-isolation"), codes(kerr.UnknownServerError, nil)),
		),
	},
	{
		ground:  servesMore,
		subject: "The default of `group.initial.rebalance.delay.ms`",
		quire:   "0, as in the `server.properties` that Kafka ships, and not 3000",
		reason:  "A new group gets its partitions at once.",
		matches: in(synonyms+".Value", under("group.initial.rebalance.delay.ms#2"), are("3000", "0")),
	},
	{
		ground:  servesMore,
		subject: "A full disk",
		quire:   "Records get KAFKA_STORAGE_ERROR. Reads, commits and deletes go on, and writing resumes by itself.",
		reason:  "Kafka takes the directory offline.",
	},
	{
		ground:  servesMore,
		subject: "Compaction of an idle partition",
		quire:   "`max.compaction.lag.ms` and `delete.retention.ms` take effect with no further write, and a marker's horizon starts a pass sooner. On a full disk anything dirty is compacted.",
		reason:  "They are promises to remove data.",
	},
	{
		ground:  servesMore,
		subject: "`max.decompressed.message.bytes`",
		quire:   "Is checked on Produce only. Kafka also fails look-ups and compaction on stored records above it.",
		reason:  "Records are streamed, so their size does not bound memory.",
	},
	{
		ground:  servesMore,
		subject: "A transaction right behind another",
		quire:   "Waits up to 2 s for the markers before it gets CONCURRENT_TRANSACTIONS.",
		reason:  "It saves the client a back-off.",
	},
	{
		ground:  servesMore,
		subject: "Member epoch -2 without an instance id",
		quire:   "Is taken from a known static member. Kafka answers INVALID_REQUEST.",
		reason:  "franz-go sends it.",
	},
	{
		ground:  servesMore,
		subject: "Classic members alone in a consumer group that may not downgrade",
		quire:   "Their heartbeats drive the assignment.",
		reason:  "Kafka's would stall.",
	},
	{
		ground:  servesMore,
		subject: "SyncGroup while the coordinator loads",
		quire:   "REBALANCE_IN_PROGRESS after 2 s",
		reason:  "The Java client throws on COORDINATOR_LOAD_IN_PROGRESS there.",
	},

	{
		ground:  guarded,
		subject: "`acks=1`",
		quire:   "Waits for the sync, as `acks=all` does.",
		reason:  "Nothing that is acknowledged may be lost.",
	},
	{
		ground:  guarded,
		subject: "Offset deltas out of sequence",
		quire:   "INVALID_RECORD. Kafka stores such a batch unless it is compressed.",
		reason:  "Consumers would see two records at one offset.",
		matches: in(produced+".ErrorCode .BaseOffset .ErrorRecords .ErrorMessage", during("deltas"), codes(nil, kerr.InvalidRecord)),
	},
	{
		ground:  guarded,
		subject: "A cut batch behind a whole one",
		quire:   "INVALID_RECORD. Kafka stores the first, drops the rest and reports success.",
		reason:  "Records that were sent would be acknowledged and lost.",
		matches: in(produced+".ErrorCode .BaseOffset .LogStartOffset .ErrorMessage", during("trailing-bytes", "trailing-stub"), codes(nil, kerr.InvalidRecord)),
	},
	{
		ground:  guarded,
		subject: "A setting that Quire does not have",
		quire:   "Altering it gets INVALID_REQUEST for a broker, and INVALID_CONFIG for a group. Kafka stores any name for a broker.",
		reason:  "A misspelt name, or one of TLS, must not seem to take effect.",
		matches: in(altered+".ErrorCode .ErrorMessage", during("unknown-broker-setting"), codes(nil, kerr.InvalidRequest)),
	},
	{
		ground:  guarded,
		subject: "[Altering settings](settings.md#changing-settings)",
		quire:   "A broker's default is checked as strictly as the topic setting. Appending and subtracting start from the value in effect. `max.connections.per.ip.overrides` takes no host names.",
		reason:  "A change must not turn deletion on unasked, nor wait for DNS.",
	},
	{
		ground:  guarded,
		subject: "DeleteRecords past the start of an open transaction",
		quire:   "The last stable offset moves up to the log's start. Kafka's stays below it.",
		reason:  "A consumer that seeks to it must not be out of range.",
		matches: slices.Concat(
			in(fetched+".LastStableOffset", func(m mismatch) bool {
				start := m.kafkaParent.FieldByName("LogStartOffset").Int()
				return m.kafka.(int64) >= 0 && m.kafka.(int64) < start && m.quire == start
			}),
			in(listed+".Offset", during("stable-offset-deleted"), codes(nil, nil), func(m mismatch) bool { return m.kafka == m.quire.(int64)-1 }),
		),
	},
	{
		ground:  guarded,
		subject: "TxnOffsetCommit under another transactional id",
		quire:   "Is always refused. Kafka takes it if the producer id has already committed to that shard in its open transaction.",
		reason:  "Every commit is checked with its coordinator, so that none is left pending for good.",
		matches: in("TxnOffsetCommit.Topics.Partitions.ErrorCode", during("wrong-transactional-id"), codes(nil, kerr.InvalidProducerIDMapping)),
	},
	{
		ground:  guarded,
		subject: "A group that has never had a member or an offset",
		quire:   "A join or commit that is refused, or a join that has only been given a member id, leaves no empty group to list, describe or delete.",
		reason:  "Such requests store nothing, and a shard remembers at most 4,096 of those ids.",
		matches: slices.Concat(
			in("DescribeGroups.Groups.ErrorCode .ErrorMessage .State", during("never-joined"), codes(nil, kerr.GroupIDNotFound)),
			in("ListGroups.Groups", during("never-joined"), onlyKafkaHas),
			in("DeleteGroups.Groups.ErrorCode", during("never-joined"), codes(nil, kerr.GroupIDNotFound)),
		),
	},
	{
		ground:  guarded,
		subject: "A fetch with more to read than its limits allow",
		quire:   "Is answered at once, even below `min_bytes`.",
		reason:  "Replies shrink while their memory is spent, and waiting would not make them larger.",
	},
	{
		ground:  guarded,
		subject: "A producer's state",
		quire:   "Expires by the broker's clock, and not by its records' timestamps.",
		reason:  "Old timestamps must not switch off deduplication.",
	},
	{
		ground:  guarded,
		subject: "A partition at its [limit of producers](limits.md#producers-and-transactions)",
		quire:   "Forgets those that have been silent for 10 minutes. If there are none, a newcomer gets KAFKA_STORAGE_ERROR, which clients retry.",
		reason:  "A takeover reads a bounded checkpoint, and a producer that is at work must not lose its deduplication.",
	},
	{
		ground:  guarded,
		subject: "A name that a describing request repeats",
		quire:   "Is answered 4 times for groups, transactional ids and a partition's producers, and 100 times for offsets and settings. Further repeats get no answer.",
		reason:  "A small request must not make a reply of any size.",
	},
	{
		ground:  guarded,
		subject: "A batch behind one that was refused as misrouted",
		quire:   "In a cluster, for a minute, a later sequence of a producer that the partition does not know gets OUT_OF_ORDER_SEQUENCE_NUMBER.",
		reason:  "Kafka takes it, and then refuses the first batch for good.",
	},
	{
		ground:  guarded,
		subject: "A live group's change of protocol",
		quire:   "An upgrade keeps what cooperative members say they own. After a downgrade DescribeGroups shows what members hold.",
		reason:  "No partition may have two readers, or none.",
	},
	{
		ground:  guarded,
		subject: "`transaction.partition.verification.enable=false`",
		quire:   "Has no effect.",
		reason:  "A late write would leave a transaction hanging.",
	},
	{
		ground:  guarded,
		subject: "EndTxn 5 from a producer that a successor has fenced by one epoch",
		quire:   "PRODUCER_FENCED. Kafka may take it for a retry, and report success.",
		reason:  "A zombie must not believe that its transaction committed.",
	},
	{
		ground:  guarded,
		subject: "Fetch sessions",
		quire:   "Are also limited in their total of partitions. One that outgrows it gets FETCH_SESSION_ID_NOT_FOUND.",
		reason:  "Their memory is part of the node's budget.",
	},
	{
		ground:  guarded,
		subject: "The size of a request",
		quire:   "One may create 10,000 topics or 100,000 partitions, and a reply names at most 1,024 bad records. See also [bad input](#bad-input) and [groups](groups.md).",
		reason:  "No request may exhaust a node's memory.",
	},
}

func ascendsInQuire(m mismatch) bool {
	_, reordered := m.quire.(order)
	return reordered && slices.IsSortedFunc(m.quireParent.Interface().(kmsg.FetchResponseTopicPartition).AbortedTransactions,
		func(a, b kmsg.FetchResponseTopicPartitionAbortedTransaction) int {
			return cmp.Compare(a.FirstOffset, b.FirstOffset)
		})
}

func beginsAfterTheRecords(m mismatch) bool {
	first := m.kafka.(kmsg.FetchResponseTopicPartitionAbortedTransaction).FirstOffset
	batches := decodeRecords(m.kafkaParent.FieldByName("RecordBatches").Bytes()).Batches
	return !slices.ContainsFunc(batches, func(b storedBatch) bool { return b.FirstOffset >= first })
}
