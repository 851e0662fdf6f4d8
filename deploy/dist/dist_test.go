package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

func TestBadRequestsAreRefusedBeforeAnythingIsBuilt(t *testing.T) {
	for _, c := range []struct{ version, platform, want string }{
		{"1.2.3", "linux/amd64", "not a version"},
		{"v1.2", "linux/amd64", "not a version"},
		{"v1.2.3/../x", "linux/amd64", "not a version"},
		{"v1.2.3", "windows/amd64", "choose from"},
	} {
		if err := run(t.TempDir(), c.version, []string{c.platform}); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%v: got %v", c, err)
		}
	}
}

func TestDpkgOrdersVersionsAsGoDoes(t *testing.T) {
	if _, err := exec.LookPath("dpkg"); err != nil && os.Getenv("CI") == "" {
		t.Skip("dpkg is not installed")
	}
	rising := []string{
		"v0.0.0-20270102030405-abcdef012345", "v1.0.0-rc.1", "v1.0.0-rc.1.0.20270102030405-abcdef012345", "v1.0.0-rc.2", "v1.0.0",
		"v1.0.0+dirty", "v1.0.1-0.20270102030405-abcdef012345", "v1.0.1", "v1.10.0",
	}
	for i, later := range rising[1:] {
		if err := exec.Command("dpkg", "--compare-versions", debianVersion(rising[i]), "lt", debianVersion(later)).Run(); err != nil || !versionForm.MatchString(later) {
			t.Errorf("%s does not come before %s: %v", rising[i], later, err)
		}
	}
}

func TestLicencesAreThoseOfTheCodeThatIsCompiledIn(t *testing.T) {
	root := t.TempDir()
	if err := os.CopyFS(root, fstest.MapFS{
		"LICENSE.txt": {}, "NOTICE": {}, "license.go": {}, "borrowed/LICENSE": {}, "borrowed/used/a.go": {}, "unused/LICENSE": {},
	}); err != nil {
		t.Fatal(err)
	}
	used := []string{filepath.Join(root, "borrowed", "used")}
	if got, err := (component{root, used}).legalFiles(); err != nil || !slices.Equal(got, []string{"LICENSE.txt", "NOTICE", "borrowed/LICENSE"}) {
		t.Errorf("got %v and %v", got, err)
	}
	if got, err := (component{used[0], used}).legalFiles(); err == nil {
		t.Errorf("a module without a licence gave %v", got)
	}
}

func TestPublishingReplacesOnlyEarlierProducts(t *testing.T) {
	out := t.TempDir()
	if err := os.CopyFS(out, fstest.MapFS{"quire_1_amd64.deb": {}, "quire_notes.txt": {}}); err != nil {
		t.Fatal(err)
	}
	if err := publish(out, map[string][]byte{"quire_2_amd64.deb": nil}); err != nil {
		t.Fatal(err)
	}
	t.Chdir(out)
	if got, err := filepath.Glob("*"); err != nil || !slices.Equal(got, []string{checksumsName, "quire_2_amd64.deb", "quire_notes.txt"}) {
		t.Errorf("got %v and %v", got, err)
	}
}
