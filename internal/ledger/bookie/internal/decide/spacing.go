package decide

import "time"

const (
	// spacingWindow is how long each rate is measured.
	spacingWindow = 50 * time.Millisecond
	// Spacing ends when the rate of records falls below this share of what it was without.
	spacingKeeps = 0.85
	// After spacedWindows the rate without spacing is measured again.
	spacedWindows = 40
	// Each trial in a row that slows the writers doubles the wait for the next, up to this many windows.
	maxRestWindows = 128
)

// Spacing decides whether groups keep an interval between their starts.
//
// A quick disk syncs a stream of small adds almost one by one. Every sync then
// brings its own wake-ups, replies and fetches, and waiting for a core makes the
// tail latency. An interval lets adds share all that. But writers that wait for
// their answers would be slowed, and the bookie cannot see who waits. So it
// tries, and keeps the interval only while as many records arrive as before.
type Spacing struct {
	// Interval is the time between the starts of spaced groups.
	Interval time.Duration

	// The window so far.
	began          time.Time
	groups, shared int
	records        int64

	// spacedLeft counts down the windows of spacing, and restLeft those before the next trial.
	spacedLeft, restLeft, rest int
	unspacedRate               float64
}

// Started notes a group, and returns the time before which the next small one should not start.
func (s *Spacing) Started(now time.Time, adds int, records int64) time.Time {
	if elapsed := now.Sub(s.began); elapsed >= spacingWindow {
		s.judge(elapsed)
		s.began, s.groups, s.shared, s.records = now, 0, 0, 0
	}
	s.groups++
	s.records += records
	if adds > 1 {
		s.shared++
	}
	if s.spacedLeft == 0 {
		return time.Time{}
	}
	return now.Add(s.Interval)
}

func (s *Spacing) judge(elapsed time.Duration) {
	rate := float64(s.records) / elapsed.Seconds()
	switch {
	case s.spacedLeft > 0 && rate < spacingKeeps*s.unspacedRate:
		s.spacedLeft, s.restLeft, s.rest = 0, s.rest, min(2*s.rest+1, maxRestWindows)
	case s.spacedLeft > 0:
		if s.spacedLeft--; s.spacedLeft < spacedWindows-2 {
			s.rest = 0
		}
	case s.restLeft > 0:
		s.restLeft--
	// A lone writer's adds share no group, and nothing would join them.
	case time.Duration(s.groups)*s.Interval > elapsed && s.shared > s.groups/8:
		s.spacedLeft, s.unspacedRate = spacedWindows, rate
	}
}
