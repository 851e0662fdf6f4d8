package batch

import (
	"math"

	"github.com/quiremq/quire/internal/buffer"
)

// Compression is a codec at a level, which is numbered as in Kafka's settings.
// Level 0 stands for Kafka's default.
type Compression struct {
	Codec Codec
	Level int
}

// Recode returns a buffer, for the caller to release, that holds the batch with
// its records compressed anew and nothing else changed. It gives up with
// ErrTooLarge as soon as that exceeds maxBytes.
func (b Batch) Recode(to Compression, maxBytes int) (*buffer.Buffer, error) {
	c, err := compress(b, to, maxBytes)
	if err != nil {
		return nil, err
	}
	defer c.close()
	if err := b.copyExpanded(c); err != nil {
		return nil, err
	}
	out, err := c.finish()
	if err != nil {
		return nil, err
	}
	Batch(out.Bytes).reseal(b.attributes()&^codecMask | uint16(to.Codec))
	return out, nil
}

func (b Batch) copyExpanded(c *compressor) error {
	records, err := b.records(math.MaxInt64, decoderTurns)
	if err != nil {
		return err
	}
	defer records.close()
	for records.err == nil {
		if !c.write(records.piece(math.MaxInt64)) {
			return nil // The compressor has the error.
		}
	}
	return records.expectEnd()
}
