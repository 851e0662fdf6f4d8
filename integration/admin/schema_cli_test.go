package admin

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"golang.org/x/text/encoding/unicode"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/integration/quiretest"
)

const (
	exitFailure, exitUsage, exitNo = 1, 2, 3

	firstOrder  = `{"type":"record","name":"Order","fields":[{"name":"id","type":"long"}]}`
	secondOrder = `{"type":"record","name":"Order","fields":[{"name":"id","type":"long"},{"name":"note","type":"string","default":""}]}`
	brokenOrder = `{"type":"record","name":"Order","fields":[{"name":"id","type":"long"},{"name":"price","type":"int"}]}`
)

// schemaCLI runs "quire schema".
type schemaCLI struct {
	t     *testing.T
	env   []string
	input string
}

func (c schemaCLI) typing(input string) schemaCLI {
	c.input = input
	return c
}

func (c schemaCLI) with(env ...string) schemaCLI {
	c.env = slices.Concat(c.env, env)
	return c
}

// run expects an exit code, and some words on either stream. It returns the standard output.
func (c schemaCLI) run(code int, words string, args ...string) string {
	c.t.Helper()
	run := harness.LaunchWithInput(c.t, c.input, c.env, append([]string{"schema"}, args...)...)
	if got := run.Wait(); got != code || !strings.Contains(run.Stdout()+run.Stderr(), words) {
		c.t.Fatalf("%q: got %d and %q, want %d and %q", args, got, run.Stdout()+run.Stderr(), code, words)
	}
	if strings.ContainsAny(run.Stdout()+run.Stderr(), "\x1b\u009b\u202e") {
		c.t.Errorf("%q printed a control sequence", args)
	}
	return run.Stdout()
}

func (c schemaCLI) list(args ...string) []schemaReply {
	c.t.Helper()
	return decoded[map[string][]schemaReply](c.t, c.run(0, "", append([]string{"list", "--json"}, args...)...))["schemas"]
}

func (c schemaCLI) file(name, text string) string {
	path := filepath.Join(c.t.TempDir(), name)
	must(c.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

type schemaReply struct {
	Subject, Schema string
	Version, ID     int
	Deleted         bool
	References      []sr.SchemaReference
}

func decoded[Value any](t *testing.T, text string) (value Value) {
	t.Helper()
	must(t, json.Unmarshal([]byte(text), &value))
	return value
}

func TestSchemaVerbs(t *testing.T) {
	t.Parallel()
	addr := quiretest.Start(t).HTTPAddr()
	registry, err := sr.NewClient(sr.URLs(addr), sr.HTTPClient(&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}))
	must(t, err)
	for name, test := range map[string]func(schemaCLI, *sr.Client){
		"evolution": testSchemaEvolution, "files": testSchemaFiles, "references": testSchemaReferences, "deletion": testSchemaDeletion,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(schemaCLI{t: t, env: []string{"QUIRE_API=" + addr}}, registry)
		})
	}
}

func testSchemaEvolution(c schemaCLI, registry *sr.Client) {
	first, broken := c.file("order.avsc", firstOrder), c.file("order.avsc", brokenOrder)
	c.run(0, "orders has no version to compare", "check", "orders", first)
	c.run(0, "Registered version 1 of orders", "register", "orders", first)
	c.run(0, "Compatible with orders, at the level BACKWARD", "check", "orders", c.file("order.avsc", secondOrder))
	second := decoded[schemaReply](c.t, c.typing(secondOrder).run(0, "", "register", "orders", "-", "--type", "avro", "--json"))
	stored, err := registry.SchemaByID(c.t.Context(), second.ID)
	must(c.t, err)
	want(c.t, "the second version", []any{second.Version, stored.Schema}, []any{2, secondOrder})

	c.run(exitNo, "price", "check", "orders", broken)
	c.run(exitFailure, "see quire schema list orders", "check", "orders", broken, "--against", "3")
	c.run(exitFailure, "until quire schema check passes", "register", "orders", broken)
	want(c.t, "a version's text", c.run(0, "version 1 of orders", "get", "orders", "1"), firstOrder+"\n")

	_, err = registry.CreateSchema(c.t.Context(), "orders-2", sr.Schema{Schema: `"int"`})
	must(c.t, err)
	var places []string
	for line := range strings.Lines(c.run(0, "AVRO", "list", "--prefix", "orders")) {
		places = append(places, strings.Join(strings.Fields(line)[:2], " "))
	}
	want(c.t, "the latest versions", places, []string{"SUBJECT VERSION", "orders 2", "orders-2 1"})
	want(c.t, "a subject's versions", len(c.list("orders")), 2)
}

