package machine

import (
	"math"
	"strings"
)

// maxNameBytes bounds the names that one client gives and others are shown. A
// longer one could not be encoded in the replies that old clients ask for.
const maxNameBytes = math.MaxInt16

// maxIDPrefixBytes bounds the part of a member id that the client chooses.
const maxIDPrefixBytes = 255

func tooLong(name string) bool { return len(name) > maxNameBytes }

// unfit reports whether a name is given, and is blank or too long.
func unfit(name *string) bool {
	return name != nil && (strings.TrimSpace(*name) == "" || tooLong(*name))
}
