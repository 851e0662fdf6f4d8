package cli

import (
	"bytes"
	"os"
	"testing"

	"github.com/quiremq/quire/integration/internal/harness"
)

func TestTheLinkerDropsMethodsThatNothingCalls(t *testing.T) {
	binary, err := os.ReadFile(harness.Binary(t))
	if err != nil {
		t.Fatal(err)
	}
	const client = "service/s3.(*Client)."
	if !bytes.Contains(binary, []byte(client+"GetObject")) {
		t.Fatal("the binary does not name a method that it calls, so this test can tell nothing")
	}
	if bytes.Contains(binary, []byte(client+"PutBucketWebsite")) {
		t.Error("the binary has all of S3's API, so something looks methods up by name, as text/template and kong's Parse do. " +
			"This finds it: go build -ldflags=-dumpdep ./cmd/quire 2>&1 | grep ReflectMethod")
	}
}
