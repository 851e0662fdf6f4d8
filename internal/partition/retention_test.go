package partition

import (
	"testing"
	"time"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/settings"
)

func TestRetainedFrom(t *testing.T) {
	now := time.UnixMilli(1000)
	extents := []ledger.Extent{
		{First: 0, End: 10, Bytes: 100, MaxTime: 100},
		{First: 10, End: 10, MaxTime: entry.NoTime, WrittenAt: now},
		{First: 10, End: 20, Bytes: 100, MaxTime: entry.NoTime, WrittenAt: time.UnixMilli(500)},
		{First: 20, End: 30, Bytes: 100, MaxTime: 200},
	}
	for name, tc := range map[string]struct {
		topic settings.Topic
		want  int64
	}{
		"unlimited":                      {settings.Topic{Delete: true, RetentionMs: -1, RetentionBytes: -1}, 0},
		"compacted only":                 {settings.Topic{Compact: true}, 0},
		"just in time":                   {settings.Topic{Delete: true, RetentionMs: 900, RetentionBytes: -1}, 0},
		"a young ledger shields the old": {settings.Topic{Delete: true, RetentionMs: 600, RetentionBytes: -1}, 10},
		"all too old":                    {settings.Topic{Delete: true, RetentionMs: 499, RetentionBytes: -1}, 30},
		"never below the size limit":     {settings.Topic{Delete: true, RetentionMs: -1, RetentionBytes: 101}, 10},
		"exactly at the size limit":      {settings.Topic{Delete: true, RetentionMs: -1, RetentionBytes: 100}, 20},
	} {
		tc.topic.RetainByTime = true
		if got := retainedFrom(extents, &tc.topic, now, 0); got != tc.want {
			t.Errorf("%s: retained from %d, want %d", name, got, tc.want)
		}
	}
}

func TestOnlyALastLedgerThatNeverHeldRecordsOutlivesTheStart(t *testing.T) {
	for name, tc := range map[string]struct {
		extents []ledger.Extent
		dead    bool
	}{
		"none":                     {nil, false},
		"partly deleted":           {[]ledger.Extent{{First: 0, End: 11}}, false},
		"emptied by DeleteRecords": {[]ledger.Extent{{First: 0, End: 10}}, true},
		"only a checkpoint":        {[]ledger.Extent{{First: 10, End: 10}}, false},
		"a superseded checkpoint":  {[]ledger.Extent{{First: 10, End: 10}, {First: 10, End: 11}}, true},
	} {
		if got := hasDeadLedger(tc.extents, 10); got != tc.dead {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestRetentionDeletesOnlyWhatTheCommittedSettingsLetGo(t *testing.T) {
	o := newOwners(t)
	p := o.hold(0) // Its settings stay at the defaults, as they would on a view that lags.
	a := &awaitedAppend{done: make(chan struct{})}
	a.Batch, a.Waiter = header(-1, -1, -1, 1), a
	p.Append(&a.Append)
	o.must(a.outcome())

	broker, err := settings.NewBroker(nil)
	o.must(err)
	broker.Follow(1, func() *metapb.BrokerSettings { return o.meta.View().BrokerSettings() })
	m := &Manager{cfg: Config{Meta: o.meta, Settings: broker}}
	wantStartAfter := func(change *metapb.Command, want int64) {
		t.Helper()
		_, err := o.meta.Propose(t.Context(), change)
		o.must(err)
		o.must(m.retain(t.Context(), p, time.Now().AddDate(1, 0, 0), 0))
		if got := o.meta.View().Chain(p.id).Start; got != want {
			t.Fatalf("after %v the partition starts at %d, want %d", change, got, want)
		}
	}
	wantStartAfter(&metapb.Command{Kind: &metapb.Command_SetBrokerSettings{SetBrokerSettings: &metapb.SetBrokerSettings{
		Values: map[string]string{"log.retention.ms": "-1"},
	}}}, 0)
	for start, retention := range []string{"-1", "1000"} {
		wantStartAfter(&metapb.Command{Kind: &metapb.Command_AlterTopic{AlterTopic: &metapb.AlterTopic{
			TopicId: o.topic.Id, Set: map[string]string{"retention.ms": retention},
		}}}, int64(start))
	}
}
