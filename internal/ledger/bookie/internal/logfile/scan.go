package logfile

import (
	"errors"
	"io"

	"github.com/quiremq/quire/internal/buffer"
	"github.com/quiremq/quire/internal/disk"
)

// ScanWindowBytes is the least that a scan reads at a time.
const ScanWindowBytes = 512 << 10

// Scan reads the groups of one file, in aligned reads.
type Scan struct {
	File io.ReaderAt
	Salt uint64
	// From is the offset of a group, and Size the length of the file.
	From, Size int64

	// synced is the highest position that the frames so far record.
	synced       int64
	window       []byte
	windowOffset int64
	memory       *buffer.Buffer
}

// Headers visits each group whose header can be read, without looking at its records.
func (s *Scan) Headers(visit func(*Group) error) error {
	defer s.release()
	for end := s.From; ; {
		g, err := s.next(end)
		if g == nil || err != nil {
			return err
		}
		if err := visit(g); err != nil {
			return err
		}
		end = g.End()
	}
}

// Replay checks every record, visits the groups that were or may have been
// acknowledged, and returns the offset after the last of them.
//
// Damage below a position recorded as synced is corruption, and is visited as
// Lost or AfterGap. Damage above them all is a torn write, and is left out.
// The caller gives what other files record: zero, or for a sealed file its size.
func (s *Scan) Replay(synced int64, visit func(*Group) error) (end int64, err error) {
	defer s.release()
	end, s.synced = s.From, synced
	g, err := s.next(end)
	for g != nil && err == nil {
		if err := s.verify(g); err != nil {
			return 0, err
		}
		var following *Group
		if following, err = s.next(g.End()); err != nil {
			break
		}
		if g.Offset >= s.synced && (len(g.Lost) > 0 || g.End() > s.Size) {
			// What lies before a torn group was synced all the same.
			if !g.AfterGap {
				break
			}
			return g.Offset, visit(&Group{Offset: g.Offset, HighestLedger: g.HighestLedger, AfterGap: true})
		}
		err = visit(g)
		end, g = g.End(), following
	}
	return end, err
}

// next returns the first group at or after from that has an intact copy of its
// header, or nil.
func (s *Scan) next(from int64) (*Group, error) {
	for at := from; at < s.Size; at += disk.BlockBytes {
		block, err := s.read(at, disk.BlockBytes)
		if err != nil {
			return nil, err
		}
		f, ok := decodeFrame(block, s.Salt)
		if !ok || f.offset != at {
			f, ok = decodeFrame(block[disk.BlockBytes-frameBytes:], s.Salt)
			ok = ok && f.offset >= from && f.offset == at+disk.BlockBytes-f.size
		}
		if !ok {
			continue
		}
		s.synced = max(s.synced, f.synced)
		for _, listOffset := range [...]int64{f.offset + frameBytes, f.offset + f.size - frameBytes - f.itemListBytes} {
			list, err := s.read(listOffset, f.itemListBytes)
			if err != nil {
				return nil, err
			}
			if items, err := f.decodeItems(list); err == nil {
				return &Group{
					Offset: f.offset, Size: f.size, HighestLedger: f.highestLedger,
					Items: items, AfterGap: f.offset > from,
				}, nil
			} else if !errors.Is(err, errBadItems) {
				return nil, err
			}
		}
		// Without its items the group is part of a gap, but its frame still
		// proves that what lies before it was synced.
		if f.offset > from {
			return &Group{Offset: f.offset, HighestLedger: f.highestLedger, AfterGap: true}, nil
		}
	}
	return nil, nil
}

// verify splits the group's runs into the intact and the lost.
func (s *Scan) verify(g *Group) error {
	listed := g.Items
	g.Items = make([]Item, 0, len(listed))
	for _, it := range listed {
		if it.Count == 0 {
			g.Items = append(g.Items, it)
			continue
		}
		b, err := s.read(it.Offset, int64(it.Bytes))
		if err != nil {
			return err
		}
		records := Records{Bytes: b, Salt: s.Salt, Offset: it.Offset, Ledger: it.Ledger, ID: it.First}
		wasIntact := false
		for i := range it.Count {
			e, intact := records.Next()
			switch {
			case intact && !wasIntact:
				start := records.Offset - RecordOverhead - int64(len(e.Payload))
				g.Items = append(g.Items, Item{Ledger: it.Ledger, Standing: it.Standing, Offset: start})
			case !intact && (wasIntact || i == 0):
				g.Lost = append(g.Lost, Item{Ledger: it.Ledger, Standing: it.Standing, First: it.First + int64(i)})
			}
			if wasIntact = intact; intact {
				g.Items[len(g.Items)-1].extend(&e)
			} else {
				g.Lost[len(g.Lost)-1].Count++
			}
		}
	}
	return nil
}

// read returns bytes that are valid until the next call.
func (s *Scan) read(offset, size int64) ([]byte, error) {
	if offset < s.windowOffset || offset+size > s.windowOffset+int64(len(s.window)) {
		s.release()
		s.windowOffset = offset &^ (disk.BlockBytes - 1)
		end := max(offset+size, min(s.windowOffset+ScanWindowBytes, s.Size))
		s.window, s.memory = disk.AlignedBuffer(int(disk.RoundUp(end) - s.windowOffset))
		if err := ReadFull(s.File, s.window, s.windowOffset); err != nil {
			return nil, err
		}
	}
	return s.window[offset-s.windowOffset:][:size], nil
}

func (s *Scan) release() {
	s.memory.Release()
	s.window, s.memory = nil, nil
}
