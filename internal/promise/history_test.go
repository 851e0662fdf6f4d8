package promise

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// releases has a line for each release. Every commit that has changed it counts as one.
const releases = listDir + "/RELEASES"

func git(t *testing.T, root string, args ...string) []string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "git", append([]string{"-C", root}, args...)...).Output()
	if err != nil {
		t.Fatalf("git %s: %v", strings.Join(args, " "), err)
	}
	return linesOf(string(out))
}

// deletedSinceReleases returns the lines that a released commit's lists have, and the checkout's lack.
func deletedSinceReleases(t *testing.T, root string) (deleted []string) {
	for _, commit := range git(t, root, "log", "--format=%H", "--", releases) {
		for _, list := range git(t, root, "ls-tree", "--name-only", commit, listDir+"/") {
			now, err := readList(filepath.Join(root, list))
			must(t, err)
			for _, line := range without(git(t, root, "show", commit+":"+list), now) {
				deleted = append(deleted, list+": "+line)
			}
		}
	}
	return sorted(deleted)
}

func TestNoReleasedPromiseIsStruckOut(t *testing.T) {
	root := Root(t)
	_, noRepository := os.Stat(filepath.Join(root, ".git")) // Git would look for one further up.
	if noRepository != nil || exec.CommandContext(t.Context(), "git", "-C", root, "rev-parse", "HEAD").Run() != nil {
		t.Skip("this checkout has no history that git can read, so only the lists count")
	}
	if deleted := deletedSinceReleases(t, root); len(deleted) > 0 {
		t.Errorf("these were released, and must stay listed:\n%s", quote("-", deleted))
	}
}

func TestHistoryShowsAStruckOutLine(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil && os.Getenv("CI") == "" {
		t.Skip("git is missing")
	}
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	root := tree(t, map[string]string{"promises/a.txt": "draft\nkept\n", "promises/b.txt": "whole\n"})
	commit := func(files map[string]string) {
		write(t, root, files)
		git(t, root, "add", ".")
		git(t, root, "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "Change")
	}
	git(t, root, "init")
	commit(nil)
	commit(map[string]string{"promises/a.txt": "kept\nstruck\n", releases: "v1.0.0\n"})
	commit(map[string]string{"promises/a.txt": "kept\nlater\nstruck\n"})
	if deleted := deletedSinceReleases(t, root); len(deleted) > 0 {
		t.Errorf("nothing that was released is gone, but got %q", deleted)
	}
	must(t, os.Remove(filepath.Join(root, "promises/b.txt")))
	commit(map[string]string{"promises/a.txt": "kept\n", releases: "v1.0.0\nv1.1.0\n"})
	if got, want := deletedSinceReleases(t, root), []string{"promises/a.txt: struck", "promises/b.txt: whole"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
