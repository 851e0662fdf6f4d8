package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
	"go.yaml.in/yaml/v3"
)

const maxFileBytes = 1 << 20

// inCurlyQuotes matches a value that a word processor has quoted.
var inCurlyQuotes = regexp.MustCompile(`^[“‘„].*[”’“]$`)

// configFile is the path of a YAML file whose keys are flag names.
type configFile string

func readFile(path string, flags map[string]*kong.Flag) (source, error) {
	flags = maps.Clone(flags)
	delete(flags, fileFlag) // A file names no other.
	file := configFile(path)
	root, err := file.parse()
	if err != nil || isNull(root) {
		return nil, err
	}
	if root.Kind != yaml.MappingNode {
		return nil, fmt.Errorf("%s: write one option a line, such as \"data-dir: /var/lib/quire\"", file.at(root))
	}
	pairs, err := file.pairs(root)
	if err != nil {
		return nil, err
	}
	options := make(source)
	for _, p := range pairs {
		name := p.key.Value
		flag := flags[name]
		if flag == nil {
			return nil, fmt.Errorf("%s: %w", file.at(p.key), unknownKey(name, slices.Sorted(maps.Keys(flags))))
		}
		if isNull(p.value) && flag.IsBool() {
			// On the command line the name alone turns it on.
			return nil, fmt.Errorf("%s: %s has no value: write true or false", file.at(p.key), name)
		}
		if isNull(p.value) {
			continue
		}
		values, err := file.values(flag, p.value)
		if err != nil {
			return nil, err
		}
		options[name] = given{place: file.at(p.key), origin: file.at(p.key) + ": " + name, values: values}
	}
	return options, nil
}

func unknownKey(key string, names []string) error {
	best, distance := nearest(strings.ToLower(key), names)
	if strings.Contains(key, ".") && distance > 2 {
		return fmt.Errorf("unknown key %q: broker settings go, indented, under \"set:\"", key)
	}
	return fmt.Errorf("unknown key %q: did you mean %q?", key, best)
}

// parse returns the file's one document, or nil if it has none. The decoder
// copes with byte order marks, UTF-16 and every kind of line ending.
func (f configFile) parse() (*yaml.Node, error) {
	content, err := f.read()
	if err != nil {
		return nil, fmt.Errorf("cannot read the config file (%w): check --config", err)
	}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(content)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, fmt.Errorf("%s: %s: %s", f, strings.TrimPrefix(err.Error(), "yaml: "), syntaxCure(content))
		case isNull(document.Content[0]):
		case root != nil:
			return nil, fmt.Errorf("%s: a second YAML document starts here: remove the \"---\"", f.at(&document))
		default:
			root = document.Content[0]
		}
	}
}

// syntaxCure looks for what copying from a web page or a chat leaves behind.
func syntaxCure(content []byte) string {
	switch {
	case bytes.Contains(content, []byte("```")):
		return "remove the lines with ```"
	case bytes.ContainsRune(content, '\u00a0'):
		return "replace the no-break spaces (U+00A0) with plain ones"
	}
	return "the file must be YAML in UTF-8, indented with spaces"
}

func (f configFile) read() ([]byte, error) {
	file, err := os.Open(string(f))
	if err != nil {
		return nil, err
	}
	content, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(content) > maxFileBytes {
		err = fmt.Errorf("%s is larger than %s", f, Size(maxFileBytes))
	}
	return content, errors.Join(err, file.Close())
}

func (f configFile) at(node *yaml.Node) string { return fmt.Sprintf("%s:%d", f, node.Line) }

type pair struct{ key, value *yaml.Node }

func (f configFile) pairs(mapping *yaml.Node) ([]pair, error) {
	var pairs []pair
	lines := make(map[string]int)
	for nodes := range slices.Chunk(mapping.Content, 2) {
		key := nodes[0]
		if line, repeated := lines[key.Value]; repeated {
			return nil, fmt.Errorf("%s: %q is already given on line %d: keep one of them", f.at(key), key.Value, line)
		}
		lines[key.Value] = key.Line
		pairs = append(pairs, pair{key, resolved(nodes[1])})
	}
	return pairs, nil
}

// values spells an option as the command line would. Scalars are taken as they
// are written, so that YAML never turns a rack named "no" or "010" into something else.
func (f configFile) values(flag *kong.Flag, node *yaml.Node) ([]placed, error) {
	if node.Kind == yaml.MappingNode && flag.Name == setFlag {
		return f.settings(node)
	}
	if flag.IsSlice() {
		return f.scalars(flag.Name, node)
	}
	if node.Kind != yaml.ScalarNode {
		return nil, fmt.Errorf("%s: %s takes one value: write \"%s: %s\"", f.at(node), flag.Name, flag.Name, flag.PlaceHolder)
	}
	return f.scalars(flag.Name, node)
}

func (f configFile) settings(mapping *yaml.Node) ([]placed, error) {
	pairs, err := f.pairs(mapping)
	if err != nil {
		return nil, err
	}
	settings := make([]placed, len(pairs))
	for i, p := range pairs {
		values, err := f.scalars(p.key.Value, p.value)
		if err != nil {
			return nil, err
		}
		texts := make([]string, len(values))
		for j, value := range values {
			texts[j] = value.text
		}
		settings[i] = placed{p.key.Value + "=" + strings.Join(texts, ","), f.at(p.key)}
	}
	return settings, nil
}

// scalars returns a value, or each of a list of values.
func (f configFile) scalars(key string, node *yaml.Node) ([]placed, error) {
	items := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode {
		items = node.Content
	}
	values := make([]placed, len(items))
	for i, item := range items {
		if item = resolved(item); item.Kind != yaml.ScalarNode {
			return nil, fmt.Errorf("%s: %s has keys under it: give it a value or a list of values", f.at(item), key)
		}
		if item.Style == 0 && inCurlyQuotes.MatchString(item.Value) {
			return nil, fmt.Errorf("%s: %s has typographic quotes, which would become part of its value: use plain ones", f.at(item), key)
		}
		values[i] = placed{item.Value, f.at(item)}
	}
	return values, nil
}

func resolved(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node == nil || node.Tag == "!!null" }
