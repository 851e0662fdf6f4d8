package main

import (
	"fmt"
	"strconv"

	"github.com/dustin/go-humanize"
)

func number[N int32 | int64](n N) string { return strconv.FormatInt(int64(n), 10) }

func inBytes(n int64) string { return humanize.IBytes(uint64(n)) }

func yesNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}

func counted(n int32, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func optionalNumber(n *int64) string {
	if n == nil {
		return nothing
	}
	return number(*n)
}

func nodeOrNothing(id *int32) string {
	if id == nil {
		return nothing
	}
	return number(*id)
}
