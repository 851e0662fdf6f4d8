package login

import (
	"bytes"
	"errors"
	"io"
	"unicode"
	"unicode/utf8"

	"github.com/quiremq/quire/internal/textfile"
)

// ReadPassword returns a file's one line, without the line ends and blank lines that an editor may have added.
func ReadPassword(path string) (string, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return "", err
	}
	return passwordIn(text, path)
}

// ReadPasswordFrom is ReadPassword for a stream, which errors call by name.
func ReadPasswordFrom(from io.Reader, name string) (string, error) {
	text, err := textfile.ReadFrom(from, name)
	if err != nil {
		return "", err
	}
	return passwordIn(text, name)
}

func passwordIn(text []byte, name string) (string, error) {
	switch text = blankLines.ReplaceAll(text, nil); {
	case len(text) == 0 || bytes.ContainsFunc(text, unicode.IsControl) || !utf8.Valid(text):
		return "", errors.New(name + " must hold the password on one line, in UTF-8")
	case len(bytes.TrimSpace(text)) < len(text):
		return "", errors.New(name + " has a space before or after the password, which may or may not be meant: remove it")
	}
	return string(text), nil
}
