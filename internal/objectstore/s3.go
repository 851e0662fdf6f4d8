package objectstore

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

const (
	contentType = "application/octet-stream"
	keysPerPage = 1000
)

// s3Bucket keeps objects under a prefix of a bucket.
type s3Bucket struct {
	name, prefix, region string
	client               *s3.Client
	web                  *http.Client
}

func (b *s3Bucket) close() { b.web.CloseIdleConnections() }

// check lists, because that refusal comes with a reason, and proves the permission that ErrNotFound depends on.
func (b *s3Bucket) check(ctx context.Context) error {
	_, err := b.listPage(ctx, &s3.ListObjectsV2Input{Bucket: &b.name, Prefix: &b.prefix, MaxKeys: aws.Int32(1)})
	if replyIn(err).code == "NoSuchKey" {
		return misconfigured("the store takes the bucket %s for an object: leave the bucket out of the endpoint", b.name)
	}
	return b.explain(err)
}

func (b *s3Bucket) get(ctx context.Context, key string, offset, length int64) (*opened, error) {
	got, err := b.client.GetObject(ctx, &s3.GetObjectInput{
		Bucket: &b.name, Key: aws.String(b.prefix + key), Range: aws.String(fmt.Sprintf("bytes=%d-%d", offset, offset+length-1)),
	})
	if replyIn(err).status == http.StatusRequestedRangeNotSatisfiable {
		return nil, errPastEnd
	} else if err != nil {
		return nil, b.explain(err)
	}
	sent := aws.ToString(got.ContentRange)
	_, total, _ := strings.Cut(sent, "/")
	if size, err := strconv.ParseInt(total, 10, 64); err == nil && strings.HasPrefix(sent, fmt.Sprintf("bytes %d-", offset)) {
		return &opened{got.Body, size}, nil
	}
	// A server may ignore the range.
	whole := got.ContentRange == nil && got.ContentLength != nil
	if whole && offset == 0 {
		return &opened{got.Body, *got.ContentLength}, nil
	}
	_ = got.Body.Close() // Nothing of it is used.
	if whole && offset >= *got.ContentLength {
		return nil, errPastEnd
	}
	return nil, fmt.Errorf("asked for bytes from %d, the store sent the range %q", offset, sent)
}

func (b *s3Bucket) size(ctx context.Context, key string) (int64, error) {
	head, err := b.client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &b.name, Key: aws.String(b.prefix + key)})
	if err == nil && head.ContentLength != nil {
		return *head.ContentLength, nil
	}
	if status := replyIn(err).status; err != nil && (status < 300 || status >= 500 || status == http.StatusTooManyRequests) {
		return 0, b.explain(err)
	}
	// The reply to HEAD has no body to say what is missing, or why it is refused. The reply to GET has.
	body, err := b.get(ctx, key, 0, 1)
	if errors.Is(err, errPastEnd) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return body.objectBytes, body.Close()
}

func (b *s3Bucket) remove(ctx context.Context, item Item) error {
	var err error
	if key := b.prefix + item.Key; item.Upload == "" {
		_, err = b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &b.name, Key: &key})
	} else {
		_, err = b.client.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{Bucket: &b.name, Key: &key, UploadId: &item.Upload})
	}
	if code := replyIn(err).code; code == "NoSuchKey" || code == "NoSuchUpload" {
		return nil
	}
	return b.explain(err)
}

// list yields uploads first, so that one which finishes meanwhile is not missed.
func (b *s3Bucket) list(ctx context.Context, prefix string, yield func(Item) bool) error {
	prefix = b.prefix + prefix
	stopped := func(key, upload string) bool {
		return strings.HasPrefix(key, prefix) && !yield(Item{Key: key[len(b.prefix):], Upload: upload})
	}
	next := s3.ListMultipartUploadsInput{Bucket: &b.name, Prefix: &prefix, MaxUploads: aws.Int32(keysPerPage)}
	for more := true; more; {
		page, err := b.client.ListMultipartUploads(ctx, &next)
		if err == nil && page.IsTruncated == nil && page.Bucket == nil {
			err = errNoResult
		}
		if err != nil {
			return b.explain(err)
		}
		for _, upload := range page.Uploads {
			if id := aws.ToString(upload.UploadId); id != "" && stopped(aws.ToString(upload.Key), id) {
				return nil
			}
		}
		more = aws.ToBool(page.IsTruncated)
		if more && aws.ToString(page.NextKeyMarker) == aws.ToString(next.KeyMarker) && aws.ToString(page.NextUploadIdMarker) == aws.ToString(next.UploadIdMarker) {
			return errors.New("the store's list of uploads does not advance")
		}
		next.KeyMarker, next.UploadIdMarker = page.NextKeyMarker, page.NextUploadIdMarker
	}
	for next := (s3.ListObjectsV2Input{Bucket: &b.name, Prefix: &prefix, MaxKeys: aws.Int32(keysPerPage)}); ; {
		page, err := b.listPage(ctx, &next)
		if err != nil {
			return b.explain(err)
		}
		for _, object := range page.Contents {
			if stopped(aws.ToString(object.Key), "") {
				return nil
			}
		}
		switch token := aws.ToString(page.NextContinuationToken); {
		case token == "" && !aws.ToBool(page.IsTruncated):
			return nil
		case token == "" || token == aws.ToString(next.ContinuationToken):
			return errors.New("the store's list of objects does not advance")
		}
		next.ContinuationToken = page.NextContinuationToken
	}
}

func (b *s3Bucket) listPage(ctx context.Context, input *s3.ListObjectsV2Input) (*s3.ListObjectsV2Output, error) {
	page, err := b.client.ListObjectsV2(ctx, input)
	if err == nil && page.IsTruncated == nil && page.Name == nil {
		return nil, errNoResult
	}
	return page, err
}
