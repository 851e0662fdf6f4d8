package durable_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/quiremq/quire/internal/durable"
)

func TestFailedReplacementLeavesTheOldFileAndDoesNotHinderTheNext(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a", "b", "file")
	if err := durable.MkdirAll(filepath.Dir(path)); err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		content string
		outcome error
		want    string
	}{{"old", nil, "old"}, {"torn", errors.New("interrupted"), "old"}, {"new", nil, "new"}} {
		err := durable.Replace(path, func(draft string) error {
			if _, err := os.Stat(draft); err == nil {
				t.Error("an earlier draft is in the way")
			}
			return errors.Join(os.WriteFile(draft, []byte(step.content), 0o600), step.outcome)
		})
		got, _ := os.ReadFile(path)
		if !errors.Is(err, step.outcome) || string(got) != step.want {
			t.Errorf("after writing %q: got %q and %v, want %q and %v", step.content, got, err, step.want, step.outcome)
		}
	}
}
