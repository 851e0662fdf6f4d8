// Package lifecycle_test starts, configures and stops the real binary.
package lifecycle_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
)

const topic = "events"

// freePorts keeps a node off the default ports, unless a flag says otherwise.
var freePorts = []string{"QUIRE_KAFKA_LISTEN=127.0.0.1:0", "QUIRE_HTTP_LISTEN=127.0.0.1:0", "QUIRE_CLUSTER_LISTEN=127.0.0.1:0"}

func serve(tb testing.TB, args ...string) *harness.Command {
	tb.Helper()
	return harness.Launch(tb, freePorts, append([]string{"serve"}, args...)...)
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func equal[T comparable](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if got != want {
		tb.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func patient(tb testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(tb.Context(), harness.Patience)
	tb.Cleanup(cancel)
	return ctx
}

func newClient(tb testing.TB, addr string, options ...kgo.Opt) *kgo.Client {
	tb.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(addr), kgo.AllowAutoTopicCreation(), kgo.DefaultProduceTopic(topic))...)
	check(tb, err)
	tb.Cleanup(client.Close)
	return client
}

func produce(tb testing.TB, addr, value string) {
	tb.Helper()
	client := newClient(tb, addr, kgo.ProducerLinger(0))
	defer client.Close()
	check(tb, client.ProduceSync(patient(tb), kgo.StringRecord(value)).FirstErr())
}

// expectValues reads the topic from its start.
func expectValues(tb testing.TB, addr string, want ...string) {
	tb.Helper()
	client, ctx := newClient(tb, addr, kgo.ConsumeTopics(topic)), patient(tb)
	defer client.Close()
	var got []string
	for len(got) < len(want) {
		fetches := client.PollFetches(ctx)
		check(tb, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { got = append(got, string(r.Value)) })
	}
	if !slices.Equal(got, want) {
		tb.Errorf("read %q, want %q", got, want)
	}
}

// metadata asks about the topic, and so creates it.
func metadata(tb testing.TB, addr string) *kmsg.MetadataResponse {
	tb.Helper()
	req := kmsg.NewPtrMetadataRequest()
	req.Version, req.AllowAutoTopicCreation = 12, true
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: new(topic)}}
	return harness.Do[*kmsg.MetadataResponse](harness.Dial(tb, addr), req)
}

func get(tb testing.TB, addr, path string) string {
	tb.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: harness.Patience}
	resp, err := client.Get("http://" + addr + path)
	check(tb, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	check(tb, err)
	return fmt.Sprint(resp.StatusCode, " ", strings.TrimSpace(string(body)))
}

// fingerprint sums up the names and contents of the files under dir, if it exists.
func fingerprint(tb testing.TB, dir string) string {
	tb.Helper()
	sum := sha256.New()
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		sum.Write([]byte(path))
		sum.Write(content)
		return err
	})
	if !os.IsNotExist(err) {
		check(tb, err)
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}

// expectRefusal demands a failed exit with one line on stderr that has all the phrases.
func expectRefusal(tb testing.TB, c *harness.Command, phrases ...string) {
	tb.Helper()
	if c.Wait() <= 0 {
		tb.Errorf("exit code %d, want a failure", c.Wait())
	}
	line := c.Stderr()
	if !strings.HasPrefix(line, "quire: ") || strings.Index(line, "\n") != len(line)-1 {
		tb.Errorf("stderr is not one line: %q", line)
	}
	for _, phrase := range phrases {
		if !strings.Contains(line, phrase) {
			tb.Errorf("%q does not say %q", line, phrase)
		}
	}
}
