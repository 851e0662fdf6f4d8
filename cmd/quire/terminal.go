package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// terminal keeps results, which go to out, apart from progress and questions, which go to notes.
type terminal struct {
	in         io.Reader
	out, notes io.Writer
}

// result prints a message as JSON if the flags ask for that, and otherwise the text.
func (t terminal) result(flags apiFlags, message proto.Message, text string) error {
	if !flags.JSON {
		_, err := fmt.Fprintln(t.out, text)
		return err
	}
	compact, err := protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}.Marshal(message)
	if err != nil {
		return err
	}
	var indented bytes.Buffer // Protobuf's own spacing is deliberately unstable.
	if err := json.Indent(&indented, compact, "", "  "); err != nil {
		return err
	}
	_, err = fmt.Fprintln(t.out, indented.String())
	return err
}

// confirm asks a question. Only "yes" or "y" agrees.
func (t terminal) confirm(question string) bool {
	fmt.Fprint(t.notes, question, " [y/N] ")
	answer, err := bufio.NewReader(t.in).ReadString('\n')
	if err != nil {
		fmt.Fprintln(t.notes)
	}
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes"
}

// table aligns rows. The result has no final newline.
func table(rows [][]string) string {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(columns, strings.Join(row, "\t"))
	}
	_ = columns.Flush() // A builder takes everything.
	return strings.TrimSuffix(text.String(), "\n")
}

func counted(n int32, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
