package decide

import (
	"testing"
	"time"
)

// spacedRun plays ten seconds of groups on a disk that syncs in 200 µs. arrived
// gives the adds that wait at the start of a group, by the time since the last.
func spacedRun(s *Spacing, now *time.Time, arrived func(time.Duration) int) (groups, adds int) {
	const sync = 200 * time.Microsecond
	for end, since := now.Add(10*time.Second), sync; now.Before(end); *now = now.Add(since) {
		n := arrived(since)
		since = max(sync, s.Started(*now, n, int64(n)).Sub(*now))
		groups, adds = groups+1, adds+n
	}
	return groups, adds
}

func steadyStream(since time.Duration) int { return int(since / (100 * time.Microsecond)) }

func TestASteadyStreamSharesItsSyncs(t *testing.T) {
	s, now := Spacing{Interval: time.Millisecond}, time.Unix(1, 0)
	if groups, adds := spacedRun(&s, &now, steadyStream); groups > 11_500 || adds < 99_900 {
		t.Errorf("%d adds took %d groups", adds, groups)
	}
}

func TestWritersThatWaitForTheirAnswersAreNotSlowed(t *testing.T) {
	for writers, least := range map[int]int{1: 50_000, 2: 96_000, 16: 768_000} {
		s, now := Spacing{Interval: time.Millisecond}, time.Unix(1, 0)
		if _, adds := spacedRun(&s, &now, func(time.Duration) int { return writers }); adds < least {
			t.Errorf("%d writers made %d adds, want %d", writers, adds, least)
		}
	}
}

func TestSpacingFollowsAChangeOfLoad(t *testing.T) {
	s, now := Spacing{Interval: time.Millisecond}, time.Unix(1, 0)
	spacedRun(&s, &now, steadyStream)
	// Spaced, these writers are as quick as the stream was.
	if _, adds := spacedRun(&s, &now, func(time.Duration) int { return 10 }); adds < 400_000 {
		t.Errorf("the writers made %d adds", adds)
	}
	spacedRun(&s, &now, steadyStream)
	if groups, _ := spacedRun(&s, &now, steadyStream); groups > 11_500 {
		t.Errorf("the stream took %d groups", groups)
	}
}
