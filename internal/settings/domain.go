package settings

import (
	"fmt"
	"math"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Type is a setting's type, numbered as in Kafka's protocol.
type Type int8

// The types that the registry uses.
const (
	Boolean Type = 1
	String  Type = 2
	Int     Type = 3
	Short   Type = 4
	Long    Type = 5
	Double  Type = 6
	List    Type = 7
)

// value is a parsed setting.
type value struct {
	text   string // as Kafka would report it
	number int64  // of a Short, Int or Long
}

func number(n int64) value { return value{text: strconv.FormatInt(n, 10), number: n} }

func (v value) isTrue() bool { return v.text == "true" }

// float reads a Double.
func (v value) float() float64 {
	f, _ := strconv.ParseFloat(v.text, 64) // Its domain has parsed it.
	return f
}

func (v value) contains(item string) bool {
	return slices.Contains(strings.Split(v.text, ","), item)
}

// forever is longer than any process runs, yet safe to add to a time.
const forever = 100 * 365 * 24 * time.Hour

// duration reads v as a count of unit. A negative count means no limit.
func (v value) duration(unit time.Duration) time.Duration {
	if v.number < 0 || v.number > int64(forever/unit) {
		return forever
	}
	return time.Duration(v.number) * unit
}

// domain is the set of values that a setting takes.
type domain struct {
	typ     Type
	summary string // completes "it takes ..."
	read    func(trimmed string) (value, bool)
}

func (d domain) parse(text string) (value, bool) { return d.read(strings.TrimSpace(text)) }

var (
	anyInt  = intFrom(math.MinInt32)
	anyLong = longFrom(math.MinInt64)

	boolean = domain{Boolean, "true or false", func(text string) (value, bool) {
		text = strings.ToLower(text)
		return value{text: text}, text == "true" || text == "false"
	}}

	ratio = domain{Double, "a number from 0 to 1", func(text string) (value, bool) {
		f, err := strconv.ParseFloat(text, 64)
		return value{text: formatDouble(f)}, err == nil && f >= 0 && f <= 1
	}}

	positiveDouble = domain{Double, "a number above 0", func(text string) (value, bool) {
		f, err := strconv.ParseFloat(text, 64)
		return value{text: formatDouble(f)}, err == nil && f > 0 && f <= math.MaxFloat64
	}}

	gzipLevel = domain{Int, "a whole number from 1 to 9, or -1", func(text string) (value, bool) {
		v, ok := wholeNumbers(Int, -1, 9).read(text)
		return v, ok && v.number != 0
	}}

	replicaPair = regexp.MustCompile(`^([0-9]+:[0-9]+)?$`)
	replicaList = listOf("a list of PARTITION:BROKER pairs, or *", func(items []string) bool {
		return slices.Equal(items, []string{"*"}) || all(items, replicaPair.MatchString)
	})

	anyText = domain{String, "any text", func(text string) (value, bool) { return value{text: text}, true }}

	addressLimits = domain{String, "a list of IP:COUNT pairs", func(text string) (value, bool) {
		_, ok := parseAddressLimits(text)
		return value{text: text}, ok
	}}

	assignors = notEmpty(listOf("a list of uniform and range", func(items []string) bool {
		return all(items, func(item string) bool { return item == "uniform" || item == "range" })
	}))

	cleanupPolicies = listOf("a list of compact and delete, which may be empty", func(items []string) bool {
		return all(items, func(item string) bool { return item == "compact" || item == "delete" })
	})
)

func intFrom(least int64) domain   { return wholeNumbers(Int, least, math.MaxInt32) }
func shortFrom(least int64) domain { return wholeNumbers(Short, least, math.MaxInt16) }
func longFrom(least int64) domain  { return wholeNumbers(Long, least, math.MaxInt64) }

func wholeNumbers(typ Type, least, most int64) domain {
	summary := "a whole number"
	if least != math.MinInt64 {
		summary += fmt.Sprintf(" from %d", least)
	}
	if most != math.MaxInt64 {
		summary += fmt.Sprintf(" to %d", most)
	}
	return domain{typ, summary, func(text string) (value, bool) {
		n, err := strconv.ParseInt(text, 10, 64)
		return number(n), err == nil && n >= least && n <= most
	}}
}

func oneOf(choices ...string) domain {
	last := len(choices) - 1
	summary := strings.Join(choices[:last], ", ") + " or " + choices[last]
	return domain{String, summary, func(text string) (value, bool) {
		return value{text: text}, slices.Contains(choices, text)
	}}
}

func anyCase(d domain) domain {
	return domain{d.typ, d.summary, func(text string) (value, bool) { return d.read(strings.ToLower(text)) }}
}

func notEmpty(d domain) domain {
	return domain{d.typ, d.summary, func(text string) (value, bool) {
		v, ok := d.read(text)
		return v, ok && text != ""
	}}
}

// listOf takes comma-separated items, and drops repeats as Kafka does.
func listOf(summary string, valid func(items []string) bool) domain {
	return domain{List, summary, func(text string) (value, bool) {
		if text == "" {
			return value{}, true
		}
		var items []string
		seen := map[string]bool{}
		for item := range strings.SplitSeq(text, ",") {
			if item = strings.TrimSpace(item); !seen[item] {
				seen[item] = true
				items = append(items, item)
			}
		}
		return value{text: strings.Join(items, ",")}, valid(items)
	}}
}

func parseAddressLimits(text string) (map[netip.Addr]int, bool) {
	if text == "" {
		return nil, true
	}
	limits := map[netip.Addr]int{}
	for pair := range strings.SplitSeq(text, ",") {
		colon := strings.LastIndexByte(pair, ':')
		address, err := netip.ParseAddr(strings.Trim(pair[:max(colon, 0)], "[] "))
		count, ok := intFrom(0).parse(pair[colon+1:])
		if err != nil || !ok {
			return nil, false
		}
		limits[address.Unmap()] = int(count.number)
	}
	return limits, true
}

func all(items []string, valid func(string) bool) bool {
	return !slices.ContainsFunc(items, func(item string) bool { return !valid(item) })
}

// formatDouble spells a number that is not negative as Java does, so that tools that
// compare settings as text see the same as on Kafka.
func formatDouble(f float64) string {
	digits, exponent := strconv.FormatFloat(f, 'f', -1, 64), ""
	if f > 0 && f < 0.001 || f >= 1e7 {
		digits, exponent, _ = strings.Cut(strconv.FormatFloat(f, 'E', -1, 64), "E")
		power, _ := strconv.Atoi(exponent)
		exponent = "E" + strconv.Itoa(power)
	}
	if !strings.Contains(digits, ".") {
		digits += ".0"
	}
	return digits + exponent
}
