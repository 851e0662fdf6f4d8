package promise

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bufbuild/protocompile"
)

func write(t *testing.T, root string, files map[string]string) {
	for path, text := range files {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(root, path)), 0o755))
		must(t, os.WriteFile(filepath.Join(root, path), []byte(text), 0o644))
	}
}

func tree(t *testing.T, files map[string]string) string {
	root := t.TempDir()
	write(t, root, files)
	return root
}

func TestRecordingOnlyAdds(t *testing.T) {
	root := tree(t, map[string]string{"promises/a.txt": "b\r\nsize up to 1\r\n"})
	for _, step := range []struct {
		facts           Facts
		record          bool
		failure, listed string
	}{
		{Facts{"size up to 1", "b"}, false, "", "b,size up to 1"},
		{Facts{"a", "b", "size up to 1"}, false, "lacks:\n  + a\n", "b,size up to 1"},
		{Facts{"c", "size up to 1"}, false, "no longer has:\n  - b\n  + c\n", "b,size up to 1"},
		{Facts{"c", "size up to 1"}, true, "no longer has", "b,size up to 1"},
		{nil, true, "no facts", "b,size up to 1"},
		{Facts{"size up to 2", "b", "a", "a"}, true, "", "a,b,size up to 1,size up to 2"},
		{Facts{"size up to 2", "b", "a"}, false, "", "a,b,size up to 1,size up to 2"},
		{Facts{"size up to 1", "b", "a"}, false, "  - size up to 2\n", "a,b,size up to 1,size up to 2"},
	} {
		err := check(root, "a", step.facts, step.record)
		if (err == nil) != (step.failure == "") || err != nil && !strings.Contains(err.Error(), step.failure) {
			t.Errorf("%q: got %v, want %q", step.facts, err, step.failure)
		}
		if listed, _ := readList(filepath.Join(root, "promises/a.txt")); strings.Join(listed, ",") != step.listed {
			t.Errorf("%q left %q", step.facts, listed)
		}
	}
}

func TestAllowingMoreIsNoBreak(t *testing.T) {
	for _, c := range []struct{ narrow, wide string }{
		{"x from 1", "x from -1"},
		{"x up to 9223372036854775806", "x up to 9223372036854775807"},
		{"x up to 1", "x up to 1.7976931348623157E308"},
		{`x takes "a"`, "x takes anything"},
		{"x needs --a <1>", "x needs <1>"},
		{"x needs --a", "x needs nothing"},
	} {
		narrow, wide, other := Facts{c.narrow}, Facts{c.wide}, Facts{"y" + c.wide}
		if len(wide.Break(narrow)) > 0 || len(narrow.Break(wide)) == 0 || len(other.Break(narrow)) == 0 {
			t.Errorf("%q must keep %q, and neither the reverse nor another subject", c.wide, c.narrow)
		}
	}
}

// change replaces text in a source. It breaks a promise that contains broken, or none if that is empty.
type change struct{ old, new, broken string }

func tryChanges(t *testing.T, source string, factsOf func(string) Facts, changes []change) {
	promised := factsOf(source)
	for _, c := range changes {
		if !strings.Contains(source, c.old) {
			t.Fatalf("the source has no %q", c.old)
		}
		broken := strings.Join(factsOf(strings.ReplaceAll(source, c.old, c.new)).Break(promised), "\n")
		if (broken == "") != (c.broken == "") || !strings.Contains(broken, c.broken) {
			t.Errorf("%q to %q breaks %q, want %q", c.old, c.new, broken, c.broken)
		}
	}
}

