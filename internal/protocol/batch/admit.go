package batch

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// Why a batch is refused. Each stands for one of Kafka's error codes.
var (
	// ErrCorrupt is CORRUPT_MESSAGE: the bytes may have been damaged on the
	// way, so clients send them again.
	ErrCorrupt = errors.New("corrupt record batch")
	// ErrInvalid is INVALID_RECORD: the batch arrived as it was built, wrongly.
	ErrInvalid = errors.New("invalid record batch")
	// ErrNotOneBatch is the kind of ErrInvalid that Kafka finds before it looks at the partition.
	ErrNotOneBatch = fmt.Errorf("%w: exactly one batch of format 2 is allowed", ErrInvalid)
	// ErrTooLarge is MESSAGE_TOO_LARGE, on which some clients split the batch.
	ErrTooLarge = errors.New("record batch too large")
	// ErrTimestamp is INVALID_TIMESTAMP.
	ErrTimestamp = errors.New("invalid timestamp")
	// ErrCodec is UNSUPPORTED_COMPRESSION_TYPE.
	ErrCodec = errors.New("unsupported compression codec")
)

// RecordError names a record that breaks one of the topic's rules.
type RecordError struct {
	// Index is the record's position in its batch.
	Index int32
	// Err wraps ErrInvalid or ErrTimestamp.
	Err error
}

func (e *RecordError) Error() string { return fmt.Sprintf("record %d: %v", e.Index, e.Err) }
func (e *RecordError) Unwrap() error { return e.Err }

// maxRecordErrors bounds a reply. Clients fail the whole batch, whichever records are named.
const maxRecordErrors = 1024

// RecordErrors are the records of one batch that break a rule, in order.
type RecordErrors []*RecordError

func (e RecordErrors) Error() string { return e.Unwrap().Error() }

// Unwrap returns the one that decides the code: as in Kafka, a wrong time before any other.
func (e RecordErrors) Unwrap() error {
	return e[max(0, slices.IndexFunc(e, func(r *RecordError) bool { return errors.Is(r, ErrTimestamp) }))]
}

// Rules are what the topic, the broker and the request's version demand of a
// batch. Limits are taken literally: zero does not mean unlimited.
type Rules struct {
	// MaxBytes limits the batch as sent.
	MaxBytes int
	// MaxExpandedBytes limits what compressed records expand to.
	MaxExpandedBytes int64
	// MaxExpandedRecordBytes limits each record of a compressed batch, without its length.
	MaxExpandedRecordBytes int64
	// RequireKeys is for compacted topics.
	RequireKeys bool
	AllowZstd   bool
	// LogAppendTime stamps the batch with NowMs. Without it, the records'
	// timestamps must lie within MaxBeforeMs and MaxAfterMs of NowMs.
	LogAppendTime                  bool
	NowMs, MaxBeforeMs, MaxAfterMs int64
	// Inspector may be nil.
	Inspector Inspector
}

// Admit checks that raw is exactly one batch that a producer may append. It
// then sets the batch's largest timestamp in place, because some clients send a
// wrong one.
func Admit(raw []byte, rules Rules) (Batch, error) {
	b := Batch(raw)
	if err := b.checkFraming(); err != nil {
		return nil, err
	}
	if err := b.checkHeader(&rules); err != nil {
		return nil, err
	}
	maxTimestamp, err := b.checkRecords(&rules)
	if err != nil {
		return nil, err
	}
	if rules.LogAppendTime {
		maxTimestamp = rules.NowMs
	}
	b.setMaxTimestamp(maxTimestamp, rules.LogAppendTime)
	return b, nil
}

func (b Batch) checkFraming() error {
	// The shortest message of any format. Length and magic lie at the same
	// place in all of them.
	const shortestLength = 14
	if len(b) <= atMagic {
		return fmt.Errorf("%w, and %d bytes hold none", ErrNotOneBatch, len(b))
	}
	length, magic := int(b.int32At(atLength)), b[atMagic]
	switch present := len(b) - atLeaderEpoch; {
	case length < shortestLength:
		return fmt.Errorf("%w: impossible length %d", ErrCorrupt, length)
	case magic > currentMagic:
		return fmt.Errorf("%w: unknown magic %d", ErrCorrupt, magic)
	case magic < currentMagic:
		return fmt.Errorf("%w, and format %d is not served: use a client for Kafka 0.11 or later", ErrNotOneBatch, magic)
	case length != present:
		return fmt.Errorf("%w, but its length is %d and %d bytes follow", ErrNotOneBatch, length, present)
	case len(b) < headerSize:
		return fmt.Errorf("%w: %d bytes are less than a header", ErrCorrupt, len(b))
	}
	return nil
}

