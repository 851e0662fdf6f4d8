package differential

import (
	"reflect"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
)

// ground is why a difference may stay, and its heading in the manual. One that has no ground is a bug.
type ground string

const (
	forced     ground = "Forced by the architecture"
	servesMore ground = "Quire serves more"
	guarded    ground = "Kept for safety or a bound"
)

// difference is one way in which Quire is not Kafka.
type difference struct {
	ground                 ground
	subject, quire, reason string
	// matches are the mismatches that it excuses, each of which must occur. It has
	// none if only a cluster, a fault, much time or much data would show it.
	matches []match
}

type match struct {
	field string
	holds test
}

type test func(mismatch) bool

// in returns a match for each field. A field that starts with a dot is a sibling of the first.
func in(fields string, tests ...test) (matches []match) {
	names := strings.Fields(fields)
	for _, field := range names {
		if strings.HasPrefix(field, ".") {
			field = names[0][:strings.LastIndexByte(names[0], '.')] + field
		}
		matches = append(matches, match{field, func(m mismatch) bool {
			return !slices.ContainsFunc(tests, func(holds test) bool { return !holds(m) })
		}})
	}
	return matches
}

func are(kafka, quire any) test {
	return func(m mismatch) bool { return m.kafka == kafka && m.quire == quire }
}

func onlyKafkaHas(m mismatch) bool { return m.quire == absent }
func onlyQuireHas(m mismatch) bool { return m.kafka == absent }

// under holds within a list item that has one of these keys.
func under(keys ...string) test {
	return func(m mismatch) bool {
		return slices.ContainsFunc(m.keys, func(key string) bool { return slices.Contains(keys, key) })
	}
}

// during holds while a script is at one of these cases.
func during(subjects ...string) test {
	return func(m mismatch) bool { return slices.Contains(subjects, m.subject) }
}

// codes holds beside these two error codes, of which nil is success.
func codes(kafka, quire *kerr.Error) test {
	is := func(parent reflect.Value, want *kerr.Error) bool {
		got := parent.FieldByName("ErrorCode").Int()
		return want == nil && got == 0 || want != nil && got == int64(want.Code)
	}
	return func(m mismatch) bool { return is(m.kafkaParent, kafka) && is(m.quireParent, quire) }
}

func lastKey(m mismatch) string { return m.keys[len(m.keys)-1] }
