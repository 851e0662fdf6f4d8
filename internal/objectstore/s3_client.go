package objectstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/prometheus/client_golang/prometheus"
)

const (
	// defaultRegion is what S3-compatible servers expect. AWS answers it with the bucket's own.
	defaultRegion = "us-east-1"

	maxAttempts  = 5
	firstBackoff = 100 * time.Millisecond

	idleConnections = 64
	dialTimeout     = 5 * time.Second
	replyTimeout    = 30 * time.Second
)

func openS3(ctx context.Context, where location, retries prometheus.Counter) (*s3Bucket, error) {
	cfg, err := config.LoadDefaultConfig(ctx,
		config.WithRegion(where.region), config.WithDefaultRegion(defaultRegion), config.WithLogger(logging.Nop{}),
		// The mode "auto" would ask the metadata service now.
		config.WithDefaultsMode(aws.DefaultsModeLegacy), config.WithHTTPClient(awshttp.NewBuildableClient()))
	if err != nil {
		return nil, misconfigured("the AWS settings cannot be read: correct the AWS_* variables or ~/.aws/config (%v)", err)
	}
	web, err := newHTTPClient(cfg)
	if err != nil {
		return nil, err
	}
	client := s3.NewFromConfig(cfg, func(o *s3.Options) {
		if where.endpoint != "" {
			o.BaseEndpoint = &where.endpoint
		}
		o.UsePathStyle = *cmp.Or(where.pathStyle, aws.Bool(o.BaseEndpoint != nil))
		// Many servers reject the SDK's trailing checksums. Objects carry their own.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		if o.BaseEndpoint != nil {
			o.APIOptions = append(o.APIOptions, leaveAcceptEncodingOut)
		}
		o.HTTPClient, o.Credentials = web, &credentialChain{chain: cfg.Credentials}
		o.Retryer, o.RetryMaxAttempts = newRetryer(retries), 0
	})
	return &s3Bucket{name: where.bucket, prefix: where.prefix, region: cfg.Region, client: client, web: web}, nil
}

// leaveAcceptEncodingOut keeps that header from the signature. Google's and some other front ends rewrite it.
func leaveAcceptEncodingOut(stack *middleware.Stack) error {
	return stack.Finalize.Insert(middleware.FinalizeMiddlewareFunc("LeaveAcceptEncodingOut",
		func(ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler) (middleware.FinalizeOutput, middleware.Metadata, error) {
			if request, ok := in.Request.(*smithyhttp.Request); ok {
				request.Header.Del("Accept-Encoding")
			}
			return next.HandleFinalize(ctx, in)
		}), "Signing", middleware.Before)
}

// newHTTPClient starts from the SDK's transport, which honours AWS_CA_BUNDLE and HTTPS_PROXY.
func newHTTPClient(cfg aws.Config) (*http.Client, error) {
	sdk, ok := cfg.HTTPClient.(*awshttp.BuildableClient)
	if !ok {
		return nil, fmt.Errorf("the AWS SDK's HTTP client is a %T", cfg.HTTPClient)
	}
	transport := sdk.GetTransport()
	transport.DialContext = (&net.Dialer{Timeout: dialTimeout}).DialContext
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = idleConnections, idleConnections
	transport.ResponseHeaderTimeout = replyTimeout
	transport.DisableCompression = true
	// Without pings, every retry would go to the same dead connection.
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: 2 * dialTimeout, PingTimeout: dialTimeout}
	// A request is signed for one host, so a redirect is something to report.
	return &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}, nil
}

func newRetryer(retries prometheus.Counter) aws.Retryer {
	return retry.NewStandard(func(o *retry.StandardOptions) {
		o.MaxAttempts = maxAttempts
		// An outage empties the SDK's token bucket, and then nothing is retried until many calls have succeeded.
		o.RateLimiter = ratelimit.None
		o.Retryables = append(o.Retryables, retry.RetryableHTTPStatusCode{Codes: map[int]struct{}{http.StatusTooManyRequests: {}}})
		o.Backoff = retry.BackoffDelayerFunc(func(attempt int, _ error) (time.Duration, error) {
			retries.Inc()
			longest := firstBackoff << min(max(attempt-1, 0), maxAttempts)
			return longest/2 + rand.N(longest/2), nil
		})
	})
}

// credentialChain tells having no credentials from failing to renew them.
type credentialChain struct {
	chain  aws.CredentialsProvider
	worked atomic.Bool
}

func (c *credentialChain) Retrieve(ctx context.Context) (aws.Credentials, error) {
	credentials, err := c.chain.Retrieve(ctx)
	if err == nil {
		c.worked.Store(true)
		return credentials, nil
	}
	if _, ok := errors.AsType[*processcreds.ProviderError](err); ok {
		err = errors.New("credential_process failed") // Its error may quote what it printed.
	}
	if c.worked.Load() || ctx.Err() != nil || issuerIsDown(err) {
		return aws.Credentials{}, err
	}
	return aws.Credentials{}, misconfigured(
		"there are no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or give the machine a role (%v)", err)
}

// issuerIsDown leaves out the metadata service, which ends the chain and is unreachable on most machines.
func issuerIsDown(err error) bool {
	operation, ok := errors.AsType[*smithy.OperationError](err)
	return ok && operation.Service() != imds.ServiceID && retry.IsErrorRetryables(retry.DefaultRetryables).IsErrorRetryable(err).Bool()
}
