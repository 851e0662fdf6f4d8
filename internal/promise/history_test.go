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

const storedSets = "integration/stored/testdata"

// gitIn drops the variables by which a hook or a rebase would point git at the developer's own repository.
func gitIn(t *testing.T, root string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), "git", append([]string{"-C", root}, args...)...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "GIT_") && !strings.HasPrefix(variable, "GIT_CONFIG")
	})
	return cmd
}

func git(t *testing.T, root string, args ...string) []string {
	t.Helper()
	out, err := gitIn(t, root, args...).Output()
	if err != nil {
		t.Fatalf("git %s: %v", strings.Join(args, " "), err)
	}
	return linesOf(string(out))
}

// deletedSinceReleases returns the lines that a released commit's lists have, and the checkout's lack,
// and the files of its stored sets that have changed or gone.
func deletedSinceReleases(t *testing.T, root string) (deleted []string) {
	for _, commit := range git(t, root, "rev-list", "HEAD", "--", releases) {
		deleted = append(deleted, git(t, root, "diff", "--name-only", "--no-renames", "--diff-filter=DMT", commit, "--", storedSets)...)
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
	if noRepository != nil || gitIn(t, root, "rev-parse", "HEAD").Run() != nil {
		t.Skip("this checkout has no history that git can read, so only the lists count")
	}
	if deleted := deletedSinceReleases(t, root); len(deleted) > 0 {
		t.Errorf("these were released, and must stay as they were:\n%s", quote("-", deleted))
	}
}

func TestHistoryShowsAStruckOutLine(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil && os.Getenv("CI") == "" {
		t.Skip("git is missing")
	}
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	t.Setenv("GIT_DIR", filepath.Join(t.TempDir(), "no", "repository"))
	const data, facts = storedSets + "/v1/data", storedSets + "/v1/facts"
	root := tree(t, map[string]string{"promises/a.txt": "draft\nkept\n", "promises/b.txt": "whole\n", data: "draft", facts: "whole"})
	commit := func(files map[string]string) {
		write(t, root, files)
		git(t, root, "add", ".")
		git(t, root, "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "Change")
	}
	git(t, root, "init")
	commit(nil)
	commit(map[string]string{"promises/a.txt": "kept\nstruck\n", releases: "v1.0.0\n", data: "released"})
	commit(map[string]string{"promises/a.txt": "kept\nlater\nstruck\n", storedSets + "/v2/data": "added"})
	if deleted := deletedSinceReleases(t, root); len(deleted) > 0 {
		t.Errorf("nothing that was released is gone, but got %q", deleted)
	}
	must(t, os.Remove(filepath.Join(root, "promises/b.txt")))
	must(t, os.Remove(filepath.Join(root, facts)))
	commit(map[string]string{"promises/a.txt": "kept\n", releases: "v1.0.0\nv1.1.0\n", data: "written again"})
	if got, want := deletedSinceReleases(t, root), []string{data, facts, "promises/a.txt: struck", "promises/b.txt: whole"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
