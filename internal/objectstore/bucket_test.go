package objectstore

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
)

func open(t *testing.T, url string, metrics prometheus.Registerer) *Bucket {
	t.Helper()
	b, err := Open(t.Context(), url, metrics)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { b.Close() })
	return b
}

// openScripted gives the answers of AWS that the server of the integration tests does not.
func openScripted(t *testing.T, answer http.HandlerFunc) *Bucket {
	t.Helper()
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "key", "AWS_SECRET_ACCESS_KEY": "secret", "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_PROFILE": "", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	} {
		t.Setenv(name, value)
	}
	server := httptest.NewServer(answer)
	t.Cleanup(server.Close)
	return open(t, "s3://bucket?region=us-east-1&endpoint="+server.URL, nil)
}

func TestBadURLsAreExplainedAndNotQuoted(t *testing.T) {
	for url, want := range map[string]string{
		"/var/hunter2":               "no known kind",
		"gs://bucket":                "no known kind",
		"s3:bucket":                  "malformed",
		"s3://":                      "bucket's name",
		"s3://localhost:9000/bucket": "?endpoint=",
		"s3://key:hunter2/x@bucket":  "credentials do not belong",
		"s3://bucket?endpoint=http://k:hunter2%40h":   "credentials do not belong",
		"s3://bucket?secret=hunter2":                  `"secret" is unknown`,
		"s3://bucket?endpoint=localhost:9000":         "http://HOST:PORT",
		"s3://bucket?region=":                         "such as eu-west-1",
		"s3://bucket?region=a&region=b":               "twice",
		"s3://bucket?region=a;use_path_style=hunter2": "malformed",
		"s3://bucket?use_path_style=hunter2":          "true or false",
		"s3://bucket/a/../b":                          "the prefix must be",
		"file://relative/dir":                         "three slashes",
		"file:///dir?create_dir=true":                 "no parameters",
	} {
		if _, err := parseLocation(url); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", url, err, want)
		}
	}
}

func TestBadKeysAreRefused(t *testing.T) {
	b := open(t, "file://"+t.TempDir(), nil)
	for _, key := range []string{"", ".", "a/../b", "a../b", "a..", "/a", "a/", "a//b", "a b", markerName, "a.1000000000000000.tmp"} {
		if err := b.Put(t.Context(), key, 0, func(io.Writer) error { return nil }); err == nil || !strings.Contains(err.Error(), "key") {
			t.Errorf("%q: got %v", key, err)
		}
	}
}

func TestAnswersAreClassified(t *testing.T) {
	for _, c := range []struct {
		status                int
		code, outcome, saying string
	}{
		{404, "NoSuchKey", "not_found", "no such object"},
		{404, "NoSuchBucket", "misconfigured", "does not exist"},
		{404, "", "error", "404"},
		{301, "PermanentRedirect", "misconfigured", "put region=eu-west-1"},
		{400, "AuthorizationHeaderMalformed", "misconfigured", "put region=eu-west-1"},
		{400, "ExpiredToken", "misconfigured", "AWS_SESSION_TOKEN"},
		{403, "AccessDenied", "misconfigured", "s3:ListBucket"},
		{403, "InvalidObjectState", "error", "InvalidObjectState"},
		{200, "", "error", "the store sent the range"},
	} {
		b := openScripted(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("X-Amz-Bucket-Region", "eu-west-1")
			w.WriteHeader(c.status)
			fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", c.code)
		})
		_, err := b.Get(t.Context(), "a", 1, 1)
		if outcomeOf(err) != c.outcome || !strings.Contains(err.Error(), c.saying) {
			t.Errorf("Get, %v: got %v", c, err)
		}
		if _, err := b.Size(t.Context(), "a"); c.status != http.StatusOK && outcomeOf(err) != c.outcome {
			t.Errorf("Size, %v: got %v", c, err)
		}
	}
}

const (
	noUploads = "<ListMultipartUploadsResult><IsTruncated>false</IsTruncated></ListMultipartUploadsResult>"
	noObjects = "<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>"
)

func TestUploadsAreListedPageByPage(t *testing.T) {
	b := openScripted(t, func(w http.ResponseWriter, r *http.Request) {
		const page = "<ListMultipartUploadsResult><IsTruncated>%t</IsTruncated><NextKeyMarker>a</NextKeyMarker>" +
			"<NextUploadIdMarker>%d</NextUploadIdMarker><Upload><Key>a</Key><UploadId>%[2]d</UploadId></Upload></ListMultipartUploadsResult>"
		switch query := r.URL.Query(); {
		case !query.Has("uploads"):
			fmt.Fprint(w, noObjects)
		case query.Get("key-marker") == "a" && query.Get("upload-id-marker") == "1":
			fmt.Fprintf(w, page, false, 2)
		default:
			fmt.Fprintf(w, page, true, 1)
		}
	})
	var got []Item
	for item, err := range b.List(t.Context(), "") {
		if err != nil {
			t.Fatal(err)
		}
		got = append(got, item)
	}
	if !slices.Equal(got, []Item{{"a", "1"}, {"a", "2"}}) {
		t.Errorf("listed %v", got)
	}
}

