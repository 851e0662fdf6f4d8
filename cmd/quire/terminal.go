package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// terminal keeps results, which go to out, apart from progress and questions, which go to notes.
type terminal struct {
	in         io.Reader
	out, notes io.Writer
	// profile is named in questions, as nothing on the command line may show which cluster they are about.
	profile string
}

// newTerminal lets no control sequence through to notes, nor to an out that is a terminal.
// A file or a pipe gets what is written to out byte for byte, as records and backups need.
func newTerminal(in io.Reader, out, notes io.Writer) terminal {
	if isTerminal(out) {
		out = &harmlessWriter{raw: out}
	}
	return terminal{in: in, out: out, notes: &harmlessWriter{raw: notes}}
}

// resultFormat is the flags that choose between text and JSON.
type resultFormat interface{ wantsJSON() bool }

// jsonFlag belongs to the verbs that have a result, and call no node.
type jsonFlag struct {
	JSON bool `name:"json" help:"Print the result as JSON."`
}

func (f jsonFlag) wantsJSON() bool { return f.JSON }

func (f apiFlags) wantsJSON() bool { return f.JSON }

// result prints a message as JSON if the flags ask for that, and otherwise the text.
func (t terminal) result(format resultFormat, message proto.Message, text string) error {
	return t.plainResult(format, asJSON(message), text)
}

// plainResult is result for a value that is no Protobuf message. It escapes for a pipe too, which may end at a terminal.
func (t terminal) plainResult(format resultFormat, value any, text string) error {
	if format.wantsJSON() {
		encoded, err := indentedJSON(value)
		if err != nil {
			return err
		}
		text = encoded
	}
	_, err := fmt.Fprintln(t.out, harmless(strings.TrimSuffix(text, "\n")))
	return err
}

// messageJSON lets encoding/json space a message, as Protobuf's own spacing is deliberately unstable.
type messageJSON[M proto.Message] struct{ message M }

func asJSON[M proto.Message](message M) messageJSON[M] { return messageJSON[M]{message} }

// MarshalJSON uses the API's names, and leaves no field out for being zero.
func (m messageJSON[M]) MarshalJSON() ([]byte, error) {
	return protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}.Marshal(m.message)
}

func indentedJSON(value any) (string, error) {
	var indented strings.Builder
	encoder := json.NewEncoder(&indented)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(value)
	return indented.String(), err
}

// warn tells of something that does not stop the verb.
func (t terminal) warn(warning string) { fmt.Fprintf(t.notes, "Warning: %s.\n", oneLine(warning)) }