// checkHeader goes in Kafka's order, so that a batch with several faults gets
// the same code. The leader epoch is ignored: clients put anything there.
func (b Batch) checkHeader(rules *Rules) error {
	switch count := b.int32At(atRecordCount); {
	case b.Codec() == Zstd && !rules.AllowZstd:
		return fmt.Errorf("%w: zstd needs Produce version 7 or later", ErrCodec)
	case b.BaseOffset() != 0:
		return fmt.Errorf("%w: the base offset is %d, not 0", ErrInvalid, b.BaseOffset())
	case len(b) > rules.MaxBytes:
		return fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, len(b), rules.MaxBytes)
	case uint32(b.int32At(atCRC)) != b.checksum():
		return fmt.Errorf("%w: wrong checksum", ErrCorrupt)
	case count <= 0 || count != b.Count():
		return fmt.Errorf("%w: %d records for %d offsets", ErrInvalid, count, b.Count())
	case b.ProducerID() >= 0 && b.BaseSequence() < 0:
		return fmt.Errorf("%w: a producer id with sequence %d", ErrInvalid, b.BaseSequence())
	case b.attributes()&controlFlag != 0:
		return fmt.Errorf("%w: only brokers write control batches", ErrInvalid)
	case b.LogAppendTime() && rules.LogAppendTime:
		return RecordErrors{{Err: fmt.Errorf("%w: only brokers set the append time", ErrTimestamp)}}
	}
	return nil
}

func (b Batch) checkRecords(rules *Rules) (maxTimestamp int64, err error) {
	decoders := decoderTurns
	if rules.Inspector != nil {
		decoders = inspectedTurns
	}
	records, err := b.records(rules.MaxExpandedBytes, decoders)
	if err != nil {
		return 0, err
	}
	defer records.close()

	earliest, latest := rules.timestampRange()
	baseTimestamp := b.int64At(atBaseTimestamp)
	maxRecordBytes := rules.MaxExpandedRecordBytes
	if b.Codec() == Uncompressed {
		maxRecordBytes = math.MaxInt64
	}
	maxTimestamp = noTimestamp
	var broken RecordErrors
	spill := output{limit: max(rules.MaxBytes, inspectedRecordBytes)}
	defer spill.discard()
	for i := range b.Count() {
		var r record
		var whole []byte
		if rules.Inspector == nil {
			r, err = records.next()
		} else {
			r, whole, err = records.nextWhole(i, &spill)
		}
		if err != nil {
			return 0, err
		}
		timestamp := baseTimestamp + r.timestampDelta
		switch {
		case r.length > maxRecordBytes:
			return 0, fmt.Errorf("%w: record %d expands to %d bytes, and the limit is %d", ErrInvalid, i, r.length, maxRecordBytes)
		case r.offsetDelta != int64(i):
			broken = append(broken, &RecordError{i, fmt.Errorf("%w: offset delta %d is out of sequence", ErrInvalid, r.offsetDelta)})
		case rules.RequireKeys && !r.hasKey:
			broken = append(broken, &RecordError{i, fmt.Errorf("%w: a compacted topic needs a key", ErrInvalid)})
		case (timestamp < earliest || timestamp > latest) && timestamp != noTimestamp:
			broken = append(broken, &RecordError{i, fmt.Errorf("%w: %d is not between %d and %d", ErrTimestamp, timestamp, earliest, latest)})
		case whole != nil:
			if err := rules.Inspector.Inspect(partsOf(whole)); err != nil {
				broken = append(broken, &RecordError{i, fmt.Errorf("%w: %w", ErrInvalid, err)})
			}
		}
		if len(broken) == maxRecordErrors {
			break
		}
		maxTimestamp = max(maxTimestamp, timestamp)
	}
	if broken != nil {
		return 0, broken
	}
	return maxTimestamp, records.expectEnd()
}

func (r *Rules) timestampRange() (earliest, latest int64) {
	if r.LogAppendTime {
		return math.MinInt64, math.MaxInt64
	}
	return r.NowMs - r.MaxBeforeMs, r.NowMs + min(r.MaxAfterMs, math.MaxInt64-r.NowMs)
}
