package history

import "slices"

// Guards is the history of what keeps bad records out: the registry, validation and ACLs.
type Guards struct {
	// Registrations are those that were acknowledged. Each is of another schema.
	Registrations []Registration
	// Flaws are those that the run must have seen refused.
	Flaws    []Flaw
	Attempts []Attempt
}

// NoSchema is the id of a schema that the registry does not have.
const NoSchema = -1

// Registration is a schema that a subject was said to have.
type Registration struct {
	Subject, Name string
	ID            int
	// FinalID is what a look-up of the schema gave in the end.
	FinalID int
}

// Flaw is why a record must be refused.
type Flaw string

// The flaws.
const (
	Unframed      Flaw = "names no schema"
	UnknownSchema Flaw = "names an unknown schema"
	ForeignSchema Flaw = "names another subject's schema"
	Undecodable   Flaw = "does not decode"
	Forbidden     Flaw = "comes from a user who may not write"
)

// Attempt is a record with a flaw that was answered.
type Attempt struct {
	Flaw   Flaw
	Topic  string
	Stored bool
}

// Check returns the anomalies of a history whose schemas have been looked up again.
func (g *Guards) Check() []Anomaly {
	f := findings{place: "the registry"}
	for _, r := range g.Registrations {
		if r.FinalID == NoSchema {
			f.report(SchemaLost, "%s lacks %s, which had id %d", r.Subject, r.Name, r.ID)
		} else if r.FinalID != r.ID {
			f.report(SchemaLost, "%s has %s under id %d, and it had id %d", r.Subject, r.Name, r.FinalID, r.ID)
		}
	}
	return slices.Concat(f.found, g.CheckUnfinished(), g.Gaps())
}

// CheckUnfinished returns the anomalies that show without the look-ups.
func (g *Guards) CheckUnfinished() []Anomaly {
	f, holders := findings{place: "the registry"}, map[int]string{}
	for _, r := range g.Registrations {
		if holder, taken := holders[r.ID]; taken {
			f.report(SharedID, "%s and %s both got id %d", holder, r.Name, r.ID)
		}
		holders[r.ID] = r.Name
	}
	for _, a := range g.Attempts {
		if f.place = "topic " + a.Topic; a.Stored {
			f.report(BadRecordStored, "it %s", a.Flaw)
		}
	}
	return f.found
}

// Gaps returns what a run must still do to be a test of each guard.
func (g *Guards) Gaps() []Anomaly {
	f := findings{place: "the guards"}
	for _, flaw := range g.Flaws {
		if !slices.ContainsFunc(g.Attempts, func(a Attempt) bool { return a.Flaw == flaw }) {
			f.report(Untested, "no record was answered that %s", flaw)
		}
	}
	return f.found
}
