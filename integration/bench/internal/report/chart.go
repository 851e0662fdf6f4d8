package report

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

const (
	chartWidth, panelWidth = 900, 450
	margin, labelWidth     = 16, 90
	longestBar, barPitch   = 250.0, 18
	panelHeight            = 4*barPitch + 44
)

var colours = map[string]string{Quire: "#0b7285", Kafka: "#868e96", Synced: "#495057", Ceiling: "#dee2e6"}

// Chart draws, in SVG, the medians and spreads of the rows in which Kafka was measured.
func Chart(rows []Row) string {
	rows = slices.DeleteFunc(slices.Clone(rows), func(r Row) bool { return r.Series[Kafka] == nil })
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12" fill="#212529">`+"\n",
		chartWidth, margin+(len(rows)+1)/2*panelHeight)
	svg.WriteString(`<rect width="100%" height="100%" fill="#fff"/>` + "\n")
	for i := range rows {
		fmt.Fprintf(&svg, `<g transform="translate(%d %d)">`+"\n", margin+i%2*panelWidth, margin+i/2*panelHeight)
		rows[i].draw(&svg)
		svg.WriteString("</g>\n")
	}
	return svg.String() + "</svg>\n"
}

func (r *Row) draw(svg *strings.Builder) {
	fmt.Fprintf(svg, `<text y="12" font-weight="bold">%s, %s</text>`+"\n", html.EscapeString(r.Name), html.EscapeString(r.Unit))
	shown := slices.DeleteFunc(slices.Clone(columns), func(series string) bool { return r.Series[series] == nil })
	largest := 0.0
	for _, series := range shown {
		largest = max(largest, slices.Max(r.Series[series]))
	}
	x := func(value float64) float64 { return labelWidth + longestBar*value/largest }
	for i, series := range shown {
		samples, y := r.Series[series], 22+i*barPitch
		fmt.Fprintf(svg, `<text y="%d">%s</text><rect x="%d" y="%d" width="%.1f" height="14" fill="%s"/>`,
			y+11, series, labelWidth, y, x(samples.Median())-labelWidth, colours[series])
		fmt.Fprintf(svg, `<path d="M%.1f %dH%.1f" stroke="#212529"/><text x="%.1f" y="%d">%s</text>`+"\n",
			x(slices.Min(samples)), y+7, x(slices.Max(samples)), x(slices.Max(samples))+6, y+11, figure(samples.Median()))
	}
}
