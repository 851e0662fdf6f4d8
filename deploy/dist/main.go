// Dist builds what is released: an archive for each platform, a Debian package for each of Linux's, and their checksums.
// It runs in the repository's top directory, as `make dist`.
//
// The same commit and the same Go give the same bytes: no clock, path, user or umask gets into them.
package main

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const checksumsName = "SHA256SUMS"

var allPlatforms = []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64"}

func main() {
	out := flag.String("out", "dist", "the `directory` to write to")
	version := flag.String("version", "", "a version such as v1.2.3 (default: the commit's tag, or its pseudo-version)")
	platforms := flag.String("platforms", "", "some of "+strings.Join(allPlatforms, " ")+" (default: all)")
	flag.Parse()
	if err := run(*out, *version, strings.Fields(*platforms)); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func run(out, version string, platforms []string) error {
	if version != "" && !versionForm.MatchString(version) {
		return fmt.Errorf("%q is not a version: write one such as v1.2.3 or v1.2.3-rc.1", version)
	}
	for _, platform := range platforms {
		if !slices.Contains(allPlatforms, platform) {
			return fmt.Errorf("%s is not released: choose from %s", platform, strings.Join(allPlatforms, " "))
		}
	}
	if len(platforms) == 0 {
		platforms = allPlatforms
	}
	products := map[string][]byte{}
	for _, platform := range platforms {
		fmt.Println("building", platform)
		if err := addProducts(products, platform, version); err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
	}
	return publish(out, products)
}

func addProducts(products map[string][]byte, platform, version string) error {
	b, err := compile(platform, version)
	if err != nil {
		return err
	}
	number := strings.TrimPrefix(b.version, "v")
	name := fmt.Sprintf("quire_%s_%s_%s", number, b.os, b.arch)
	if products[name+".tar.gz"], err = archive(b, name); err != nil || b.os != "linux" {
		return err
	}
	products[fmt.Sprintf("quire_%s_%s.deb", number, b.arch)], err = debianPackage(b)
	return err
}

// publish replaces what an earlier run left in out, so that the checksums cover all that is there.
func publish(out string, products map[string][]byte) error {
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	earlier, err := os.ReadDir(out)
	if err != nil {
		return err
	}
	for _, entry := range earlier {
		name := entry.Name()
		if strings.HasPrefix(name, "quire_") && (strings.HasSuffix(name, ".tar.gz") || strings.HasSuffix(name, ".deb")) {
			if err := os.Remove(filepath.Join(out, name)); err != nil {
				return err
			}
		}
	}
	var sums []byte
	for _, name := range slices.Sorted(maps.Keys(products)) {
		if err := os.WriteFile(filepath.Join(out, name), products[name], 0o644); err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(products[name]), name)
		fmt.Println(filepath.Join(out, name))
	}
	return os.WriteFile(filepath.Join(out, checksumsName), sums, 0o644)
}
