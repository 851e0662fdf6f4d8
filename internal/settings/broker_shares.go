package settings

import "time"

const (
	shareSessionTimeout     = "group.share.session.timeout.ms"
	shareHeartbeatInterval  = "group.share.heartbeat.interval.ms"
	shareAssignmentInterval = "group.share.assignment.interval.ms"
	lockDuration            = "group.share.record.lock.duration.ms"
	deliveryLimit           = "group.share.delivery.count.limit"
	maxLocks                = "group.share.partition.max.record.locks"
)

// ShareAssignor is the one way in which a share group's partitions are assigned.
const ShareAssignor = "simple"

var shareTable = []brokerSetting{
	honouredBroker(shareSessionTimeout, intFrom(1), "45000", "A member of a share group that is silent for this long is removed.", nil),
	groupBound("group.share.min.session.timeout.ms", intFrom(1), "45000"),
	groupBound("group.share.max.session.timeout.ms", intFrom(1), "60000"),
	honouredBroker(shareHeartbeatInterval, intFrom(1), "5000", "How often members of a share group are told to send a heartbeat.", nil),
	groupBound("group.share.min.heartbeat.interval.ms", intFrom(1), "5000"),
	groupBound("group.share.max.heartbeat.interval.ms", intFrom(1), "15000"),
	honouredBroker(shareAssignmentInterval, intFrom(0), "1000", "The least time between two assignments of a share group.", nil),
	groupBound("group.share.min.assignment.interval.ms", intFrom(0), "0"),
	groupBound("group.share.max.assignment.interval.ms", intFrom(0), "15000"),
	honouredBroker(lockDuration, milliseconds(time.Second, time.Hour), "30000",
		"How long a member of a share group has to acknowledge a record, before it is delivered again.", nil),
	groupBound("group.share.min.record.lock.duration.ms", milliseconds(time.Second, 30*time.Second), "15000"),
	groupBound("group.share.max.record.lock.duration.ms", milliseconds(30*time.Second, time.Hour), "60000"),
	honouredBroker(deliveryLimit, wholeNumbers(Int, 2, 10), "5", "How often a share group is given a record before that is given up.", nil),
	groupBound("group.share.min.delivery.count.limit", wholeNumbers(Int, 2, 5), "2"),
	groupBound("group.share.max.delivery.count.limit", wholeNumbers(Int, 5, 25), "10"),
	honouredBroker(maxLocks, wholeNumbers(Int, 100, 10_000), "2000",
		"Under shared, how far delivery runs ahead of a partition's oldest unacknowledged record. Under key_shared, how many records are in flight.", nil),
	groupBound("group.share.min.partition.max.record.locks", wholeNumbers(Int, 100, 2000), "100"),
	groupBound("group.share.max.partition.max.record.locks", wholeNumbers(Int, 2000, 10_000), "4000"),
	honouredBroker("group.share.max.size", wholeNumbers(Int, 1, 1000), "200", "The most members in a share group.",
		func(b *BrokerValues, v value) { b.ShareGroupMaxSize = int(v.number) }),
	honouredBroker("group.share.max.share.sessions", intFrom(1), "2000", "The most members of share groups that fetch from one broker.",
		func(b *BrokerValues, v value) { b.ShareSessions = int(v.number) }),
	honouredBroker("errors.deadletterqueue.auto.create.topics.enable", boolean, "false",
		"Whether a share group's dead-letter topic is created if it is missing.",
		func(b *BrokerValues, v value) { b.CreateDeadLetterTopics = v.isTrue() }),
	honouredBroker("errors.deadletterqueue.topic.name.prefix", anyText, "dlq.", "What the name of a dead-letter topic must start with.",
		func(b *BrokerValues, v value) { b.DeadLetterPrefix = v.text }),
	{setting: setting{
		name: "group.share.assignors", domain: listOf("a list", func([]string) bool { return true }), initial: ShareAssignor,
		support: pinned, doc: "Quire loads no Java classes.",
	}},
	inertBroker("share.coordinator.cached.buffer.max.bytes", intFrom(524288), "1048588", noShareCoordinator),
	inertBroker("share.coordinator.state.topic.min.isr", shortFrom(1), "2", noShareCoordinator),
	inertBroker("share.coordinator.state.topic.num.partitions", intFrom(1), "50", noShareCoordinator),
	inertBroker("share.coordinator.state.topic.replication.factor", shortFrom(1), "3", noShareCoordinator),
}

const noShareCoordinator = "A share group's progress is kept by its group coordinator."

func groupBound(name string, d domain, initial string) brokerSetting {
	return honouredBroker(name, d, initial, "Bounds the setting of a group.", nil)
}

func milliseconds(least, most time.Duration) domain {
	return wholeNumbers(Int, least.Milliseconds(), most.Milliseconds())
}
