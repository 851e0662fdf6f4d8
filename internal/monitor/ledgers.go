package monitor

import "github.com/quiremq/quire/internal/ledger"

var (
	cacheBytes  = describe("quire_cache_bytes", "Memory that a cache of records holds.", "cache")
	cacheLimit  = describe("quire_cache_limit_bytes", "The most that it may hold.", "cache")
	readBytes   = describe("quire_read_bytes_total", "Bytes of records that were read, by where they were found.", "source")
	repaired    = describe("quire_repair_copied_bytes_total", "Bytes that repair has written to bookies, counting each copy.")
	repairQueue = describe("quire_repair_queued_ledgers", "Ledgers that repair is at work on, or that wait for their turn.")
	repairLimit = describe("quire_repair_limit_bytes_per_second", "The setting quire.repair.bytes.per.second, as it is in force here.")

	tierBytes = describe("quire_tier_bytes",
		"Bytes of this broker's partitions on the bookies (local) and in the object store (remote), counting one copy in each.", "tier")
	uploadLagBytes   = describe("quire_tier_upload_lag_bytes", "Bytes that are due for upload.")
	uploadLagSeconds = describe("quire_tier_upload_lag_seconds", "Time since the oldest ledger that is due for upload was closed.")
	uploadsFailing   = describe("quire_tier_uploads_failing", "1 if the last upload failed, and otherwise 0.")
	damagedLedgers   = describe("quire_tier_damaged_ledgers", "Ledgers that a read has found damaged or missing in the object store.")
)

func collectLedgers(out *series, stats ledger.Stats, repairBytesPerSecond int64) {
	for cache, bytes := range map[string]int64{"tail": stats.TailCacheBytes, "read_ahead": stats.ReadAheadBytes} {
		out.gauge(cacheBytes, float64(bytes), cache)
		out.gauge(cacheLimit, float64(stats.CacheLimitBytes), cache)
	}
	out.counter(readBytes, stats.FromTailCache, "tail_cache")
	out.counter(readBytes, stats.FromReadAhead, "read_ahead")
	out.counter(readBytes, stats.FromBookies, "bookie")
	out.counter(readBytes, stats.FromObjects, "object_store")
	out.counter(repaired, stats.RepairedBytes)
	out.gauge(repairQueue, float64(stats.RepairQueue))
	out.gauge(repairLimit, float64(repairBytesPerSecond))
}

func collectTiers(out *series, stats ledger.TierStats) {
	out.gauge(tierBytes, float64(stats.LocalBytes), "local")
	out.gauge(tierBytes, float64(stats.RemoteBytes), "remote")
	out.gauge(uploadLagBytes, float64(stats.LagBytes))
	out.gauge(uploadLagSeconds, stats.Lag.Seconds())
	out.flag(uploadsFailing, stats.Failure != "")
	out.gauge(cacheBytes, float64(stats.CacheBytes), "object_store")
	out.gauge(cacheLimit, float64(stats.CacheLimitBytes), "object_store")
	out.gauge(damagedLedgers, float64(stats.DamagedLedgers))
}
