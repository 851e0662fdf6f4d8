package main

import (
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

const columnGap = 2

// tableOr says something else if there is only a header row.
func tableOr(rows [][]string, otherwise string) string {
	if len(rows) == 1 {
		return otherwise
	}
	return table(rows)
}

// table aligns rows, each on one line whatever its cells hold. The result has no final newline.
func table(rows [][]string) string {
	var widths []int
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], columnsOf(oneLine(cell)))
		}
	}
	lines := make([]string, len(rows))
	for n, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			cell = oneLine(cell)
			line.WriteString(cell)
			if i < len(row)-1 {
				line.WriteString(strings.Repeat(" ", widths[i]-columnsOf(cell)+columnGap))
			}
		}
		lines[n] = strings.TrimRight(line.String(), " ")
	}
	return strings.Join(lines, "\n")
}

// columnsOf is how wide a terminal draws text.
func columnsOf(text string) (columns int) {
	for _, r := range text {
		switch kind := width.LookupRune(r).Kind(); {
		case r > unicode.MaxASCII && unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf):
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			columns += 2
		default:
			columns++
		}
	}
	return columns
}

// section is empty if there is only a header row.
func section(title string, rows [][]string) string {
	if len(rows) == 1 {
		return ""
	}
	return "\n\n" + title + "\n" + strings.Repeat("=", len(title)) + "\n" + table(rows)
}
