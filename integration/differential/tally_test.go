package differential

import (
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type requestVersion struct {
	key     kmsg.Key
	version int16
}

// tally counts what has been compared and tolerated, so that the test cannot pass by leaving things out.
type tally struct {
	differences []difference

	mu      sync.Mutex
	replies int
	// compared is true for a version that Kafka has carried out, and false for one that it has only refused.
	compared map[requestVersion]bool
	occurred map[*match]bool
}

func newTally(differences []difference) *tally {
	return &tally{differences: differences, compared: map[requestVersion]bool{}, occurred: map[*match]bool{}}
}

// add counts one comparison, and returns those of its mismatches that are not tolerated.
func (t *tally) add(req kmsg.Request, kafka kmsg.Response, found []mismatch) []mismatch {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.replies++
	v := requestVersion{kmsg.Key(req.Key()), req.GetVersion()}
	t.compared[v] = t.compared[v] || succeeded(kafka)
	return slices.DeleteFunc(found, t.tolerate)
}

func (t *tally) tolerate(m mismatch) bool {
	for _, d := range t.differences {
		for i := range d.matches {
			if match := &d.matches[i]; match.field == m.field && match.holds(m) {
				t.occurred[match] = true
				return true
			}
		}
	}
	return false
}

// gaps lists the versions that were not put to the test, and the tolerances that were not needed.
func (t *tally) gaps(advertised map[kmsg.Key]versionRange) (gaps []string) {
	for key, versions := range advertised {
		for version := versions.oldest; version <= versions.newest; version++ {
			switch carriedOut, compared := t.compared[requestVersion{key, version}]; {
			case !compared:
				gaps = append(gaps, fmt.Sprintf("%s v%d was never compared", key.Name(), version))
			case !carriedOut && !alwaysRefused(key, version):
				gaps = append(gaps, fmt.Sprintf("%s v%d was compared only where Kafka refused it", key.Name(), version))
			}
		}
	}
	for _, d := range t.differences {
		for i := range d.matches {
			if !t.occurred[&d.matches[i]] {
				gaps = append(gaps, fmt.Sprintf("the difference %q never occurred in %s", d.subject, d.matches[i].field))
			}
		}
	}
	slices.Sort(gaps)
	return gaps
}

// alwaysRefused reports whether Kafka refuses every such request.
func alwaysRefused(key kmsg.Key, version int16) bool {
	return key == kmsg.Produce && version < 3
}

func succeeded(resp kmsg.Response) bool { return resp != nil && len(errorCodes(resp)) == 0 }

func errorCodes(resp kmsg.Response) (codes []int16) {
	visit("", reflect.ValueOf(resp), func(field string, v reflect.Value) {
		if field == "ErrorCode" && v.Int() != 0 {
			codes = append(codes, int16(v.Int()))
		}
	})
	return codes
}