func testSchemaFiles(c schemaCLI, _ *sr.Client) {
	const subject, text = "files/a b?", "{\n\"type\": \"string\",\n\"title\": \"é\u009b2J\u202e\"\n}\n"
	id := strings.Trim(strings.SplitAfter(c.run(0, "Registered", "register", subject, c.file("a.json", text)), "id")[1], " .\n")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
	must(c.t, err)
	c.run(0, "version 1 of files/a b? already", "register", subject, c.file("A.JSON", wide))
	printed := c.run(0, `\u009b2J\u202e`, "get", "--id", id)
	c.typing("\uFEFF"+printed).run(0, "already", "register", subject, "-", "--type", "json")

	c.run(exitFailure, "line 2 of", "register", subject, c.file("a.json", "{\n\"title\": \"\xe9\"}"))
	c.run(exitFailure, "give --type avro", "register", subject, c.file("a.json", firstOrder))
	c.run(exitUsage, "give --type", "register", subject, "-")
	c.run(exitUsage, "not a subject", "get", "..")
}

func testSchemaReferences(c schemaCLI, registry *sr.Client) {
	_, err := registry.CreateSchema(c.t.Context(), "lib:money", sr.Schema{Type: sr.TypeProtobuf, Schema: `syntax = "proto3"; message Money { int64 cents = 1; }`})
	must(c.t, err)
	bill := c.file("bill.proto", `syntax = "proto3"; import "money.proto"; message Bill { string payee = 2; Money sum = 1; }`)
	c.run(exitUsage, "NAME=SUBJECT:VERSION", "register", "bills", bill, "--reference", "money.proto=money")
	c.run(0, "Registered", "register", "bills", bill, "--reference", "money.proto=lib:money:latest", "--normalize")
	got := decoded[schemaReply](c.t, c.run(0, "", "get", "bills", "--json"))
	want(c.t, "the references", got.References, []sr.SchemaReference{{Name: "money.proto", Subject: "lib:money", Version: 1}})
	want(c.t, "the fields are in order", strings.Index(got.Schema, "sum") < strings.Index(got.Schema, "payee"), true)

	c.run(0, "Deleted bills and its 1 version.", "delete", "bills", "--yes")
	c.run(exitFailure, "but not permanently", "delete", "lib:money", "--permanent", "--yes")
}

func testSchemaDeletion(c schemaCLI, registry *sr.Client) {
	for _, text := range []string{`"int"`, `"long"`, `"double"`} {
		_, err := registry.CreateSchema(c.t.Context(), "doomed", sr.Schema{Schema: text})
		must(c.t, err)
	}
	left := func(params ...sr.Param) []int {
		versions, err := registry.SubjectVersions(sr.WithParams(c.t.Context(), params...), "doomed")
		must(c.t, err)
		return versions
	}
	c.run(exitFailure, "Delete doomed and its 3 versions permanently", "delete", "doomed", "--permanent")
	c.run(exitUsage, "not a version", "delete", "doomed", "", "--yes")
	c.typing("y\n").run(0, "Delete version 3 of doomed?", "delete", "doomed", "latest")
	c.run(exitFailure, "add --permanent", "delete", "doomed", "3", "--yes")
	want(c.t, "live versions", left(), []int{1, 2})
	listed := c.list("doomed", "--deleted")
	want(c.t, "the marks of deletion", []bool{listed[1].Deleted, listed[2].Deleted}, []bool{false, true})

	c.run(0, "Deleted version 3 of doomed permanently", "delete", "doomed", "latest", "--permanent", "--yes")
	want(c.t, "all versions", left(sr.ShowDeleted), []int{1, 2})
	c.run(0, `"permanent": true`, "delete", "doomed", "--permanent", "--yes", "--json")
	c.run(exitFailure, "see quire schema list", "get", "doomed", "--deleted")
}

func TestSchemaVerbsLogInOverTLS(t *testing.T) {
	t.Parallel()
	authority := harness.NewAuthority(t)
	node := harness.StartProcess(t, slices.Concat(harness.AuthArgs(t), authority.ServerArgs())...)
	plain := schemaCLI{t: t, env: []string{"QUIRE_API=" + node.HTTPAddr()}}
	plain.run(exitFailure, "speaks TLS: give --ca-file", "list")
	anonymous := plain.with("QUIRE_CA_FILE=" + authority.CertFile)
	anonymous.run(exitFailure, "demands a login", "list")
	admin := anonymous.with("QUIRE_USER="+harness.Superuser, "QUIRE_PASSWORD_FILE="+harness.TempFile(t, harness.SuperuserPassword))
	admin.run(0, "There are no subjects.", "list")
	admin.with("QUIRE_NAMESPACE=acme/prod").run(exitFailure, "give --user acme/prod/NAME", "delete", "orders", "--yes")
}

func TestSchemaVerbsFollowNoRedirect(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/elsewhere" {
			t.Error("the redirect was followed")
		}
		http.Redirect(w, r, "/elsewhere", http.StatusFound)
	}))
	defer server.Close()
	schemaCLI{t: t}.run(exitFailure, "did not answer as a running node does (HTTP status 302)", "list", "--api", server.URL)
}
