// Package layout checks a request's bytes before kmsg decodes them.
//
// kmsg allocates an array as soon as it has read its length, and two bytes on
// the wire can become a struct of eighty, or a map of several hundred. So every
// request is first walked without allocating. It is decoded only if all that
// it announces is there, and the result will be of a bounded size.
//
// The layouts are learnt from kmsg's own encoders, so no request or version
// needs code here. Everything in this package is safe for concurrent use.
package layout

import (
	"encoding/binary"
	"errors"
	"math"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var (
	// errMalformed means that the request announces more than it holds.
	errMalformed = errors.New("truncated or malformed")
	// errLongString means that a flexible version carries a string which no older one could. Kafka refuses it too.
	errLongString = errors.New("a string is longer than 32,767 bytes")
	// ErrTooComplex means that the decoded request would exceed the limit.
	ErrTooComplex = errors.New("too many elements")
)

const (
	// What a tagged field may cost: the map that keeps it and, for each byte
	// beyond the largest scalar, the densest array that a known tag could hold.
	tagCost       = 384
	largestScalar = 16
	tagByteCost   = 64
	// A nullable string has its header on the heap.
	stringCost = 16
)

type kind uint8

const (
	fixedField kind = iota
	stringField
	bytesField
	arrayField
	optionalField // a struct after a byte that is -1 for null
	tagsField
)

type field struct {
	kind kind
	// size is a fixed field's bytes on the wire, or an element's in memory.
	size    int
	element []field
}

type layout struct {
	fields   []field
	flexible bool
}

// Set is the layouts of all versions of one request, each learnt at first use.
type Set struct {
	versions []func() layout
}

// For returns the layouts of a key that kmsg knows.
func For(key int16) *Set {
	s := new(Set)
	for version := range kmsg.RequestForKey(key).MaxVersion() + 1 {
		s.versions = append(s.versions, sync.OnceValue(func() layout { return learn(key, version) }))
	}
	return s
}

// Cost is what a request decodes into.
type Cost struct {
	// Bytes leaves out the contents of strings, which are as large as they were sent.
	Bytes int
	// Elements counts those of all lists but lists of single bytes.
	Elements int
	// Aliases is set if the decoded request points into its frame.
	Aliases bool
}

// Check reports whether decoding body is safe. As in Kafka, bytes after the end are ignored.
func (s *Set) Check(version int16, body []byte, maxDecodedBytes int) (Cost, error) {
	l := s.versions[version]()
	w := walker{rest: body, flexible: l.flexible, allowance: maxDecodedBytes}
	w.walk(l.fields)
	return Cost{Bytes: maxDecodedBytes - w.allowance, Elements: w.listed, Aliases: w.aliases}, w.err
}

// SkipTags returns what follows the tagged fields that start b.
func SkipTags(b []byte) ([]byte, error) {
	w := walker{rest: b, allowance: math.MaxInt}
	w.tags()
	return w.rest, w.err
}

type walker struct {
	rest      []byte
	flexible  bool
	allowance int
	listed    int
	aliases   bool
	err       error // the first; reads after it yield zeros
}

func (w *walker) walk(fields []field) {
	for i := range fields {
		switch f := &fields[i]; f.kind {
		case fixedField:
			w.take(f.size)
		case stringField:
			n := w.length(2)
			if n > math.MaxInt16 {
				w.fail(errLongString)
			}
			w.spend(stringCost)
			w.take(n)
		case bytesField:
			n := w.length(4)
			w.aliases = w.aliases || n > 0
			w.take(n)
		case arrayField:
			w.elements(f, w.length(4))
		case optionalField:
			if marker := w.take(1); marker != nil && int8(marker[0]) != -1 {
				w.elements(f, 1)
			}
		case tagsField:
			w.tags()
		}
	}
}

func (w *walker) elements(f *field, count int) {
	if count > len(w.rest) {
		w.fail(errMalformed)
	}
	if w.spend(count * f.size); f.size > 1 {
		w.listed += count
	}
	for ; count > 0 && w.err == nil; count-- {
		w.walk(f.element)
	}
}

func (w *walker) tags() {
	for count := w.uvarint(); count > 0 && w.err == nil; count-- {
		w.uvarint()
		size := w.uvarint()
		w.take(size)
		w.spend(tagCost + max(size-largestScalar, 0)*tagByteCost)
		w.aliases = true
	}
}

// length reads one that takes width bytes unless it is compact. Null is 0.
func (w *walker) length(width int) int {
	if w.flexible {
		return max(w.uvarint()-1, 0)
	}
	switch b := w.take(width); len(b) {
	case 2:
		return max(int(int16(binary.BigEndian.Uint16(b))), 0)
	case 4:
		return max(int(int32(binary.BigEndian.Uint32(b))), 0)
	default:
		return 0
	}
}

func (w *walker) uvarint() int {
	value, n := binary.Uvarint(w.rest)
	if n <= 0 || n > binary.MaxVarintLen32 || value > math.MaxInt32 {
		w.fail(errMalformed)
		return 0
	}
	w.rest = w.rest[n:]
	return int(value)
}

func (w *walker) take(n int) []byte {
	if n > len(w.rest) {
		w.fail(errMalformed)
		return nil
	}
	taken := w.rest[:n]
	w.rest = w.rest[n:]
	return taken
}

func (w *walker) spend(bytes int) {
	if w.allowance -= bytes; w.allowance < 0 {
		w.fail(ErrTooComplex)
	}
}

func (w *walker) fail(err error) {
	if w.err == nil {
		w.err = err
	}
	w.rest = nil
}
