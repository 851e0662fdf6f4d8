package promise

import (
	"go/ast"
	"go/build"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// Source is a package, without its tests, whose types have been checked.
type Source struct {
	*types.Package
	types.Info
	files []*ast.File
}

// Load reads the package in a directory of the module. That is quick only if the test links what the package imports.
func Load(tb testing.TB, dir string) *Source {
	tb.Helper()
	whole := filepath.Join(Root(tb), dir)
	found, err := build.ImportDir(whole, 0)
	must(tb, err)
	set, files := token.NewFileSet(), make([]*ast.File, len(found.GoFiles))
	for i, name := range found.GoFiles {
		files[i], err = parser.ParseFile(set, filepath.Join(whole, name), nil, parser.SkipObjectResolution)
		must(tb, err)
	}
	return checkTypes(tb, path.Join(module, dir), set, files, compiled(tb, found.Imports))
}

func checkTypes(tb testing.TB, path string, set *token.FileSet, files []*ast.File, archives map[string]string) *Source {
	tb.Helper()
	s := &Source{files: files, Info: types.Info{
		Types: map[ast.Expr]types.TypeAndValue{}, Defs: map[*ast.Ident]types.Object{}, Uses: map[*ast.Ident]types.Object{},
	}}
	cfg := types.Config{Importer: importer.ForCompiler(set, "gc", func(path string) (io.ReadCloser, error) { return os.Open(archives[path]) })}
	var err error
	s.Package, err = cfg.Check(path, set, files, &s.Info)
	must(tb, err)
	return s
}

// compiled returns the file of each package in the build cache. It asks for them as the test was built, so that they are there already.
func compiled(tb testing.TB, packages []string) map[string]string {
	tb.Helper()
	archives := map[string]string{}
	if len(packages) == 0 {
		return archives
	}
	args := []string{"list", "-export", "-buildvcs=false", "-f", "{{.ImportPath}} {{.Export}}"}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, flag := range []string{"-race", "-trimpath"} {
			args = append(args, flag+"="+strconv.FormatBool(slices.Contains(info.Settings, debug.BuildSetting{Key: flag, Value: "true"})))
		}
	}
	var complaints strings.Builder
	list := exec.CommandContext(tb.Context(), "go", append(args, packages...)...)
	list.Stderr = &complaints
	out, err := list.Output()
	if err != nil {
		tb.Fatalf("go list: %v: %s", err, &complaints)
	}
	for _, line := range linesOf(string(out)) {
		path, archive, _ := strings.Cut(line, " ")
		archives[path] = archive
	}
	return archives
}

// Call is a call in a package's source.
type Call struct {
	// Name is that of the function or method.
	Name string
	Args []types.Type
}

// CallsFrom returns the calls that a type's method can reach within the package. It does not look into the functions with the given names.
func (s *Source) CallsFrom(typeName, method string, opaque ...string) (calls []Call) {
	bodies := map[types.Object]*ast.FuncDecl{}
	for _, file := range s.files {
		for _, decl := range file.Decls {
			if fn, ok := decl.(*ast.FuncDecl); ok && !slices.Contains(opaque, fn.Name.Name) {
				bodies[s.Defs[fn.Name]] = fn
			}
		}
	}
	var enter func(types.Object)
	enter = func(object types.Object) {
		fn, isFunc := object.(*types.Func)
		if !isFunc || bodies[fn.Origin()] == nil {
			return
		}
		body := bodies[fn.Origin()]
		delete(bodies, fn.Origin())
		for node := range ast.Preorder(body) {
			switch node := node.(type) {
			case *ast.Ident:
				enter(s.Uses[node])
			case *ast.CallExpr:
				calls = append(calls, s.callAt(node))
			}
		}
	}
	start, _, _ := types.LookupFieldOrMethod(s.Scope().Lookup(typeName).Type(), true, s.Package, method)
	enter(start)
	return calls
}

func (s *Source) callAt(expr *ast.CallExpr) (call Call) {
	switch fn := expr.Fun.(type) {
	case *ast.Ident:
		call.Name = fn.Name
	case *ast.SelectorExpr:
		call.Name = fn.Sel.Name
	}
	for _, arg := range expr.Args {
		call.Args = append(call.Args, s.TypeOf(arg))
	}
	return call
}
