package main

import (
	"bytes"
	"crypto/md5"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	debianConfig = "etc/quire/quire.yaml"
	debianUnit   = "usr/lib/systemd/system/quire.service"
	debianDocs   = "usr/share/doc/quire/"
	scripts      = "deploy/dist/debian/"
)

const controlForm = `Package: quire
Version: %s
Architecture: %s
Maintainer: The Quire maintainers
Installed-Size: %d
Depends: passwd
Recommends: ca-certificates
Section: net
Priority: optional
Homepage: https://github.com/quiremq/quire
Description: message broker that speaks the Kafka protocol
 Quire is a broker and its command line in one binary. It acknowledges a
 record only after that is synced to disk on a quorum.
 .
 The package does not start the service, and never deletes its data.
`

// debianPackage returns a .deb, which is an ar archive of a format version, the control files and the payload.
func debianPackage(b *build) ([]byte, error) {
	payload, err := debianPayload(b)
	if err != nil {
		return nil, err
	}
	control, err := debianControl(b, payload)
	if err != nil {
		return nil, err
	}
	deb := appendMember([]byte("!<arch>\n"), b, "debian-binary", []byte("2.0\n"))
	for _, member := range []struct {
		name  string
		files tree
	}{{"control.tar.gz", control}, {"data.tar.gz", payload}} {
		packed, err := member.files.pack(".", b.time)
		if err != nil {
			return nil, err
		}
		deb = appendMember(deb, b, member.name, packed)
	}
	return deb, nil
}

// appendMember writes ar's header of name, time, user, group, mode and size. Members begin at even offsets.
func appendMember(ar []byte, b *build, name string, content []byte) []byte {
	ar = fmt.Appendf(ar, "%-16s%-12d%-6d%-6d%-8s%-10d`\n%s", name, b.time.Unix(), 0, 0, "100644", len(content), content)
	if len(content)%2 == 1 {
		ar = append(ar, '\n')
	}
	return ar
}

// debianPayload has no data directory: systemd makes that, so dpkg never takes it for its own.
func debianPayload(b *build) (tree, error) {
	files := tree{"usr/bin/quire": {executable, b.binary}, debianDocs + noticesName: {plain, b.notices}}
	if err := files.copyIn(plain, map[string]string{
		debianConfig:             configFile,
		debianUnit:               unitFile,
		debianDocs + "copyright": "LICENSE",
		debianDocs + "README.md": "README.md",
		"usr/share/bash-completion/completions/quire":    completions + "quire.bash",
		"usr/share/fish/vendor_completions.d/quire.fish": completions + "quire.fish",
		"usr/share/zsh/vendor-completions/_quire":        completions + "quire.zsh",
	}); err != nil {
		return nil, err
	}
	const byHand, packaged = "\nExecStart=/usr/local/bin/quire ", "\nExecStart=/usr/bin/quire "
	before, after, found := bytes.Cut(files[debianUnit].content, []byte(byHand))
	if !found {
		return nil, fmt.Errorf("%s no longer has %q, which the package replaces", unitFile, byHand)
	}
	files[debianUnit] = file{plain, slices.Concat(before, []byte(packaged), after)}
	return files, nil
}

func debianControl(b *build, payload tree) (tree, error) {
	var sums []byte
	kibibytes := 0
	for _, name := range slices.Sorted(maps.Keys(payload)) {
		kibibytes += (len(payload[name].content) + 1023) / 1024
		if name != debianConfig {
			sums = fmt.Appendf(sums, "%x  %s\n", md5.Sum(payload[name].content), name)
		}
	}
	files := tree{
		"control":   {plain, fmt.Appendf(nil, controlForm, debianVersion(b.version), b.arch, kibibytes)},
		"conffiles": {plain, []byte("/" + debianConfig + "\n")},
		"md5sums":   {plain, sums},
	}
	return files, files.copyIn(executable, map[string]string{"postinst": scripts + "postinst", "prerm": scripts + "prerm", "postrm": scripts + "postrm"})
}

// debianVersion keeps the order of versions: to dpkg, only what follows a '~' comes before the release.
func debianVersion(version string) string {
	return strings.ReplaceAll(strings.TrimPrefix(version, "v"), "-", "~")
}