func TestObjectsAreListedPageByPageAndNeverInPart(t *testing.T) {
	for last, wantErr := range map[string]bool{
		"<IsTruncated>false</IsTruncated>":                                                false,
		"<IsTruncated>true</IsTruncated>":                                                 true,
		"<IsTruncated>true</IsTruncated><NextContinuationToken>t</NextContinuationToken>": true,
	} {
		b := openScripted(t, func(w http.ResponseWriter, r *http.Request) {
			const page = "<ListBucketResult>%s<Contents><Key>%s</Key></Contents></ListBucketResult>"
			switch query := r.URL.Query(); {
			case query.Has("uploads"):
				fmt.Fprint(w, noUploads)
			case query.Get("continuation-token") == "t":
				fmt.Fprintf(w, page, last, "b")
			default:
				fmt.Fprintf(w, page, "<IsTruncated>true</IsTruncated><NextContinuationToken>t</NextContinuationToken>", "a")
			}
		})
		var keys string
		var failure error
		for item, err := range b.List(t.Context(), "") {
			keys, failure = keys+item.Key, err
		}
		if keys != "ab" || (failure != nil) != wantErr {
			t.Errorf("ending with %s: listed %q, with the error %v", last, keys, failure)
		}
	}
}

// notResults are bodies that a 200 may have from a server that died after the header, or that is not S3.
var notResults = []string{"", xml.Header + "  \n ", "<html><body>Welcome</body></html>"}

func TestAReplyWithoutAResultIsNotAnEmptyList(t *testing.T) {
	for _, body := range notResults {
		for _, c := range []struct{ uploads, objects string }{{body, noObjects}, {noUploads, body}} {
			b := openScripted(t, func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Query().Has("uploads") {
					fmt.Fprint(w, c.uploads)
				} else {
					fmt.Fprint(w, c.objects)
				}
			})
			var failure error
			for _, err := range b.List(t.Context(), "") {
				failure = err
			}
			if err := b.Check(t.Context()); errors.Is(err, errNoResult) != (c.objects == body) || !errors.Is(failure, errNoResult) {
				t.Errorf("%q: Check gave %v, and List %v", c, err, failure)
			}
		}
	}
}

func putTwoParts(t *testing.T, b *Bucket) error {
	return b.Put(t.Context(), "a", partBytes+1, func(w io.Writer) error {
		_, err := w.Write(make([]byte, partBytes+1))
		return err
	})
}

func TestNothingIsSentToAnUploadWithoutAnID(t *testing.T) {
	for _, body := range notResults {
		b := openScripted(t, func(w http.ResponseWriter, r *http.Request) {
			if !r.URL.Query().Has("uploads") {
				t.Errorf("%q was followed by %s %s", body, r.Method, r.URL)
			}
			fmt.Fprint(w, body)
		})
		if err := putTwoParts(t, b); !errors.Is(err, errNoResult) {
			t.Errorf("%q: got %v", body, err)
		}
	}
}

func TestPartsAreJoinedOnlyIfTheReplySaysSo(t *testing.T) {
	const joined = "<CompleteMultipartUploadResult><ETag>e-2</ETag></CompleteMultipartUploadResult>"
	for _, body := range slices.Concat(notResults, []string{joined}) {
		var aborted atomic.Bool
		b := openScripted(t, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			switch {
			case r.URL.Query().Has("uploads"):
				fmt.Fprint(w, "<InitiateMultipartUploadResult><UploadId>u</UploadId></InitiateMultipartUploadResult>")
			case r.Method == http.MethodPost:
				fmt.Fprint(w, body)
			case r.Method == http.MethodDelete:
				aborted.Store(true)
			}
		})
		err := putTwoParts(t, b)
		if failed := body != joined; (err != nil) != failed || aborted.Load() != failed {
			t.Errorf("%q: got %v (aborted: %t)", body, err, aborted.Load())
		}
	}
}

func TestARangeOfAnObjectOfUnknownSizeIsNotTakenForDamage(t *testing.T) {
	b := openScripted(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Range", "bytes 5-6/*")
		w.WriteHeader(http.StatusPartialContent)
		fmt.Fprint(w, "fg")
	})
	if _, err := b.Get(t.Context(), "a", 5, 2); err == nil || !strings.Contains(err.Error(), "the store sent the range") {
		t.Errorf("got %v", err)
	}
}

func TestCallsAndBytesAreCounted(t *testing.T) {
	registry := prometheus.NewRegistry()
	b := open(t, "file://"+t.TempDir(), registry)
	putErr := b.Put(t.Context(), "a", 5, func(w io.Writer) error {
		_, err := io.WriteString(w, "hello")
		return err
	})
	body, err := b.Get(t.Context(), "a", 1, 3)
	if err := errors.Join(putErr, err); err != nil {
		t.Fatal(err)
	}
	_, readErr := io.ReadAll(body)
	_, _ = b.Size(t.Context(), "b")
	families, err := registry.Gather()
	if err := errors.Join(readErr, err, body.Close()); err != nil {
		t.Fatal(err)
	}
	got := map[string]float64{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			name := strings.TrimPrefix(family.GetName(), "quire_objectstore_")
			for _, label := range metric.GetLabel() {
				name += " " + label.GetValue()
			}
			got[name] = metric.GetCounter().GetValue()
		}
	}
	if !maps.Equal(got, map[string]float64{
		"requests_total put ok": 1, "requests_total get ok": 1, "requests_total size not_found": 1,
		"bytes_total read": 3, "bytes_total written": 5, "retries_total": 0,
	}) {
		t.Errorf("got %v", got)
	}
}
