package main

import (
	"bufio"
	"errors"
	"fmt"
	"strings"
)

// confirm asks a question. Only "yes" or "y" agrees.
func (t terminal) confirm(question string) bool {
	if t.profile != "" {
		question = "In profile " + t.profile + ": " + question
	}
	fmt.Fprint(t.notes, question, " [y/N] ")
	answer, err := bufio.NewReader(t.in).ReadString('\n')
	if err != nil {
		fmt.Fprintln(t.notes)
	}
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes"
}

// sureFlag belongs to the verbs that destroy something.
type sureFlag struct {
	Yes bool `short:"y" help:"Do not ask first."`
}

// toDelete returns nil if the user agrees.
func (f sureFlag) toDelete(t terminal, what string) error {
	if f.Yes || t.confirm("Delete "+what+"?") {
		return nil
	}
	return errors.New("nothing was deleted: answer yes, or add --yes")
}

// agreeTo returns nil if a change has no losses, or if the user agrees to them. The preview may be empty.
func (t terminal) agreeTo(losses []string, preview, question string) error {
	if len(losses) == 0 {
		return nil
	}
	fmt.Fprint(t.notes, withLosses(preview, losses), "\n\n")
	if !t.confirm(question) {
		return errors.New("nothing was changed: answer yes, or add --yes")
	}
	return nil
}

const dryRunNote = "\n\nThis was a dry run: nothing has changed."

func withLosses(preview string, losses []string) string {
	if len(losses) == 0 {
		return preview
	}
	return strings.TrimLeft(preview+"\n\nThis can take records away for good: "+strings.Join(losses, "; ")+".", "\n")
}
