package schema

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/quiremq/quire/internal/metapb"
)

const (
	// Latest stands for a subject's highest version.
	Latest int32 = -1

	maxNameBytes = 1024
	// DefaultContext is the only one of Confluent's contexts: namespaces take their place.
	DefaultContext = ":.:"
)

// ParseSubject returns the name by which a subject is stored.
func ParseSubject(given string) (string, error) {
	switch name := strings.TrimPrefix(given, DefaultContext); {
	case !isName(name):
		return "", fail(codeInvalidSubject, "a subject's name is 1 to %d bytes of UTF-8, with no control characters", maxNameBytes)
	case strings.HasPrefix(name, ":.") || strings.HasPrefix(name, ":*:"):
		return "", fail(codeInvalidSubject, "the subject %q names a context, and there is only the default one: use a namespace instead", name)
	default:
		return name, nil
	}
}

// ParsePrefix returns what the stored names of subjects start with.
func ParsePrefix(given string) string {
	return strings.TrimPrefix(strings.TrimPrefix(given, ":*:"), DefaultContext)
}

func isName(name string) bool {
	return name != "" && len(name) <= maxNameBytes && utf8.ValidString(name) && !strings.ContainsFunc(name, unicode.IsControl)
}

// ParseVersion reads a version's number, or "latest".
func ParseVersion(given string) (int32, error) {
	if given = strings.TrimSpace(given); strings.EqualFold(given, "latest") {
		return Latest, nil
	}
	number, err := strconv.ParseInt(given, 10, 32)
	if err != nil || number < 1 && int32(number) != Latest {
		return 0, fail(codeInvalidVersion, "a version is a number from 1 to 2147483647, or latest, and not %.40q", given)
	}
	return int32(number), nil
}

// ParseType reads a schema's type. None is Avro.
func ParseType(given string) (metapb.Schema_Type, error) {
	kind, ok := metapb.Schema_Type_value[strings.ToUpper(given)]
	if !ok && given != "" {
		return 0, fail(codeInvalidSchema, "a schema's type is AVRO, PROTOBUF or JSON, and not %.40q", given)
	}
	return metapb.Schema_Type(kind), nil
}

// ParseCompatibility reads a level of compatibility.
func ParseCompatibility(given string) (metapb.SubjectConfig_Compatibility, error) {
	level := metapb.SubjectConfig_Compatibility_value[strings.ToUpper(given)]
	if level == 0 {
		return 0, fail(codeInvalidLevel, "the compatibility is NONE, BACKWARD, FORWARD, FULL, or one of the last three with _TRANSITIVE, and not %.40q", given)
	}
	return metapb.SubjectConfig_Compatibility(level), nil
}

// ParseMode reads a mode.
func ParseMode(given string) (metapb.Subject_Mode, error) {
	mode := metapb.Subject_Mode_value[strings.ToUpper(given)]
	if mode == 0 {
		return 0, fail(codeInvalidMode, "the mode is READWRITE, READONLY, READONLY_OVERRIDE or IMPORT, and not %.40q", given)
	}
	return metapb.Subject_Mode(mode), nil
}

// A topic's subjects are its name and one of these.
const keySuffix, valueSuffix = "-key", "-value"
