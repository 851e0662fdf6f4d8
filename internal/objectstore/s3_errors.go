package objectstore

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

var (
	errThrottled = errors.New("the object store is throttling or unavailable")
	// The SDK takes a 200 whose body is empty, or is some other document, for a result with no field set.
	errNoResult = errors.New("the store answered 200 without a result: the reply was cut short, or the endpoint is not an S3 server")
)

// reply is what the server said in an error. It is zero if the server said nothing.
type reply struct {
	status                int
	code, message, region string
}

func replyIn(err error) reply {
	var r reply
	var response interface{ HTTPResponse() *smithyhttp.Response }
	if errors.As(err, &response) && response.HTTPResponse() != nil && response.HTTPResponse().Response != nil {
		r.status, r.region = response.HTTPResponse().StatusCode, response.HTTPResponse().Header.Get("X-Amz-Bucket-Region")
	}
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		r.code, r.message = api.ErrorCode(), api.ErrorMessage()
	}
	return r
}

// explain classifies by S3's codes, since a 404 may also be a missing bucket, or come from a proxy.
func (b *s3Bucket) explain(err error) error {
	if err == nil {
		return nil
	}
	if noCredentials := misconfigurationIn(err); noCredentials != nil {
		return noCredentials
	}
	r := replyIn(err)
	switch r.code {
	case "NoSuchKey":
		return ErrNotFound
	case "NoSuchBucket", "InvalidBucketName":
		return misconfigured("the bucket %s does not exist: create it, or correct the URL", b.name)
	case "InvalidAccessKeyId":
		return misconfigured("the store does not know the access key: correct AWS_ACCESS_KEY_ID, or the profile")
	case "SignatureDoesNotMatch":
		return misconfigured("the secret key is wrong: correct AWS_SECRET_ACCESS_KEY, or the profile")
	case "InvalidToken", "ExpiredToken":
		return misconfigured("the session token is wrong or has expired: renew AWS_SESSION_TOKEN")
	case "PermanentRedirect", "AuthorizationHeaderMalformed", "IllegalLocationConstraintException", "InvalidRegion":
		return b.wrongRegion(r)
	case "RequestTimeTooSkewed", "InvalidObjectState": // These are 403s that no permission cures.
		return err
	}
	switch r.status {
	case http.StatusMovedPermanently:
		return b.wrongRegion(r)
	case http.StatusUnauthorized, http.StatusForbidden:
		return misconfigured("access is denied: check the credentials, and allow them s3:ListBucket (without which a missing object is denied too), "+
			"s3:ListBucketMultipartUploads, s3:GetObject, s3:PutObject, s3:DeleteObject, s3:AbortMultipartUpload and, with SSE-KMS, kms:GenerateDataKey and kms:Decrypt (%s: %s)", r.code, r.message)
	case http.StatusServiceUnavailable, http.StatusTooManyRequests:
		return fmt.Errorf("%w: %w", errThrottled, err)
	}
	return err
}

func (b *s3Bucket) wrongRegion(r reply) error {
	if r.region != "" && r.region != b.region {
		return misconfigured("the bucket %s is not in the region %s: put region=%s in the URL", b.name, b.region, r.region)
	}
	return misconfigured("the region %s or the endpoint is wrong for the bucket %s: correct the URL (%s: %s)", b.region, b.name, r.code, r.message)
}

// misconfigurationIn returns our own error from within the SDK's layers, or nil.
func misconfigurationIn(err error) error {
	for ; err != nil; err = errors.Unwrap(err) {
		if errors.Unwrap(err) == ErrMisconfigured { //nolint:errorlint // Only the innermost wrapper is wanted.
			return err
		}
	}
	return nil
}
