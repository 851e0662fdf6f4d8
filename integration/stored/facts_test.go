package stored_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"unicode/utf8"
)

const factsFile = "facts.jsonl"

// facts is what the clients of one cluster wrote and were told. It is committed, so its fields can only be added to.
// Each line of the file is a facts of its own with one item, and the lines add up.
type facts struct {
	Cluster *cluster           `json:",omitempty"`
	Users   []*user            `json:",omitempty"`
	Logs    []*partitionLog    `json:",omitempty"`
	Retries []*retry           `json:",omitempty"`
	Open    []*openTransaction `json:",omitempty"`
	Shares  []*shareProgress   `json:",omitempty"`
	Answers []*answer          `json:",omitempty"`
}

type cluster struct {
	Nodes int
	// Killed says that the nodes ended by SIGKILL, and not by a clean stop.
	Killed bool
	// WholeLog says that Raft's log reaches back to its first entry, which it does not after a restore.
	WholeLog bool
	// Addresses are all the cluster addresses that the data names.
	Addresses []string
	// Commands are the kinds that Raft's log holds, for whoever wonders what a set covers.
	Commands []string
}

type user struct{ Login, Password string }

// partitionLog is all that a partition has to serve, to the user As.
type partitionLog struct {
	As, Topic  string
	Partition  int32
	Start, End int64
	Records    []record
}

// fate is that of a record's transaction. It is empty for one that has committed, or is in none.
type fate string

const (
	aborted fate = "aborted"
	open    fate = "open"
)

type record struct {
	Offset     int64
	Key, Value *string
	Headers    []header `json:",omitempty"`
	TimeMs     int64
	AppendTime bool  `json:",omitempty"`
	Codec      uint8 `json:",omitempty"`
	Fate       fate  `json:",omitempty"`
}

type header struct {
	Key   string
	Value *string
}

// retry is an idempotent producer's batch, with the offset that it was given.
type retry struct {
	As, Topic string
	Batch     []byte
	Offset    int64
}

// openTransaction has the record at Offset in partition 0, and proposes Pending as its group's offset there.
// The test ends it as Commit says.
type openTransaction struct {
	As, ID, Topic, Group    string
	Producer                int64
	Epoch                   int16
	Offset, Stable, Pending int64
	Commit                  bool
}

// shareProgress is that of a share group in partition 0.
type shareProgress struct {
	As, Group, Topic string
	Keyed            bool
	Done             []int64
	Deliveries       map[int64]int16
}

// answer is a question to Kafka's port, the HTTP port or the command line, and what the reply has to contain.
type answer struct {
	As      string          `json:",omitempty"`
	Kafka   string          `json:",omitempty"`
	HTTP    string          `json:",omitempty"`
	Verb    []string        `json:",omitempty"`
	Request json.RawMessage `json:",omitempty"`
	Reply   json.RawMessage
	// Passing says that it holds only until more is written.
	Passing bool `json:",omitempty"`
}

// shown returns bytes as the facts have them: as they are if they are short text, and otherwise as a digest.
func shown(raw []byte) *string {
	switch {
	case raw == nil:
		return nil
	case len(raw) > 500 || !utf8.Valid(raw):
		return new(fmt.Sprintf("%d bytes with the SHA-256 %x", len(raw), sha256.Sum256(raw)))
	}
	return new(string(raw))
}

func readFacts(t *testing.T, dir string) *facts {
	text, err := os.ReadFile(filepath.Join(dir, factsFile))
	must(t, err)
	lines := json.NewDecoder(bytes.NewReader(text))
	lines.DisallowUnknownFields() // A fact that nothing reads would be a promise that nothing checks.
	all := &facts{}
	for lines.More() {
		var f facts
		if must(t, lines.Decode(&f)); f.Cluster != nil {
			all.Cluster = f.Cluster
		}
		all.Users, all.Logs, all.Retries = append(all.Users, f.Users...), append(all.Logs, f.Logs...), append(all.Retries, f.Retries...)
		all.Open, all.Shares, all.Answers = append(all.Open, f.Open...), append(all.Shares, f.Shares...), append(all.Answers, f.Answers...)
	}
	if all.Cluster == nil || min(len(all.Users), len(all.Logs), len(all.Retries), len(all.Open), len(all.Shares), len(all.Answers)) == 0 {
		t.Fatalf("%s lacks a kind of fact", dir)
	}
	return all
}

func (f *facts) write(t *testing.T, dir string) {
	text := fmt.Appendln(nil, string(asJSON(t, facts{Cluster: f.Cluster})))
	text = appendLines(t, text, "Users", f.Users)
	text = appendLines(t, text, "Logs", f.Logs)
	text = appendLines(t, text, "Retries", f.Retries)
	text = appendLines(t, text, "Open", f.Open)
	text = appendLines(t, text, "Shares", f.Shares)
	text = appendLines(t, text, "Answers", f.Answers)
	must(t, os.WriteFile(filepath.Join(dir, factsFile), text, 0o600))
}

func appendLines[T any](t *testing.T, text []byte, field string, items []T) []byte {
	for _, item := range items {
		text = fmt.Appendf(text, "{%q:[%s]}\n", field, asJSON(t, item))
	}
	return text
}

func asJSON(t *testing.T, value any) []byte {
	text, err := json.Marshal(value)
	must(t, err)
	return text
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}
