package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const noticesName = "THIRD-PARTY-NOTICES"

const noticesPreface = `Quire's binary includes the software below, unchanged, under the terms that follow each name.
The source of each module is at the address that its name gives, and "go mod download NAME@VERSION" fetches it.
`

var (
	licenceFile = regexp.MustCompile(`(?i)^(licen[cs]e|copying)(-\w+)?(\.txt|\.md)?$`)
	noticeFile  = regexp.MustCompile(`(?i)^(notice|patents)(\.txt|\.md)?$`)
)

// component is a module, or Go itself.
type component struct {
	root string
	// packages are the directories below root that are compiled in.
	packages []string
}

// collectNotices returns the licences and notices of all that is compiled into b.
func collectNotices(b *build) ([]byte, error) {
	const format = `{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}}{{"\t"}}{{.Dir}}{{"\t"}}{{$.Dir}}{{end}}` +
		`{{else}}Go{{"\t"}}{{.Root}}{{"\t"}}{{.Dir}}{{end}}`
	listing, err := b.goTool("list", "-deps", "-f", format, mainPackage)
	if err != nil {
		return nil, err
	}
	components := map[string]component{}
	for line := range strings.Lines(string(listing)) {
		if fields := strings.Split(strings.TrimSuffix(line, "\n"), "\t"); len(fields) == 3 {
			components[fields[0]] = component{root: fields[1], packages: append(components[fields[0]].packages, fields[2])}
		}
	}
	text := []byte(noticesPreface)
	for _, name := range slices.Sorted(maps.Keys(components)) {
		files, err := components[name].legalFiles()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		for _, file := range files {
			content, err := os.ReadFile(filepath.Join(components[name].root, file))
			if err != nil {
				return nil, err
			}
			text = fmt.Appendf(text, "\n%s\n%s: %s\n%[1]s\n\n%[4]s\n", strings.Repeat("=", 80), name, file, strings.TrimRight(string(content), "\n"))
		}
	}
	return text, nil
}

// legalFiles looks from each package up to the root, since code that a module has borrowed keeps its own licence.
func (c component) legalFiles() ([]string, error) {
	var files []string
	licensed, seen := false, map[string]bool{}
	for _, absolute := range c.packages {
		dir, err := filepath.Rel(c.root, absolute)
		if err != nil {
			return nil, err
		}
		for ; !seen[dir]; dir = filepath.Dir(dir) {
			seen[dir] = true
			entries, err := os.ReadDir(filepath.Join(c.root, dir))
			if err != nil {
				return nil, err
			}
			for _, entry := range entries {
				isLicence := licenceFile.MatchString(entry.Name())
				if !entry.IsDir() && (isLicence || noticeFile.MatchString(entry.Name())) {
					files = append(files, filepath.Join(dir, entry.Name()))
					licensed = licensed || isLicence && dir == "."
				}
			}
		}
	}
	if !licensed {
		return nil, fmt.Errorf("%s has no licence file, so it cannot be shipped", c.root)
	}
	slices.Sort(files)
	return files, nil
}
