package decide

import "cmp"

const (
	// A file is scattered when a ledger's neighbours in it lie in many pieces of
	// less than this size.
	scatteredRunBytes = 8 << 10
	scatteredJoints   = 1024

	maxIdleAhead = 4 * mib
)

// File is what a log file holds.
type File struct {
	Number uint32
	Salt   uint64
	Size   int64
	// Live estimates the bytes that a rewrite would copy.
	Live int64
	// Items counts the runs and notes that are still needed. It is exact.
	Items int64
	// Joints counts the runs that continued another in this file, which a rewrite would join.
	Joints int64
}

func (f File) garbage() int64 { return f.Size - f.Live }

func (f File) density() float64 { return float64(f.Live) / float64(f.Size) }

func (f File) wasteful(short bool) bool {
	if short {
		return f.garbage() > f.Size/8
	}
	return f.garbage() > f.Size/2
}

func (f File) scattered() bool {
	return f.Joints >= scatteredJoints && f.Joints*scatteredRunBytes > f.Size && 4*f.Joints >= 3*f.Items
}

// PickRewrite returns the sealed file that most deserves a rewrite and whose
// contents fit: the emptiest, as that frees the most for the least copying.
func PickRewrite(sealed []File, space *Space) (best File, ok bool) {
	short := !space.HasRoom()
	for _, f := range sealed {
		deserves := f.wasteful(short) || !short && f.scattered()
		if f.Items == 0 || !deserves || f.Live > space.Room(Cleaning) {
			continue
		}
		if !ok || cmp.Or(cmp.Compare(f.density(), best.density()), cmp.Compare(f.Number, best.Number)) < 0 {
			best, ok = f, true
		}
	}
	return best, ok
}

// ShouldRoll reports whether to seal the newest file early, so that it can be
// cleaned, or to give back the bytes that are allocated ahead of it.
func ShouldRoll(newest File, ahead int64, idle bool, space *Space) bool {
	short := !space.HasRoom()
	if idle && ahead > max(2*newest.Size, maxIdleAhead) {
		return true
	}
	// The least garbage keeps an almost empty file from being replaced over and over.
	return (idle || short) && newest.garbage() >= min(mib, space.FileBytes()/4) && newest.wasteful(short)
}
