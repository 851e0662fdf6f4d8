package differential

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/quiretest"
)

var update = flag.Bool("update", false, "rewrite the manual's tables")

const manualPath = "../../docs/compatibility.md"

func TestManualIsCurrent(t *testing.T) {
	served := advertised(t, quiretest.Start(t).Addr())
	for key := range kafkaVersions {
		if _, ok := served[key]; ok == isUnserved(key) {
			t.Errorf("%s must be either advertised or in unserved_test.go", key.Name())
		}
	}
	file, err := os.ReadFile(manualPath)
	if err != nil {
		t.Fatal(err)
	}
	want := string(file)
	for heading, table := range manualTables(served) {
		want = replaceTable(t, want, heading, table)
	}
	switch {
	case *update:
		if err := os.WriteFile(manualPath, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	case want != string(file):
		t.Error("docs/compatibility.md is out of date: run go generate ./integration/differential")
	}
}

// replaceTable replaces the first table under a heading.
func replaceTable(t *testing.T, text, heading, table string) string {
	before, section, hasHeading := strings.Cut(text, "# "+heading+"\n")
	prose, rest, hasTable := strings.Cut(section, "\n|")
	if !hasHeading || !hasTable || strings.Contains(prose, "\n#") {
		t.Fatalf("the manual has no table under %q", heading)
	}
	if _, after, ok := strings.Cut(rest, "\n\n"); ok {
		table += "\n" + after
	}
	return before + "# " + heading + "\n" + prose + "\n" + table
}

func manualTables(served map[kmsg.Key]versionRange) map[string]string {
	tables := map[string]string{}
	row := func(heading string, cells ...string) { tables[heading] += "| " + strings.Join(cells, " | ") + " |\n" }
	head := func(heading string, columns ...string) {
		row(heading, columns...)
		row(heading, slices.Repeat([]string{"---"}, len(columns))...)
	}

	head("Requests", "Key", "Request", "Quire", "Kafka 4.4")
	for _, key := range slices.Sorted(maps.Keys(served)) {
		row("Requests", fmt.Sprint(key.Int16()), kafkaName(key), versionsIn(served, key), versionsIn(kafkaVersions, key))
	}
	head("Not served", "Feature", "Requests", "What its users see")
	for _, f := range unserved {
		var names []string
		for _, key := range f.requests {
			names = append(names, kafkaName(key))
		}
		row("Not served", f.name, strings.Join(names, ", "), f.usersSee)
	}
	for _, d := range differences {
		heading := string(d.ground)
		if tables[heading] == "" {
			head(heading, "Case", "Quire", "Why")
		}
		if len(d.matches) == 0 {
			d.subject += " †"
		}
		row(heading, d.subject, d.quire, d.reason)
	}
	return tables
}

func versionsIn(all map[kmsg.Key]versionRange, key kmsg.Key) string {
	switch v, ok := all[key]; {
	case !ok:
		return "none"
	case v.oldest == v.newest:
		return fmt.Sprint(v.oldest)
	default:
		return fmt.Sprintf("%d-%d", v.oldest, v.newest)
	}
}

// kafkaName spells a request as Kafka does, and not as Go does.
func kafkaName(key kmsg.Key) string {
	return strings.NewReplacer("ID", "Id", "ACL", "Acl", "SASL", "Sasl", "SCRAM", "Scram", "PartitionAssignments", "PartitionReassignments").Replace(key.Name())
}
