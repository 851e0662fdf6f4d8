package objectstore

import (
	"fmt"
	"io/fs"
	"regexp"
	"strings"
)

const keyRule = "names of letters, digits, '-', '_' and '.', with one '/' between them, and none ending in '..'"

var keyCharacters = regexp.MustCompile(`^[A-Za-z0-9._/-]+$`)

// isKey also refuses "../" after a name, which some servers and tools rewrite.
func isKey(key string) bool {
	return key != "." && fs.ValidPath(key) && keyCharacters.MatchString(key) && !strings.Contains(key+"/", "../")
}

// checkKey holds both kinds of store to one rule, so that objects can be copied between them.
func checkKey(key string) error {
	switch {
	case !isKey(key):
		return fmt.Errorf("a key must be %s", keyRule)
	case key == markerName || temporaryName.MatchString(key):
		return fmt.Errorf("the key %q is reserved", key)
	}
	return nil
}

// checkPrefix accepts whatever a key can begin with.
func checkPrefix(prefix string) error {
	if !isKey(prefix + "x") {
		return fmt.Errorf("a prefix must be %s", keyRule)
	}
	return nil
}
