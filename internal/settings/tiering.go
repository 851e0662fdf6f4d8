package settings

import (
	"math"
	"time"
)

// The topic settings that turn tiering on, and that stop its uploads.
const (
	RemoteStorage = "remote.storage.enable"
	CopyDisabled  = "remote.log.copy.disable"
)

const (
	localRetentionMs    = "local.retention.ms"
	localRetentionBytes = "local.retention.bytes"
	copyLagMs           = "remote.copy.lag.ms"
	copyLagBytes        = "remote.copy.lag.bytes"
	deleteOnDisable     = "remote.log.delete.on.disable"
	objectStoreExists   = "remote.log.storage.system.enable"
	// asRetention, as a local retention, stands for the topic's whole retention.
	asRetention = -2

	noTieringPools = "Uploads and downloads are bounded by memory: see --memory."
)

// Tiering is when a topic's ledgers move to the object store. A limit of -1 is none.
type Tiering struct {
	Enabled, CopyDisabled bool
	// DeleteOnDisable is set only if the topic itself both turns tiering off and asks for the deletion.
	DeleteOnDisable     bool
	localMs, localBytes int64
	// A ledger is uploaded at either lag, or else when it is due to leave the disks.
	CopyLagMs, CopyLagBytes int64
}

// Offload is a broker's part in tiering.
type Offload struct {
	Gather, FetchWait time.Duration
	// BytesPerSecond is 0 where there is no limit.
	BytesPerSecond int64
}

// LocalRetention returns how much of a tiered topic the bookies keep. A limit of -1 is none.
func (t *Topic) LocalRetention() (ms, bytes int64) {
	if ms = t.Tiering.localMs; ms == asRetention {
		ms = t.RetentionMs
	}
	if bytes = t.Tiering.localBytes; bytes == asRetention {
		bytes = t.RetentionBytes
	}
	return ms, bytes
}

var tieringTopicTable = []topicSetting{
	{
		setting: setting{name: RemoteStorage, domain: boolean, initial: "false",
			doc: "Closed ledgers are copied to the object store, and leave the bookies after the local retention. It needs --offload-url."},
		apply: func(t *Topic, v value) { t.Tiering.Enabled = v.isTrue() },
	},
	{
		setting: setting{name: localRetentionMs, domain: longFrom(asRetention), initial: "-2",
			doc: "The bookies drop an uploaded ledger once its newest record is this old. -2 stands for retention.ms, and -1 sets no limit."},
		broker: "log.local.retention.ms",
		apply:  func(t *Topic, v value) { t.Tiering.localMs = v.number },
	},
	{
		setting: setting{name: localRetentionBytes, domain: longFrom(asRetention), initial: "-2",
			doc: "The bookies drop an uploaded ledger while they hold this many later bytes of its partition. -2 stands for retention.bytes, and -1 sets no limit."},
		broker: "log.local.retention.bytes",
		apply:  func(t *Topic, v value) { t.Tiering.localBytes = v.number },
	},
	{
		setting: setting{name: copyLagMs, domain: longFrom(-1), initial: "0",
			doc: "A closed ledger is uploaded once its newest record is this old. -1 waits for the local retention."},
		broker: "log.remote.copy.lag.ms",
		apply:  func(t *Topic, v value) { t.Tiering.CopyLagMs = v.number },
	},
	{
		setting: setting{name: copyLagBytes, domain: longFrom(-1), initial: "-1",
			doc: "A closed ledger is also uploaded once this many bytes follow it. -1 waits for the local retention."},
		broker: "log.remote.copy.lag.bytes",
		apply:  func(t *Topic, v value) { t.Tiering.CopyLagBytes = v.number },
	},
	{
		setting: setting{name: CopyDisabled, domain: boolean, initial: "false",
			doc: "Nothing more is uploaded. What is in the object store is still read."},
		apply: func(t *Topic, v value) { t.Tiering.CopyDisabled = v.isTrue() },
	},
	{
		setting: setting{name: deleteOnDisable, domain: boolean, initial: "false",
			doc: "While the topic itself has remote.storage.enable=false, records that are only in the object store are deleted, with all before them. " +
				"A namespace cannot make it a default."},
		apply: func(t *Topic, v value) { t.Tiering.DeleteOnDisable = v.isTrue() },
	},
}

var tieringTable = []brokerSetting{
	honouredBroker("remote.log.manager.task.interval.ms", longFrom(1), "30000",
		"How long a small ledger waits for others to share an object with.",
		func(b *BrokerValues, v value) { b.Offload.Gather = v.duration(time.Millisecond) }),
	honouredBroker("remote.log.manager.copy.max.bytes.per.second", longFrom(1), maxLong,
		"The most that a broker uploads to the object store.",
		func(b *BrokerValues, v value) { b.Offload.BytesPerSecond = v.number % math.MaxInt64 }),
	honouredBroker("remote.fetch.max.wait.ms", intFrom(1), "500",
		"How long a fetch that has records of other partitions waits for the object store. One that has none waits twice as long.",
		func(b *BrokerValues, v value) { b.Offload.FetchWait = v.duration(time.Millisecond) }),

	reportedBroker(objectStoreExists, Boolean, "--offload-url", func(n Node) (string, bool) { return "true", n.objectStore }),

	inertBroker("remote.list.offsets.request.timeout.ms", longFrom(1), "30000", "A look-up waits 10 s for an object store that delivers nothing."),
	inertBroker("remote.log.index.file.cache.total.size.bytes", longFrom(1), "1073741824", "Indexes share a cache with records: see --memory."),
	inertBroker("remote.log.manager.copier.thread.pool.size", intFrom(1), "10", noTieringPools),
	inertBroker("remote.log.manager.expiration.thread.pool.size", intFrom(1), "10", noThreadPools),
	inertBroker("remote.log.manager.fetch.max.bytes.per.second", longFrom(1), maxLong, "Consumers' quotas cover both tiers."),
	inertBroker("remote.log.manager.follower.thread.pool.size", intFrom(1), "2", noFollowers),
	inertBroker("remote.log.reader.threads", intFrom(1), "10", noTieringPools),
}
