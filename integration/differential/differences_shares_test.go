package differential

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
)

const (
	sharedPartitions = "ShareFetch.Topics.Partitions"
	shareStarts      = "DescribeShareGroupOffsets.Groups.Topics.Partitions"
)

var shareDifferences = []difference{
	{
		ground:  forced,
		subject: "FindCoordinator with a share key",
		quire:   "INVALID_REQUEST. Only Kafka's brokers ask.",
		reason:  "A share group's progress is kept by its group coordinator.",
		matches: in("FindCoordinator.Coordinators.ErrorCode .ErrorMessage .NodeID .Host .Port", during("share-key"), codes(nil, kerr.InvalidRequest)),
	},

	{
		ground:  servesMore,
		subject: "A topic that is new to a share group",
		quire:   "Its partitions are in the first assignment. Kafka adds them an epoch later.",
		reason:  "No share coordinator has to prepare them.",
		matches: slices.Concat(
			in("ShareGroupHeartbeat.Assignment.TopicPartitions", during("first-assignment"), onlyQuireHas, func(m mismatch) bool { return lastKey(m) != "new" }),
			in("ShareGroupDescribe.Groups.GroupEpoch .AssignmentEpoch .Members.MemberEpoch ShareGroupHeartbeat.MemberEpoch",
				during("first-assignment"), func(m mismatch) bool { return m.kafka == m.quire.(int32)+1 }),
		),
	},
	{
		ground:  servesMore,
		subject: "A share heartbeat with the epoch before",
		quire:   "Gets the assignment again, even if that is unchanged.",
		reason:  "The member has missed a reply, which may have held it.",
		matches: in("ShareGroupHeartbeat.Assignment", during("lost-reply"), func(m mismatch) bool { return m.kafka == null }),
	},
	{
		ground:  servesMore,
		subject: "The start offset in DescribeShareGroupOffsets",
		quire:   "Is the oldest record that is not done with. Kafka's may be older, with the same lag.",
		reason:  "Kafka stores the start as it was before the acknowledgements that it stores with it.",
		matches: in(shareStarts+".StartOffset", codes(nil, nil), func(m mismatch) bool {
			return 0 <= m.kafka.(int64) && m.kafka.(int64) < m.quire.(int64)
		}),
	},
	{
		ground:  servesMore,
		subject: "A ShareFetch that waits",
		quire:   "Is woken by records that a closing session releases. It returns early if its member's own unacknowledged records hold delivery back.",
		reason:  "Kafka's waits its time out, and a client sends no acknowledgement meanwhile.",
	},

	{
		ground:  guarded,
		subject: "A ShareFetch behind the log's start",
		quire:   "Acquires from that start on. Kafka first sends an empty reply, and then the deleted records in the start's batch too.",
		reason:  "A record that was deleted must not be delivered.",
		matches: in(sharedPartitions+".AcquiredRecords", during("deleted-records"), func(m mismatch) bool {
			return onlyKafkaHas(m) && lastKey(m) == "17" || onlyQuireHas(m) && lastKey(m) == "18"
		}),
	},
	{
		ground:  guarded,
		subject: "Where a share group starts in a partition",
		quire:   "Is stored at the first fetch, and DescribeShareGroupOffsets shows it. Kafka has -1 until the first acknowledgement.",
		reason:  "After a fail-over, `latest` would be worked out anew and skip records.",
		matches: in(shareStarts+".StartOffset .Lag", during("first-fetch"), func(m mismatch) bool { return m.kafka == int64(-1) && m.quire.(int64) >= 0 }),
	},
	{
		ground:  guarded,
		subject: "A share group whose coordinator cannot be reached",
		quire:   "No reply delivers records or confirms acknowledgements. Kafka goes on delivering.",
		reason:  "A deposed owner must not hand out what its successor has had acknowledged.",
	},
	{
		ground:  guarded,
		subject: "A dead letter that fails for a passing reason",
		quire:   "Is tried again, and holds the group's start back meanwhile. Kafka gives the record up after a few tries.",
		reason:  "A record must not vanish without its letter.",
	},
}
