package config

import (
	"fmt"
	"math"
	"regexp"

	"github.com/dustin/go-humanize"
)

// Size is a number of bytes. Zero means that none was given.
type Size int64

// ambiguousSize matches 1,5GB and 1.500MB, which are read differently from country to country.
var ambiguousSize = regexp.MustCompile(`,|^[1-9]\d{0,2}\.\d{3}(\D|$)`)

// UnmarshalText parses a number with an optional unit: MB is 1000², MiB is 1024².
func (s *Size) UnmarshalText(text []byte) error {
	bytes, err := humanize.ParseBytes(string(text))
	if err != nil || bytes > math.MaxInt64 || ambiguousSize.Match(text) {
		return fmt.Errorf("%q is not a size: write it like 512MiB, 1.5GiB or 100GB, with no digit grouping", text)
	}
	*s = Size(bytes)
	return nil
}

func (s Size) String() string { return humanize.IBytes(uint64(s)) }
