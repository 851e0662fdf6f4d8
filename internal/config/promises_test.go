package config

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/quiremq/quire/internal/promise"
)

// The flags themselves are in cmd/quire's list. This tries which variable and which key reaches each.
func TestPromisedVariablesAndKeys(t *testing.T) {
	var cli struct {
		Serve Config `cmd:""`
	}
	parsed, err := kong.Must(&cli).Parse([]string{"serve"})
	if err != nil {
		t.Fatal(err)
	}
	flags := cli.Serve.flagsByName(parsed)
	path := filepath.Join(t.TempDir(), "quire.yaml")
	var facts promise.Facts
	for name := range flags {
		variable := "QUIRE_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
		byVariable, variableErr := readEnvironment([]string{variable + "=x"}, slices.Sorted(maps.Keys(flags)))
		if _, ok := byVariable[name]; ok && variableErr == nil {
			facts.Add("variable %s gives --%s", variable, name)
		}
		if err := os.WriteFile(path, []byte(name+": x"), 0o600); err != nil {
			t.Fatal(err)
		}
		byKey, keyErr := readFile(path, flags)
		if _, ok := byKey[name]; ok && keyErr == nil {
			facts.Add("key %s gives --%[1]s", name)
		}
	}
	promise.Check(t, "config", facts)
}
