package objectstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

const (
	// S3 takes up to 10,000 parts, of 5 MiB to 5 GiB each but for the last.
	partBytes = 8 << 20
	maxParts  = 10_000
	// One buffer is filled while the others are sent.
	partBuffers = 3

	// sendTimeout ends a request whose server has stopped reading.
	sendTimeout = 5 * time.Minute
	// abortTimeout is how long a Put may outlast its context. What it leaves, List finds.
	abortTimeout = 2 * time.Second
)

// upload sends an object in one request if it fits in a part. Unlike the SDK's transfer manager,
// it takes no more memory than a small object needs, and aborts even after its context has ended.
type upload struct {
	bucket *s3Bucket
	key    string
	// ctx ends with the first failure, which is its cause.
	ctx  context.Context
	fail context.CancelCauseFunc

	filling []byte
	free    chan []byte // nil stands for a buffer that has not been needed yet
	id      *string     // set once there is more than one part
	parts   []*types.CompletedPart
	sending sync.WaitGroup
}

func (b *s3Bucket) put(ctx context.Context, key string, aboutBytes int64, write func(io.Writer) error) error {
	expected := min(max(aboutBytes, 0), partBytes)
	u := &upload{bucket: b, key: b.prefix + key, free: make(chan []byte, partBuffers)}
	u.filling = make([]byte, 0, min(expected+expected/16+1024, partBytes))
	for range partBuffers - 1 {
		u.free <- nil
	}
	u.ctx, u.fail = context.WithCancelCause(ctx)
	defer u.fail(nil)

	err := write(u)
	if err == nil {
		err = u.finish()
	}
	if err != nil && u.id != nil {
		u.fail(err)
		u.sending.Wait()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTimeout)
		defer cancel()
		_ = b.remove(ctx, Item{Key: key, Upload: *u.id}) // The first error says more.
	}
	if errors.Is(err, ErrMisconfigured) {
		// A server that makes buckets as they are written to denies that, and does not say that this one is missing.
		if cause := b.check(ctx); errors.Is(cause, ErrMisconfigured) {
			return cause
		}
	}
	return err
}

func (u *upload) Write(p []byte) (int, error) {
	written := 0
	for written < len(p) && u.ctx.Err() == nil {
		if len(u.filling) == partBytes {
			u.sendPart()
			select {
			case u.filling = <-u.free:
			case <-u.ctx.Done():
			}
			continue
		}
		n := min(len(p)-written, partBytes-len(u.filling))
		u.reserve(n)
		u.filling = append(u.filling, p[written:written+n]...)
		written += n
	}
	return written, context.Cause(u.ctx)
}

// reserve makes room for n bytes. Unlike append, it never goes beyond a part.
func (u *upload) reserve(n int) {
	if needed := len(u.filling) + n; needed > cap(u.filling) {
		room := partBytes
		if u.id == nil {
			room = min(max(needed, 2*cap(u.filling)), partBytes)
		}
		u.filling = append(make([]byte, 0, room), u.filling...)
	}
}

// sendPart gives the buffer to a goroutine, which frees it.
func (u *upload) sendPart() {
	b, data := u.bucket, u.filling
	u.filling = nil
	if len(u.parts) == maxParts {
		u.fail(fmt.Errorf("the object is larger than %d parts of %d bytes", maxParts, partBytes))
		return
	}
	if u.id == nil {
		created, err := b.client.CreateMultipartUpload(u.ctx, &s3.CreateMultipartUploadInput{Bucket: &b.name, Key: &u.key, ContentType: aws.String(contentType)})
		if err == nil && aws.ToString(created.UploadId) == "" {
			err = errNoResult
		}
		if err != nil {
			u.fail(b.explain(err))
			return
		}
		u.id = created.UploadId
	}
	part := &types.CompletedPart{PartNumber: aws.Int32(int32(len(u.parts) + 1))}
	u.parts = append(u.parts, part)
	input := &s3.UploadPartInput{Bucket: &b.name, Key: &u.key, UploadId: u.id, PartNumber: part.PartNumber, Body: bytes.NewReader(data)}
	u.sending.Go(func() {
		ctx, cancel := context.WithTimeout(u.ctx, sendTimeout)
		defer cancel()
		if sent, err := b.client.UploadPart(ctx, input); err != nil {
			u.fail(b.explain(err))
		} else {
			part.ETag = sent.ETag
			u.free <- data[:0]
		}
	})
}

func (u *upload) finish() error {
	if u.id != nil && u.ctx.Err() == nil {
		u.sendPart()
	}
	u.sending.Wait()
	if err := context.Cause(u.ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(u.ctx, sendTimeout)
	defer cancel()
	b := u.bucket
	if u.id == nil {
		_, err := b.client.PutObject(ctx, &s3.PutObjectInput{Bucket: &b.name, Key: &u.key, ContentType: aws.String(contentType), Body: bytes.NewReader(u.filling)})
		return b.explain(err)
	}
	var all types.CompletedMultipartUpload
	for _, part := range u.parts {
		all.Parts = append(all.Parts, *part)
	}
	done, err := b.client.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{Bucket: &b.name, Key: &u.key, UploadId: u.id, MultipartUpload: &all})
	// S3 sends 200 before it joins the parts, so only the body says that it has.
	if err == nil && done.ETag == nil && done.Key == nil {
		return errNoResult
	}
	return b.explain(err)
}
