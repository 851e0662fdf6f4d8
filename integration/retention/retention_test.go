package retention_test

import (
	"testing"
	"time"
)

func TestRetentionByTimeDeletesWholeLedgersOldestFirst(t *testing.T) {
	f := start(t)
	longAgo := time.Now().Add(-2 * time.Hour)
	f.create("kept", "retention.ms", "-1")
	f.create("compacted", "retention.ms", "1", "cleanup.policy", "compact")
	f.create("mixed", "retention.ms", "3600000")
	f.create("expired", "retention.ms", "3600000")
	f.produce("kept", 4, longAgo)
	f.produce("compacted", 4, longAgo)
	f.produce("mixed", 1, time.Now())
	f.produce("mixed", 6, longAgo)
	f.produce("expired", 7, longAgo)

	f.awaitBounds("expired", 7, 7)
	f.produce("expired", 2, time.Now())
	f.expectRecords("expired", 7, 9)
	f.expectRecords("kept", 0, 4)
	f.expectRecords("compacted", 0, 4)
	f.expectRecords("mixed", 0, 7)
}

func TestOffsetsOutliveTheirDataAndACrash(t *testing.T) {
	f := start(t)
	f.create("events", "retention.ms", "1")
	f.produce("events", 2, time.Now())
	f.awaitBounds("events", 2, 2)
	f.Kill()
	f.Restart()
	f.awaitBounds("events", 2, 2)
	f.produce("events", 1, time.Now())
	f.awaitBounds("events", 3, 3)
}

func TestRetentionBySizeKeepsAtLeastTheLimitAndFreesTheRest(t *testing.T) {
	f := start(t)
	f.create("events", "retention.bytes", "2097152")
	f.produce("events", 600, time.Now())
	// Two ledgers of three records are under the limit, so a third stays.
	f.awaitBounds("events", 591, 600)
	f.awaitDiskBelow(48 * mib)
	f.expectRecords("events", 591, 600)
}

func TestDeletingATopicFreesItsShareOfFilesItSharedWithAnother(t *testing.T) {
	f := start(t)
	f.create("large")
	f.create("small")
	for range 30 {
		f.produce("large", 15, time.Now())
		f.produce("small", 1, time.Now())
	}
	if used := f.diskUsed(); used < 480*recordBytes {
		t.Fatalf("480 records take only %d bytes", used)
	}
	_, err := f.admin.DeleteTopic(f.ctx(), "large")
	must(t, err)
	f.awaitDiskBelow(48 * mib)
	f.Kill()
	f.Restart()
	f.expectRecords("small", 0, 30)
}
