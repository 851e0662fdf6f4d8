package promise

import (
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"
)

// Facts are lines that each say one thing of the product. A promise is kept by the same
// line. Those made by From, UpTo, Takes and Needs are also kept by one that allows more.
type Facts []string

const (
	anything = "anything"
	nothing  = "nothing"
)

// Add adds a fact that must stay as it is.
func (f *Facts) Add(format string, args ...any) { *f = append(*f, fmt.Sprintf(format, args...)) }

// From adds the least number that subject takes, which may fall.
func (f *Facts) From(subject, least string) { f.Add("%s from %s", subject, least) }

// UpTo adds the greatest number that subject takes, which may rise.
func (f *Facts) UpTo(subject, most string) { f.Add("%s up to %s", subject, most) }

// Takes adds values that subject takes, which may come to be anything.
func (f *Facts) Takes(subject string, values ...string) {
	for _, value := range values {
		f.Add("%s takes %q", subject, value)
	}
}

// TakesAnything keeps whatever Takes has promised of subject.
func (f *Facts) TakesAnything(subject string) { f.Add("%s takes %s", subject, anything) }

// Needs adds all that a user must give to subject, which may become less. Each is one word.
func (f *Facts) Needs(subject string, needs ...string) {
	if len(needs) == 0 {
		needs = []string{nothing}
	}
	f.Add("%s needs %s", subject, strings.Join(sorted(needs), " "))
}

// Break returns the promises that the facts do not keep.
func (f Facts) Break(promised Facts) []string {
	return slices.DeleteFunc(without(promised, f), func(old string) bool {
		parts := loosenable.FindStringSubmatch(old)
		return parts != nil && slices.ContainsFunc(f, func(fact string) bool {
			now, isAlike := strings.CutPrefix(fact, parts[1])
			return isAlike && allowsMore(parts[2], parts[3], now)
		})
	})
}

var loosenable = regexp.MustCompile(`^([^"]*? (from|up to|takes|needs) )(.+)$`)

func allowsMore(relation, before, now string) bool {
	switch relation {
	case "takes":
		return now == anything
	case "needs":
		return now == nothing || len(without(strings.Fields(now), strings.Fields(before))) == 0
	case "from":
		return isBelow(now, before)
	default:
		return isBelow(before, now)
	}
}

// isBelow is exact for all of int64 and float64, and false for what is no number.
func isBelow(a, b string) bool {
	first, firstOK := new(big.Rat).SetString(a)
	second, secondOK := new(big.Rat).SetString(b)
	return firstOK && secondOK && first.Cmp(second) < 0
}
