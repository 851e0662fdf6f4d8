package main

import (
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/quiremq/quire/internal/admin/adminpb"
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
		"[10.0.0.1]:8081": "http://10.0.0.1:8081", "https://[node]:8081": "https://node:8081", "http://[::1]:8081": "http://[::1]:8081",
		"node": "", ":8081": "", "ftp://node:21": "", "node:port": "",
	} {
		var address apiAddress
		if err := address.UnmarshalText([]byte(text)); (err != nil) != (want == "") || address.String() != want {
			t.Errorf("%q: got %q and %v, want %q", text, address.String(), err, want)
		}
	}
}

// hostile has a control sequence in each of its spellings: ESC, C1 as UTF-8 and as a byte, BEL, CR, DEL and a change of direction.
const hostile = "a\x1b[2J\u009b2J\x9b2J\x07\r\x7f\u202eb"

const hostileEscaped = `a\u001b[2J\u009b2J` + "\ufffd" + `2J\u0007\u000d\u007f\u202eb`

func TestNotesAreEscapedHoweverTheWritesAreCut(t *testing.T) {
	const text = "é世😀" + hostile + "\n"
	for size := 1; size <= len(text); size++ {
		var notes strings.Builder
		to := newTerminal(nil, io.Discard, &notes).notes
		for piece := range slices.Chunk([]byte(text), size) {
			if n, err := to.Write(piece); n != len(piece) || err != nil {
				t.Fatalf("wrote %d of %d bytes: %v", n, len(piece), err)
			}
		}
		if want := "é世😀" + hostileEscaped + "\n"; notes.String() != want {
			t.Errorf("in pieces of %d: got %q, want %q", size, notes.String(), want)
		}
	}
}

func TestResultsAreEscapedAndJSONKeepsItsMeaning(t *testing.T) {
	name := strings.ToValidUTF8(hostile, "") + "\t\n<&>"
	var out strings.Builder
	console := newTerminal(nil, &out, io.Discard)
	if err := console.result(jsonFlag{}, &adminpb.TenantName{}, hostile); err != nil || out.String() != hostileEscaped+"\n" {
		t.Errorf("got %q and %v", out.String(), err)
	}
	out.Reset()
	var read struct{ Name string }
	err := console.result(jsonFlag{JSON: true}, &adminpb.TenantName{Name: name}, "")
	if err := errors.Join(err, json.Unmarshal([]byte(out.String()), &read)); err != nil || read.Name != name {
		t.Errorf("read %q from %q: %v", read.Name, out.String(), err)
	}
	if strings.ContainsFunc(out.String(), func(r rune) bool { return r != '\n' && (r < ' ' || r > '~') }) {
		t.Errorf("%q is not escaped", out.String())
	}
}

func TestATableKeepsItsShapeWhateverTheCellsHold(t *testing.T) {
	got := table([][]string{{"NAME", "N"}, {"a\tb\nc", "1"}, {"世界", "2"}, {"e\u0301", "3"}, {"\x1b", ""}})
	if want := "NAME     N\n" + `a\tb\nc  1` + "\n世界     2\ne\u0301        3\n" + `\u001b`; got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
