// Package trend tells a figure that levels off from one that keeps growing. It does no I/O.
package trend

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
)

// Quarters is the number of parts of a run. The first is for warming up.
const Quarters = 4

// share is how much of its own size a figure may gain in a quarter, beside its slack.
const share = 0.03

// Series is one figure through a run.
type Series struct {
	Name string
	// Slack is a gain from one quarter to the next that means nothing.
	Slack   float64
	Samples [Quarters][]float64
}

// Verdict is what a series does.
type Verdict string

// The verdicts.
const (
	Level      Verdict = "level"
	Growing    Verdict = "KEEPS GROWING"
	Unmeasured Verdict = "NOT MEASURED"
)

// Verdict goes by medians, which ignore bursts and the teeth of a saw. One step up is no growth, as files
// and pools grow by steps, unless it comes last and leaves all earlier samples behind.
func (s *Series) Verdict() Verdict {
	if slices.ContainsFunc(s.Samples[:], func(quarter []float64) bool { return len(quarter) == 0 }) {
		return Unmeasured
	}
	exceeds := func(later, earlier float64) bool { return later > earlier*(1+share)+s.Slack }
	second, third, last := median(s.Samples[1]), median(s.Samples[2]), median(s.Samples[3])
	if exceeds(third, second) && exceeds(last, third) || exceeds(last, slices.Max(slices.Concat(s.Samples[:3]...))) {
		return Growing
	}
	return Level
}

func median(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }

// Table has a row for each series, with its median in each quarter.
func Table(all []*Series) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "median by quarter\t1st\t2nd\t3rd\t4th\tpeak\tslack\tverdict")
	for _, s := range all {
		fmt.Fprint(table, s.Name, "\t")
		peak := 0.0
		for _, quarter := range s.Samples {
			if len(quarter) == 0 {
				fmt.Fprint(table, "-\t")
				continue
			}
			peak = max(peak, slices.Max(quarter))
			fmt.Fprintf(table, "%.1f\t", median(quarter))
		}
		fmt.Fprintf(table, "%.1f\t%g\t%s\n", peak, s.Slack, s.Verdict())
	}
	_ = table.Flush() // A Builder takes everything.
	return text.String()
}
