package promise

import (
	"go/parser"
	"go/token"
	"go/types"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// GoAPI describes every package that another module could import.
func GoAPI(tb testing.TB) (facts Facts) {
	tb.Helper()
	for _, dir := range importable(tb, Root(tb)) {
		facts = append(facts, apiOf(Load(tb, dir).Package)...)
	}
	return facts
}

func importable(tb testing.TB, root string) (dirs []string) {
	tb.Helper()
	for _, file := range sourceFiles(tb, root, ".go") {
		if strings.HasSuffix(file, "_test.go") || isInternal(file) {
			continue
		}
		clause, err := parser.ParseFile(token.NewFileSet(), filepath.Join(root, file), nil, parser.PackageClauseOnly)
		if must(tb, err); clause.Name.Name != "main" {
			dirs = append(dirs, path.Dir(file))
		}
	}
	return sorted(dirs)
}

func isInternal(path string) bool { return slices.Contains(strings.Split(path, "/"), "internal") }

// goAPI collects the facts of one package.
type goAPI struct {
	pkg   *types.Package
	facts Facts
	// seen has the types that are described.
	seen map[*types.TypeName]bool
}

func apiOf(pkg *types.Package) Facts {
	a := goAPI{pkg: pkg, seen: map[*types.TypeName]bool{}}
	a.add("package " + pkg.Name())
	for _, name := range pkg.Scope().Names() {
		if !token.IsExported(name) {
			continue
		}
		switch object := pkg.Scope().Lookup(name).(type) {
		case *types.Const:
			a.add("const " + name + " " + a.spell(object.Type()) + " = " + object.Val().ExactString())
		case *types.Var:
			a.add("var " + name + " " + a.spell(object.Type()))
		case *types.Func:
			a.add("func " + name + a.signature(object.Signature()))
		case *types.TypeName:
			a.describe(object)
		}
	}
	return a.facts
}

func (a *goAPI) subject(line string) string {
	return strings.TrimPrefix(a.pkg.Path(), module+"/") + ": " + line
}

func (a *goAPI) add(line string) { a.facts.Add("%s", a.subject(line)) }

func (a *goAPI) qualifier(pkg *types.Package) string {
	if pkg == a.pkg {
		return ""
	}
	return pkg.Path()
}

// spell leaves out the names of parameters. It also describes the unexported and internal types
// that it meets, as users reach their fields and methods without naming them.
func (a *goAPI) spell(t types.Type) string {
	switch t := types.Unalias(t).(type) {
	case *types.Signature:
		return "func" + a.signature(t)
	case *types.Named:
		if pkg := t.Obj().Pkg(); pkg == a.pkg || pkg != nil && strings.HasPrefix(pkg.Path(), module) && isInternal(pkg.Path()) {
			a.describe(t.Obj())
		}
		for argument := range t.TypeArgs().Types() {
			a.spell(argument)
		}
	case *types.Map:
		return "map[" + a.spell(t.Key()) + "]" + a.spell(t.Elem())
	case interface{ Elem() types.Type }:
		a.spell(t.Elem())
	}
	return types.TypeString(types.Unalias(t), a.qualifier)
}

func (a *goAPI) signature(s *types.Signature) string {
	list := func(tuple *types.Tuple) (spelled []string) {
		for v := range tuple.Variables() {
			spelled = append(spelled, a.spell(v.Type()))
		}
		return spelled
	}
	params, results := list(s.Params()), list(s.Results())
	if last := len(params) - 1; s.Variadic() {
		params[last] = "..." + strings.TrimPrefix(params[last], "[]")
	}
	text := "(" + strings.Join(params, ", ") + ")"
	var generic []string
	for p := range s.TypeParams().TypeParams() {
		generic = append(generic, p.String()+" "+a.spell(p.Constraint()))
	}
	if generic != nil {
		text = "[" + strings.Join(generic, ", ") + "]" + text
	}
	if len(results) > 1 {
		return text + " (" + strings.Join(results, ", ") + ")"
	}
	return strings.TrimSpace(text + " " + strings.Join(results, ""))
}

func (a *goAPI) describe(object *types.TypeName) {
	if a.seen[object] {
		return
	}
	a.seen[object] = true
	t := object.Type()
	name := types.TypeString(t, a.qualifier)
	if object.IsAlias() {
		a.add("type " + name + " = " + a.spell(t))
		return
	}
	switch underlying := t.Underlying().(type) {
	case *types.Struct:
		a.add("type " + name + " struct")
		a.addFields(name, underlying)
	case *types.Interface:
		// Users may implement it, so a further method is a break.
		var methods []string
		for m := range underlying.Methods() {
			methods = append(methods, m.Name())
		}
		a.facts.Needs(a.subject("type "+name+" interface"), methods...)
	default:
		a.add("type " + name + " " + a.spell(underlying))
	}
	for prefix, receiver := range map[string]types.Type{"": t, "*": types.NewPointer(t)} {
		for m := range types.NewMethodSet(receiver).Methods() {
			if m.Obj().Exported() {
				a.add("method (" + prefix + name + ") " + m.Obj().Name() + a.signature(m.Obj().(*types.Func).Signature()))
			}
		}
	}
}

func (a *goAPI) addFields(name string, s *types.Struct) {
	for field := range s.Fields() {
		switch {
		case field.Embedded():
			a.add("field " + name + " embeds " + a.spell(field.Type()))
		case field.Exported():
			a.add("field " + name + "." + field.Name() + " " + a.spell(field.Type()))
		}
	}
}
