package index

import (
	"encoding/binary"
	"errors"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/decide"
)

// Keys are a letter and big-endian numbers. Values are signed varints.
//
//	'f' file u64             salt, size, live, items, joints
//	'l' ledger u64           authorized at, flags, last, LAC, note file,
//	                         span count, spans (first, last), damaged files
//	'p'                      version, bookie, file, offset, highest ledger, sweeps
//	'r' ledger u64 last u64  last-first, first-first record, last record-last,
//	                         file, offset, bytes, end, max time, last-LAC
const (
	fileTag     = 'f'
	ledgerTag   = 'l'
	progressTag = 'p'
	runTag      = 'r'

	idKeyBytes  = 9
	runKeyBytes = 17

	version = 1

	flagFenced = 1
	flagVetted = 2
)

// errMalformed also meets whatever this version does not write. It has the index
// rebuilt from the log, so nothing is skipped.
var errMalformed = errors.New("malformed index record")

func appendKey(b []byte, tag byte, id uint64) []byte {
	return binary.BigEndian.AppendUint64(append(b, tag), id)
}

func appendRunKey(b []byte, ledger uint64, last int64) []byte {
	return binary.BigEndian.AppendUint64(appendKey(b, runTag, ledger), uint64(last))
}

// appendRunsEnd appends a key above all of a ledger's runs, whose ids are not negative.
func appendRunsEnd(b []byte, ledger uint64) []byte { return appendRunKey(b, ledger, -1) }

func appendFields(b []byte, fields ...int64) []byte {
	for _, field := range fields {
		b = binary.AppendVarint(b, field)
	}
	return b
}

type fields struct {
	rest []byte
	err  error
}

func (f *fields) next() int64 {
	value, n := binary.Varint(f.rest)
	if n <= 0 {
		f.rest, f.err = nil, errMalformed
		return 0
	}
	f.rest = f.rest[n:]
	return value
}

// end fails unless the value had exactly the fields that were taken.
func (f *fields) end() error {
	if len(f.rest) > 0 {
		return errMalformed
	}
	return f.err
}

func appendRun(b []byte, r Run) []byte {
	return appendFields(b, r.Last-r.First, r.First-r.Records.First, r.Records.Last-r.Last,
		int64(r.File), r.Offset, int64(r.Bytes), r.End, r.MaxTime, r.Last-r.LAC)
}

func decodeRun(key, value []byte) (r Run, err error) {
	if len(key) != runKeyBytes {
		return r, errMalformed
	}
	f := fields{rest: value}
	r.Last = int64(binary.BigEndian.Uint64(key[idKeyBytes:]))
	r.First = r.Last - f.next()
	r.Records = decide.Span{First: r.First - f.next(), Last: r.Last + f.next()}
	r.File, r.Offset, r.Bytes = uint32(f.next()), f.next(), uint32(f.next())
	r.End, r.MaxTime, r.LAC = f.next(), f.next(), r.Last-f.next()
	return r, f.end()
}

func appendLedger(b []byte, l Ledger, damage *decide.Damage) []byte {
	var flags int64
	if l.Fenced {
		flags |= flagFenced
	}
	if l.Vetted {
		flags |= flagVetted
	}
	b = appendFields(b, int64(l.AuthorizedAt), flags, l.Last, l.LAC, int64(l.NoteFile))
	if damage == nil {
		return appendFields(b, 0)
	}
	b = appendFields(b, int64(len(damage.Spans)))
	for _, s := range damage.Spans {
		b = appendFields(b, s.First, s.Last)
	}
	for _, file := range damage.Files {
		b = appendFields(b, int64(file))
	}
	return b
}

func decodeLedger(value []byte) (l Ledger, damage *decide.Damage, err error) {
	f := fields{rest: value}
	l.AuthorizedAt = uint64(f.next())
	flags := f.next()
	if flags&^(flagFenced|flagVetted) != 0 {
		return l, nil, errMalformed
	}
	l.Fenced, l.Vetted = flags&flagFenced != 0, flags&flagVetted != 0
	l.Last, l.LAC, l.NoteFile = f.next(), f.next(), uint32(f.next())
	if spans := f.next(); spans > 0 {
		damage = &decide.Damage{}
		for ; spans > 0 && f.err == nil; spans-- {
			damage.Spans = append(damage.Spans, decide.Span{First: f.next(), Last: f.next()})
		}
		for len(f.rest) > 0 {
			damage.Files = append(damage.Files, uint32(f.next()))
		}
	}
	return l, damage, f.end()
}

func appendFile(b []byte, f decide.File) []byte {
	return appendFields(b, int64(f.Salt), f.Size, f.Live, f.Items, f.Joints)
}

func decodeFile(number uint32, value []byte) (decide.File, error) {
	f := fields{rest: value}
	file := decide.File{Number: number, Salt: uint64(f.next()), Size: f.next(), Live: f.next(), Items: f.next(), Joints: f.next()}
	return file, f.end()
}

func appendProgress(b []byte, p Progress) []byte {
	return appendFields(b, version, int64(p.Bookie), int64(p.File), p.Offset, int64(p.HighestLedger), int64(p.Sweeps))
}

func decodeProgress(value []byte) (Progress, error) {
	f := fields{rest: value}
	if found := f.next(); found > version {
		return Progress{}, entry.NewerFormat(uint64(found), version)
	}
	p := Progress{Bookie: uint64(f.next()), File: uint32(f.next()), Offset: f.next(), HighestLedger: uint64(f.next()), Sweeps: uint64(f.next())}
	return p, f.end()
}
