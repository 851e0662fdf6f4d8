package main

import (
	"io"
	"strings"
	"testing"
)

func TestOnlyAClearYesConfirms(t *testing.T) {
	for typed, want := range map[string]bool{"y\n": true, " YES\r\n": true, "yes": true, "": false, "\n": false, "n\ny\n": false, "yes please\n": false} {
		if got := (terminal{in: strings.NewReader(typed), notes: io.Discard}).confirm("Sure?"); got != want {
			t.Errorf("%q: confirmed is %t", typed, got)
		}
	}
}

func TestPartitionNumbersAreWrittenAsRuns(t *testing.T) {
	for want, numbers := range map[string][]int32{
		"4":                             {4},
		"0-3,7,9-10":                    {0, 1, 2, 3, 7, 9, 10},
		"0,2,4,6,8,10,12,14 and 3 more": {0, 2, 4, 6, 8, 10, 12, 14, 16, 17, 20},
	} {
		if got := runs(numbers); got != want {
			t.Errorf("%v: got %q, want %q", numbers, got, want)
		}
	}
}

func TestAPIAddressIsAHostAndPortOrAURL(t *testing.T) {
	for text, want := range map[string]string{
		"node:8081": "http://node:8081", "[::1]:8081": "http://[::1]:8081", "https://proxy/quire": "https://proxy/quire",
		"node": "", ":8081": "", "ftp://node:21": "", "node:port": "",
	} {
		var address apiAddress
		if err := address.UnmarshalText([]byte(text)); (err != nil) != (want == "") || address.String() != want {
			t.Errorf("%q: got %q and %v, want %q", text, address.String(), err, want)
		}
	}
}
