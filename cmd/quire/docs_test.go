package main

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var repository = os.DirFS("../..")

// page is a Markdown file. Its prose and its code have the file's lines, each with those of the other left empty.
type page struct{ prose, code []string }

func parsePage(text string) (p page) {
	fenced := false
	for line := range strings.SplitSeq(text, "\n") {
		prose, code := line, ""
		if strings.HasPrefix(strings.TrimSpace(line), "```") {
			prose, fenced = "", !fenced
		} else if fenced {
			prose, code = "", line
		}
		p.prose, p.code = append(p.prose, prose), append(p.code, code)
	}
	return p
}

// readManual returns the README and the pages of docs/, by their paths in the repository.
func readManual(t *testing.T) map[string]page {
	names, err := fs.Glob(repository, "docs/*.md")
	if err != nil || len(names) == 0 {
		t.Fatalf("found no pages: %v", err)
	}
	pages := map[string]page{}
	for _, name := range append(names, "README.md") {
		text, err := fs.ReadFile(repository, name)
		if err != nil {
			t.Fatal(err)
		}
		pages[name] = parsePage(string(text))
	}
	return pages
}

var (
	heading     = regexp.MustCompile(`^#+ (.*)`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
	codeSpan    = regexp.MustCompile("`[^`]*`")
	linkTarget  = regexp.MustCompile(`\]\(([^)\s]+)\)`)
)

// anchors returns the names that GitHub gives to the headings.
func (p page) anchors() (anchors []string) {
	for _, line := range p.prose {
		if match := heading.FindStringSubmatch(line); match != nil {
			plain := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
			anchor := plain
			for n := 1; slices.Contains(anchors, anchor); n++ {
				anchor = fmt.Sprintf("%s-%d", plain, n)
			}
			anchors = append(anchors, anchor)
		}
	}
	return anchors
}

// followLink returns why a relative link in the page named from leads nowhere.
func followLink(from, link string) error {
	file, anchor, hasAnchor := strings.Cut(link, "#")
	target := from
	if file != "" {
		target = path.Join(path.Dir(from), file)
	}
	if !hasAnchor {
		_, err := fs.Stat(repository, target)
		return err
	}
	text, err := fs.ReadFile(repository, target)
	if err == nil && !slices.Contains(parsePage(string(text)).anchors(), anchor) {
		return fmt.Errorf("%s has no heading for #%s", target, anchor)
	}
	return err
}

func TestTheManualsLinksResolve(t *testing.T) {
	followed := 0
	for name, page := range readManual(t) {
		for i, line := range page.prose {
			for _, match := range linkTarget.FindAllStringSubmatch(codeSpan.ReplaceAllString(line, ""), -1) {
				if strings.Contains(match[1], "://") {
					continue
				}
				followed++
				if err := followLink(name, match[1]); err != nil {
					t.Errorf("%s:%d: %v", name, i+1, err)
				}
			}
		}
	}
	if followed == 0 {
		t.Error("found no link")
	}
}

// commandStart matches a line up to each place where it starts quire. Elsewhere the word names a user, a unit or a release.
var commandStart = regexp.MustCompile(`(?:^\s*(?:\$ )?(?:\w+=\S+ )*|[|;] |&& |\$\(|\b(?:until|do|then) |\bexec \S+ (?:-- )?|\bsudo (?:-u \S+ )?)quire |` +
	`\bgo run \./cmd/quire |\bquire:local +`)

// commandsIn returns the arguments of each run of quire in a line of a code block.
func commandsIn(line string) (commands [][]string) {
	for _, at := range commandStart.FindAllStringIndex(line, -1) {
		// An ellipsis stands for further flags, and a shell's variable here for a number.
		rest := strings.NewReplacer(" ...", "", "$id", "1").Replace(line[at[1]:])
		if args := runsIn("quire " + rest)[0]; len(args) > 0 && args[0] != "." {
			commands = append(commands, args)
		}
	}
	return commands
}

func TestCommandsAreFoundWhereAShellWouldRunThem(t *testing.T) {
	for line, want := range map[string]string{
		"$ QUIRE_MEMORY=2GiB quire config check # A comment":           "[[config check]]",
		"quire topic consume a | quire topic produce 'b' > log":        "[[topic consume a] [topic produce b]]",
		"  until quire cluster status --safe-to-stop $id; do :; done":  "[[cluster status --safe-to-stop 1]]",
		"kubectl -n quire exec quire-0 -- quire cluster status":        "[[cluster status]]",
		"sudo -u quire quire metadata restore":                         "[[metadata restore]]",
		"docker run -d --name quire quire:local serve --auth ...":      "[[serve --auth]]",
		"helm install quire deploy/helm/quire --namespace quire --foo": "[]",
		"docker build -t quire:local .":                                "[]",
	} {
		if got := fmt.Sprint(commandsIn(line)); got != want {
			t.Errorf("%q: got %s, want %s", line, got, want)
		}
	}
}

func TestTheManualsCommandsParse(t *testing.T) {
	parser, parsed := newGrammar(t), 0
	for name, page := range readManual(t) {
		for i := 0; i < len(page.code); i++ {
			line := page.code[i]
			for strings.HasSuffix(line, `\`) && i+1 < len(page.code) {
				i++
				line = strings.TrimSuffix(line, `\`) + page.code[i]
			}
			for _, args := range commandsIn(line) {
				parsed++
				if _, err := parseOnly(parser, withHabits(args)); err != nil {
					t.Errorf("%s:%d: quire %s: %v", name, i+1, strings.Join(args, " "), err)
				}
			}
		}
	}
	if parsed == 0 {
		t.Error("found no command")
	}
}
