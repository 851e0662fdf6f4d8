// Package promise lets tests hold the product to the lists in promises/, which docs/promises.md explains.
//
// A test beside each part of the surface turns the real code into facts, and calls Check. Start with
// list.go. fact.go says when a promise is kept, and each other file finds one kind of facts.
//
// Invariants:
//   - Nothing here removes a line from a list.
//   - Only tests import this package.
package promise

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const (
	module  = "github.com/quiremq/quire"
	listDir = "promises"
	// recordVariable is set by "make promises".
	recordVariable = "RECORD_PROMISES"
	// linesShown bounds a failure's message.
	linesShown = 40
)

// Check fails the test unless facts keep every promise in promises/NAME.txt, and are all listed there.
func Check(tb testing.TB, name string, facts Facts) {
	tb.Helper()
	if err := check(Root(tb), name, facts, os.Getenv(recordVariable) != ""); err != nil {
		tb.Error(err)
	}
}

func check(root, name string, facts Facts, record bool) error {
	list := filepath.Join(listDir, name+".txt")
	if len(facts) == 0 {
		return fmt.Errorf("no facts were found for %s: mend the test that looks for them", list)
	}
	promised, err := readList(filepath.Join(root, list))
	if err != nil {
		return err
	}
	added := without(facts, promised)
	switch broken := facts.Break(promised); {
	case len(broken) > 0:
		return fmt.Errorf("%s promises what the code no longer has:\n%s%sUsers rely on it. Put it back, and add what is new beside it: see docs/promises.md",
			list, quote("-", broken), quote("+", added))
	case len(added) == 0:
		return nil
	case !record:
		return fmt.Errorf("%s lacks:\n%sIf that is to be kept for good, record it with: make promises", list, quote("+", added))
	}
	return os.WriteFile(filepath.Join(root, list), []byte(strings.Join(sorted(slices.Concat(promised, added)), "\n")+"\n"), 0o644)
}

// readList takes a missing list for an empty one.
func readList(path string) (Facts, error) {
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return linesOf(string(text)), nil
}

func linesOf(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })
}

func sorted(lines []string) []string { return slices.Compact(slices.Sorted(slices.Values(lines))) }

// without returns, in order, the lines that others lacks.
func without(lines, others []string) []string {
	others = sorted(others)
	return slices.DeleteFunc(sorted(lines), func(line string) bool {
		_, found := slices.BinarySearch(others, line)
		return found
	})
}

func quote(sign string, lines []string) string {
	var text strings.Builder
	for _, line := range lines[:min(len(lines), linesShown)] {
		fmt.Fprintf(&text, "  %s %s\n", sign, line)
	}
	if len(lines) > linesShown {
		fmt.Fprintf(&text, "  %s and %d more\n", sign, len(lines)-linesShown)
	}
	return text.String()
}

// Root returns the directory of the module that the test runs in.
func Root(tb testing.TB) string {
	tb.Helper()
	dir, err := os.Getwd()
	for must(tb, err); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	tb.Fatal("the test runs outside the module")
	return ""
}

// sourceFiles returns the paths, from root, of the files with an extension. It skips the directories that the go command does.
func sourceFiles(tb testing.TB, root, extension string) (paths []string) {
	tb.Helper()
	must(tb, fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || path == ".":
			return err
		case entry.IsDir() && isSkipped(root, path):
			return fs.SkipDir
		case filepath.Ext(path) == extension:
			paths = append(paths, path)
		}
		return nil
	}))
	return paths
}

// isSkipped also leaves out bin and dist, which builds write to meanwhile.
func isSkipped(root, dir string) bool {
	name := filepath.Base(dir)
	_, noModule := os.Stat(filepath.Join(root, dir, "go.mod"))
	return noModule == nil || dir == "bin" || dir == "dist" || name == "testdata" || name == "vendor" || name[0] == '.' || name[0] == '_'
}

func must(tb testing.TB, err error) {
	if tb.Helper(); err != nil {
		tb.Fatal(err)
	}
}
