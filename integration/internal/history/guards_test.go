package history

import (
	"slices"
	"testing"
)

func TestTheCheckerOfGuardsFindsExactlyWhatIsWrong(t *testing.T) {
	for _, tc := range []struct {
		name  string
		spoil func(*Guards)
		want  []Kind
	}{
		{"nothing", func(*Guards) {}, nil},
		{"a schema is gone", func(g *Guards) { g.Registrations[1].FinalID = NoSchema }, []Kind{SchemaLost}},
		{"a schema has another id", func(g *Guards) { g.Registrations[1].FinalID = 3 }, []Kind{SchemaLost}},
		{"an id is given twice", func(g *Guards) { g.Registrations[1].ID, g.Registrations[1].FinalID = 1, 1 }, []Kind{SharedID}},
		{"a bad record is stored", func(g *Guards) { g.Attempts[1].Stored = true }, []Kind{BadRecordStored}},
		{"a flaw was never tried", func(g *Guards) { g.Attempts = g.Attempts[:1] }, []Kind{Untested}},
	} {
		g := &Guards{
			Registrations: []Registration{{"a-value", "first", 1, 1}, {"b-value", "second", 2, 2}},
			Flaws:         []Flaw{Undecodable, Forbidden},
			Attempts:      []Attempt{{Undecodable, "a", false}, {Forbidden, "b", false}},
		}
		tc.spoil(g)
		if found := g.Check(); !slices.Equal(kinds(found), tc.want) {
			t.Errorf("when %s: found %q, want %q", tc.name, found, tc.want)
		}
	}
}