func TestWhatBreaksProtobuf(t *testing.T) {
	const source = `syntax = "proto3"; package p;
		message M {
			int32 id = 1; repeated string tags = 2; optional int64 size = 3; map<string, E> by_name = 4;
			oneof kind { bool a = 5; }
			message Inner { bytes b = 1; }
		}
		enum E { NONE = 0; SOME = 1; }
		service S { rpc Get(M) returns (M); }`
	tryChanges(t, source, func(text string) (facts Facts) {
		resolver := &protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(map[string]string{"p.proto": text})}
		files, err := (&protocompile.Compiler{Resolver: resolver}).Compile(t.Context(), "p.proto")
		must(t, err)
		facts.addProtoFile(files[0])
		return facts
	}, []change{
		{"int32 id = 1;", "reserved 1;", "p.M field int32 id = 1"},
		{"int32 id", "sint32 id", "int32 id"},
		{"id = 1", "id = 9", "id = 1"},
		{"int32 id", "int32 key", "int32 id"},
		{"repeated ", "", "repeated string tags"},
		{"optional ", "", "optional int64 size"},
		{"map<string", "map<int32", "map<string, p.E> by_name"},
		{"oneof kind { bool a = 5; }", "bool a = 5;", "oneof(kind) bool a"},
		{"bytes b", "string b", "p.M.Inner field bytes b"},
		{"SOME = 1", "SOME = 2", "p.E value SOME = 1"},
		{"returns (M)", "returns (stream M)", "p.S.Get"},
		{"rpc Get(M) returns (M);", "", "p.S.Get"},
		{"by_name = 4", `by_name = 4 [json_name = "named"]`, "by_name"},
		{"bool a = 5;", "bool a = 5; bool c = 6;", ""},
	})
}

func sourceOf(t *testing.T, text string) *Source {
	set := token.NewFileSet()
	file, err := parser.ParseFile(set, "p.go", text, 0)
	must(t, err)
	return checkTypes(t, module+"/p", set, []*ast.File{file}, nil)
}

func TestWhatBreaksAGoAPI(t *testing.T) {
	const source = `package p
		const Limit = 3
		var Default []*hidden
		type Node struct { ID int32; private int }
		type hidden struct { Reached bool }
		type Sink interface { Put(string) }
		func Start(size int, names ...string) *Node { return nil }
		func (n Node) Stop() error { return nil }`
	tryChanges(t, source, func(text string) Facts { return apiOf(sourceOf(t, text).Package) }, []change{
		{"func Start", "func start", "p: func Start(int, ...string) *Node"},
		{"size int", "size int64", "func Start"},
		{"...string", "[]string", "func Start"},
		{"Limit = 3", "Limit = 4", "const Limit"},
		{"ID int32", "ID int64", "field Node.ID int32"},
		{"Reached", "reached", "field hidden.Reached"},
		{"(n Node)", "(n *Node)", "method (Node) Stop() error"},
		{"Put(string)", "Put(string); Close()", "type Sink interface needs Put"},
		{"Put(string)", "Put(int)", "method (Sink) Put(string)"},
		{"size int", "count int", ""},
		{"private int", "Extra string", ""},
	})
}

func TestWhatBreaksJSON(t *testing.T) {
	source := strings.ReplaceAll(`package p
		type verb struct{}
		type base struct { ID int32 'json:"id"' }
		type report struct { base; Parts []struct{ Name string 'json:"name"' } 'json:"parts,omitempty"'; Note string 'json:"-"' }
		func show(any) {}
		func finish() { show(report{}) }
		func (*verb) Run() { finish() }`, "'", "`")
	tryChanges(t, source, func(text string) (facts Facts) {
		for _, call := range sourceOf(t, text).CallsFrom("verb", "Run", "show") {
			if call.Name == "show" {
				must(t, facts.JSON("verb", call.Args[0]))
			}
		}
		return facts
	}, []change{
		{`"name"`, `"title"`, "verb $.parts[].name is string"},
		{`"id"`, `"id,string"`, "verb $.id is integer"},
		{`"id"`, `"id,omitempty"`, "verb $.id is always there"},
		{"show(report{})", "show(base{})", "$.parts[].name"},
		{",omitempty", "", ""},
		{"report", "summary", ""},
		{"Note string", "Note int", ""},
	})
}

func TestWhichPackagesCanBeImported(t *testing.T) {
	got := importable(t, tree(t, map[string]string{
		"a/a.go": "package a", "b/doc.go": "package b", "c/c_test.go": "package c", "d/main.go": "package main",
		"a/internal/e/e.go": "package e", "a/testdata/f.go": "package f", "g/go.mod": "", "g/g.go": "package g",
		"vendor/h/h.go": "package h",
	}))
	if !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("got %q", got)
	}
}
