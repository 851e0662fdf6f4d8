// Publish puts the results of make bench in the manual: its table, and its chart.
// Run it from the root of the repository.
package main

import (
	"fmt"
	"os"

	"github.com/quiremq/quire/integration/bench/internal/report"
)

const (
	pagePath  = "docs/performance.md"
	chartPath = "docs/performance.svg"
)

func main() {
	if err := publish(); err != nil {
		fmt.Fprintln(os.Stderr, "publish:", err)
		os.Exit(1)
	}
}

func publish() error {
	rows, err := report.Load(report.Path)
	if err != nil {
		return err
	}
	page, err := os.ReadFile(pagePath)
	if err != nil {
		return err
	}
	updated, err := report.ReplaceTable(string(page), rows)
	if err != nil {
		return err
	}
	if err := os.WriteFile(pagePath, []byte(updated), 0o600); err != nil {
		return err
	}
	return os.WriteFile(chartPath, []byte(report.Chart(rows)), 0o600)
}
