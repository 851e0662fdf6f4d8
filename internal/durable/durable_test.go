package durable

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestFailedReplacementLeavesTheOldFileAndDoesNotHinderTheNext(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a", "b", "file")
	if err := MkdirAll(filepath.Dir(path)); err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		content string
		outcome error
		want    string
	}{{"old", nil, "old"}, {"torn", errors.New("interrupted"), "old"}, {"new", nil, "new"}} {
		err := Replace(path, func(draft string) error {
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

func onSync(t *testing.T, hook func(path string) error) {
	actual := syncFile
	t.Cleanup(func() { syncFile = actual })
	syncFile = func(file *os.File) error { return errors.Join(hook(file.Name()), actual(file)) }
}

func writing(content string) func(string) error {
	return func(draft string) error { return os.WriteFile(draft, []byte(content), 0o600) }
}

func TestEachNameIsSyncedOnceItIsThereAndContentsBeforeTheirName(t *testing.T) {
	t.Chdir(t.TempDir())
	var synced []string
	onSync(t, func(path string) error {
		held, err := os.ReadFile(path)
		entries, _ := os.ReadDir(path)
		for _, entry := range entries {
			held, err = append(held, entry.Name()...), nil
		}
		synced = append(synced, path+" with "+string(held))
		return err
	})
	if err := errors.Join(MkdirAll("a/b"), Replace("a/b/file", writing("text"))); err != nil {
		t.Fatal(err)
	}
	if want := []string{". with a", "a with b", "a/b/file.new with text", "a/b with file"}; !slices.Equal(synced, want) {
		t.Errorf("synced %q, want %q", synced, want)
	}
}

func TestAFailedSyncIsReportedAndNotRepeated(t *testing.T) {
	failure := errors.New("no such luck")
	for failing, want := range map[string]string{"file.new": "old", ".": "new"} {
		t.Run(failing, func(t *testing.T) {
			t.Chdir(t.TempDir())
			if err := Replace("file", writing("old")); err != nil {
				t.Fatal(err)
			}
			failures := 0
			onSync(t, func(path string) error {
				if path != failing {
					return nil
				}
				failures++
				return failure
			})
			err := Replace("file", writing("new"))
			if got, _ := os.ReadFile("file"); !errors.Is(err, failure) || failures != 1 || string(got) != want {
				t.Errorf("got %q and %v after %d failures, want %q", got, err, failures, want)
			}
		})
	}
}
