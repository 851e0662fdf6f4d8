package trend

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// madeUp samples a shape, whose time runs from 0 to 1, with noise of up to 20 either way.
func madeUp(seed uint64, shape func(at float64) float64) *Series {
	const samples = 240
	s, random := &Series{Slack: 10}, rand.New(rand.NewPCG(seed, 0))
	for i := range samples {
		quarter := &s.Samples[i*Quarters/samples]
		*quarter = append(*quarter, shape(float64(i)/samples)+40*random.Float64()-20)
	}
	return s
}

func TestGrowthIsToldFromLevellingOff(t *testing.T) {
	saw := func(at float64) float64 { return 200 * math.Mod(12*at, 1) }
	between := func(from, to, at float64) float64 {
		if at >= from && at < to {
			return 1
		}
		return 0
	}
	for _, tc := range []struct {
		name  string
		shape func(at float64) float64
		want  Verdict
	}{
		{"flat", func(float64) float64 { return 100 }, Level},
		{"falling", func(at float64) float64 { return 900 - 800*at }, Level},
		{"a saw", func(at float64) float64 { return 100 + saw(at) }, Level},
		{"a cache that is full by half time", func(at float64) float64 { return 100 + 1000*min(at, 0.5) }, Level},
		{"one step", func(at float64) float64 { return 100 + 300*between(0.6, 1, at) }, Level},
		{"a burst at the end", func(at float64) float64 { return 100 + 5000*between(0.95, 1, at) }, Level},
		{"a drift that is small for its size", func(at float64) float64 { return 10000 + 400*at }, Level},

		{"a slow leak", func(at float64) float64 { return 100 + 160*at }, Growing},
		{"a leak beneath a saw", func(at float64) float64 { return 100 + saw(at) + 300*at }, Growing},
		{"a leak by steps", func(at float64) float64 { return 100 + 50*math.Floor(5*at) }, Growing},
		{"a leak that slows", func(at float64) float64 { return 1000 * math.Sqrt(at) }, Growing},
		{"a leak after a high start", func(at float64) float64 { return 100 + 200*at + 5000*between(0, 0.1, at) }, Growing},
		{"a leak that starts late", func(at float64) float64 { return 100 + 1000*max(0, at-0.75) }, Growing},
	} {
		for seed := range uint64(20) {
			if s := madeUp(seed, tc.shape); s.Verdict() != tc.want {
				t.Errorf("%s with seed %d: want %s, got\n%s", tc.name, seed, tc.want, Table([]*Series{s}))
			}
		}
	}
}

func TestTheTableHasMediansAndMissingQuarters(t *testing.T) {
	s := &Series{Name: "files", Slack: 2, Samples: [Quarters][]float64{{9, 1, 3}, {4}, nil, {5}}}
	_, row, _ := strings.Cut(Table([]*Series{s}), "\n")
	if want := strings.Fields("files 3.0 4.0 - 5.0 9.0 2 NOT MEASURED"); !slices.Equal(strings.Fields(row), want) {
		t.Errorf("the row is %q, want %q", row, want)
	}
}
