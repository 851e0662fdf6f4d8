package settings

import "time"

var transactionTable = []brokerSetting{
	honouredBroker("transaction.max.timeout.ms", intFrom(1), "900000",
		"The longest time-out that a producer may ask for.",
		func(b *BrokerValues, v value) { b.TransactionMaxTimeout = v.duration(time.Millisecond) }),
	honouredBroker("transaction.abort.timed.out.transaction.cleanup.interval.ms", intFrom(1), "10000",
		"How often transactions that have timed out are aborted.",
		func(b *BrokerValues, v value) { b.TransactionTimeoutCheckInterval = v.duration(time.Millisecond) }),
	honouredBroker("transactional.id.expiration.ms", intFrom(1), "604800000",
		"A transactional id that has been idle for this long is forgotten.",
		func(b *BrokerValues, v value) { b.TransactionalIDExpiration = v.duration(time.Millisecond) }),
	honouredBroker("transaction.remove.expired.transaction.cleanup.interval.ms", intFrom(1), "3600000",
		"How often such ids are looked for.",
		func(b *BrokerValues, v value) { b.TransactionalIDCheckInterval = v.duration(time.Millisecond) }),
	honouredBroker("transaction.state.log.num.partitions", wholeNumbers(Int, 1, MaxNewPartitions), "50",
		"The shards that transactional ids are spread over. It counts only at a cluster's first transaction.",
		func(b *BrokerValues, v value) { b.TransactionShards = int32(v.number) }),
	inertBroker("transaction.state.log.min.isr", intFrom(1), "2", stateLogs),
	inertBroker("transaction.state.log.replication.factor", shortFrom(1), "3", stateLogs),
	inertBroker("transaction.partition.verification.enable", boolean, "true", "Every transactional write is verified."),
}
