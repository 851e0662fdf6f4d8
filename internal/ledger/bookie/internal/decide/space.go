package decide

const (
	mib = 1 << 20
	// MinDiskBytes is the smallest cap under which a bookie can store data and still clean.
	MinDiskBytes = 32 * mib
)

// Class says how deep into the reserve a write may go.
type Class uint8

// The classes, from the first to be refused to the last.
const (
	Ordinary Class = iota
	Reserved
	// duplicate probably needs no space, and is refused only once it is known to.
	duplicate
	Fencing
	Cleaning
	classCount
)

// Measurement is the state of the disk at one moment.
type Measurement struct {
	// Cap is the most that the bookie may use, or 0 for no such limit.
	Cap int64
	// Used is what counts against the cap, without space that holds no data yet.
	Used int64
	// Total and Free describe the file system. Free includes the spare files.
	Total, Free int64
	// Ahead is allocated to the log and not yet written.
	Ahead int64
	// Appended is the total of bytes that Space.Wrote has been or is about to be given.
	Appended int64
}

// Space decides whether a write fits. Between measurements it counts what was
// written and promised.
type Space struct {
	// ceilings holds, for each class, the value that appended may reach.
	ceilings          [classCount]int64
	appended, claimed int64
	capacity          int64
	hasRoom           bool
	measured          bool
}

func clamp(n, low, high int64) int64 { return min(max(n, low), high) }

// Measure replaces the estimate by the facts.
func (s *Space) Measure(m Measurement) {
	s.capacity = m.Total
	if m.Cap > 0 {
		s.capacity = min(m.Cap, m.Total)
	}
	reserve := clamp(s.capacity/8, 8*mib, 512*mib)
	// The last of the file system is for Raft, the index and the fences that a restart needs.
	keep := clamp(m.Total/64, 2*mib, 16*mib)
	underCap := [classCount]int64{Ordinary: reserve, Reserved: reserve / 2, Fencing: reserve / 4}
	onDisk := [classCount]int64{Ordinary: keep + reserve, Reserved: 2 * keep, Fencing: mib, Cleaning: keep}
	for class := range classCount {
		room := m.Free - onDisk[class]
		if class != Ordinary {
			// What is allocated already can be written however full the disk is.
			room = max(room, 0)
		}
		room += m.Ahead
		if m.Cap > 0 {
			// The newest file may be allocated to its full size at any time.
			room = min(room, m.Cap-m.Used-s.FileBytes()-underCap[class])
		}
		s.ceilings[class] = m.Appended + room
	}
	// At start-up there is no earlier refusal to be slow in leaving.
	s.hasRoom = s.hasRoom || !s.measured
	s.measured = true
	s.update()
}

// Capacity returns the size of the file system, or the cap if that is less.
func (s *Space) Capacity() int64 { return s.capacity }

// Room returns the bytes that a class may still write.
func (s *Space) Room(class Class) int64 { return s.ceilings[class] - s.appended - s.claimed }

// HasRoom turns false a margin before ordinary adds are refused, so that those
// already on their way fit, and true again only well above that point.
func (s *Space) HasRoom() bool { return s.hasRoom }

func (s *Space) update() {
	margin := clamp(s.capacity/8, 4*mib, 256*mib)
	if !s.hasRoom {
		margin += margin / 4
	}
	s.hasRoom = s.Room(Ordinary) >= margin
}

func (s *Space) claim(class Class, cost int64) bool {
	if class != duplicate && cost > s.Room(class) {
		return false
	}
	s.claimed += cost
	s.update()
	return true
}

// Wrote replaces the cost of some tickets by the bytes that their write took,
// which is zero if there was none.
func (s *Space) Wrote(cost, bytes int64) {
	s.claimed -= cost
	s.appended += bytes
	s.update()
}

// FileBytes returns the size of a full log file. The cleaner's share of the
// reserve holds two.
func (s *Space) FileBytes() int64 { return clamp(s.capacity/32, mib, 64*mib) }

// AheadBytes returns how much to allocate before it is needed.
func (s *Space) AheadBytes() int64 {
	if !s.hasRoom {
		return 256 << 10
	}
	return s.FileBytes()
}

// SpareBytes returns how much may be kept in dead files for reuse.
func (s *Space) SpareBytes() int64 {
	return clamp(s.Room(Ordinary)/4-s.FileBytes(), 0, 8*s.FileBytes())
}
