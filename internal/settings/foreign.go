package settings

import "math"

// Settings are stored as text, so a newer release can store a name or a value that this one does not
// know. That may be all that keeps a topic's records, and a default in its place could delete them.

// hold has the topic keep every record, on account of a setting that this release cannot read.
func (t *Topic) hold(foreign string) {
	t.HeldFor = foreign
	t.RetentionMs, t.RetentionBytes, t.RetainByTime = -1, -1, true
	t.MinCompactionLagMs, t.MaxCompactionLagMs, t.DeleteRetentionMs = math.MaxInt64, math.MaxInt64, math.MaxInt64
	t.Tiering.DeleteOnDisable = false
	if t.EvictBacklog {
		t.BacklogQuotaBytes = -1
	}
}

// Cleaned reports whether compaction may remove the topic's records. The lags of a held
// topic would not stop it, as tombstones in clean ledgers already carry their deadlines.
func (t *Topic) Cleaned() bool { return t.Compact && t.HeldFor == "" }

// leftOut returns the name of a stored broker setting that was not parsed, or "".
func leftOut(stored map[string]string, parsed map[string]value) (name string) {
	for key := range stored {
		if _, ok := parsed[key]; !ok {
			name = max(name, key)
		}
	}
	return name
}
