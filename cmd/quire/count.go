package main

import (
	"fmt"
	"strconv"
)

// positiveCount is 0 only if it was not given, which is how the API takes a default.
type positiveCount int32

// UnmarshalText parses a whole number from 1 on.
func (c *positiveCount) UnmarshalText(text []byte) error {
	n, err := strconv.ParseInt(string(text), 10, 32)
	if err != nil || n < 1 {
		return fmt.Errorf("%q is not a count: give a whole number from 1 on", text)
	}
	*c = positiveCount(n)
	return nil
}
