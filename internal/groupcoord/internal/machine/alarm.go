package machine

import (
	"container/heap"
	"time"
)

// NextAlarm returns when the machine next needs a Tick, or zero for never.
func (m *Machine) NextAlarm() time.Time {
	if len(m.alarms) == 0 {
		return time.Time{}
	}
	return m.alarms[0].alarm
}

// Tick acts on the deadlines that have passed.
type Tick struct{}

func (Tick) run(s *step) {
	var due []*group
	for len(s.alarms) > 0 && !s.alarms[0].alarm.After(s.Now) {
		due = append(due, s.alarms[0])
		s.clearAlarm(s.alarms[0])
	}
	for _, g := range due {
		g.membership().tick(s, g)
		s.settle(g)
	}
}

// wakeBy makes sure that the group is ticked no later than at, unless that is
// zero. Alarms are never put off: a heartbeat leaves the heap alone, and the
// early tick that follows finds the true deadline.
func (m *Machine) wakeBy(g *group, at time.Time) {
	switch {
	case at.IsZero():
	case g.alarm.IsZero():
		g.alarm = at
		heap.Push(&m.alarms, g)
	case at.Before(g.alarm):
		g.alarm = at
		heap.Fix(&m.alarms, g.alarmIndex)
	}
}

func (m *Machine) clearAlarm(g *group) {
	if !g.alarm.IsZero() {
		heap.Remove(&m.alarms, g.alarmIndex)
		g.alarm = time.Time{}
	}
}

// passed reports whether a deadline is set and has come.
func (s *step) passed(deadline time.Time) bool {
	return !deadline.IsZero() && !deadline.After(s.Now)
}

// alarmHeap holds the groups that have an alarm, earliest first.
type alarmHeap []*group

func (h alarmHeap) Len() int           { return len(h) }
func (h alarmHeap) Less(i, j int) bool { return h[i].alarm.Before(h[j].alarm) }

func (h alarmHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].alarmIndex, h[j].alarmIndex = i, j
}

func (h *alarmHeap) Push(x any) {
	g := x.(*group)
	g.alarmIndex = len(*h)
	*h = append(*h, g)
}

func (h *alarmHeap) Pop() any {
	last := len(*h) - 1
	g := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return g
}
