package kafkacompat

import (
	"fmt"

	"github.com/quiremq/quire/internal/buffer"
	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/protocol/batch"
	"github.com/quiremq/quire/internal/settings"
)

// compressionOf reports false for a topic that keeps each producer's codec.
func compressionOf(topic *settings.Topic) (batch.Compression, bool) {
	switch topic.CompressionType {
	case "uncompressed":
		return batch.Compression{Codec: batch.Uncompressed}, true
	case "gzip":
		return batch.Compression{Codec: batch.Gzip, Level: topic.GzipLevel}, true
	case "snappy":
		return batch.Compression{Codec: batch.Snappy}, true
	case "lz4":
		return batch.Compression{Codec: batch.LZ4, Level: topic.LZ4Level}, true
	case "zstd":
		return batch.Compression{Codec: batch.Zstd, Level: topic.ZstdLevel}, true
	default:
		return batch.Compression{}, false
	}
}

// recode puts a batch into its topic's compression. As in Kafka, one that has the
// codec already is kept whatever its level.
func (pb *producedBatch) recode(topic *settings.Topic) error {
	to, imposed := compressionOf(topic)
	if !imposed || to.Codec == pb.Batch.Codec() {
		return nil
	}
	out, err := pb.Batch.Recode(to, topic.MaxMessageBytes)
	if err != nil {
		return err
	}
	size := len(out.Bytes)
	if !pb.production.broker.recodeBudget.TryAcquire(size) {
		// A few bytes sent can expand to many, so those who wait must hold none.
		out.Release()
		if out, err = pb.recodeWhenThereIsRoom(to, topic.MaxMessageBytes, size); err != nil {
			return err
		}
	}
	pb.Batch, pb.Buffer, pb.recodedBytes = out.Bytes, out, size
	return nil
}

// recodeWhenThereIsRoom waits past the request's time-out if it must: to give up
// would let the producer's next batch overtake this one.
func (pb *producedBatch) recodeWhenThereIsRoom(to batch.Compression, maxBytes, size int) (*buffer.Buffer, error) {
	pr := pb.production
	pr.askCoordinator() // The room may be held by batches of this request that wait for it.
	if err := pr.broker.recodeBudget.Acquire(pr.ctx, size); err != nil {
		return nil, fmt.Errorf("%w: %w", ledger.ErrUnavailable, err)
	}
	out, err := pb.Batch.Recode(to, maxBytes)
	if err != nil {
		pr.broker.recodeBudget.Release(size)
	}
	return out, err
}

func (pb *producedBatch) releaseRecoded() {
	if pb.recodedBytes > 0 {
		pb.Buffer.Release()
		pb.production.broker.recodeBudget.Release(pb.recodedBytes)
	}
}
