package main

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/alecthomas/kong"
)

// Kong's Parse, Validate and Run look methods up by a name that the linker cannot see. It then keeps every
// exported method of every library, such as all of S3's API, which adds a third to the binary and 8 MiB to
// an idle node. So this file takes kong's steps one by one, and finds the hooks through interfaces.
type (
	// helper is kong's --help, which prints and exits.
	helper interface{ BeforeReset(*kong.Context) error }
	// resolver supplies values for the flags that were not given. It may add to what the terminal knows.
	resolver interface {
		BeforeResolve(*kong.Context, *terminal) error
	}
	// validator checks what tags cannot say. With a capital, its method would keep kong's own Validate in the binary.
	validator interface{ validate() error }
	// preparer acts on flags that have passed all checks.
	preparer interface {
		AfterApply(*kong.Context, terminal) error
	}

	runner     interface{ Run(terminal) error }
	lineRunner interface {
		Run(terminal, *kong.Context) error
	}
)

// parse fills in the parser's grammar. With an error it still returns what it has understood.
func parse(parser *kong.Kong, t *terminal, args []string) (*kong.Context, error) {
	parsed, err := kong.Trace(parser, args)
	if err != nil {
		return parsed, err
	}
	for _, step := range []func() error{
		func() error { return parsed.Error },
		func() error { return callHooks(parsed, func(h helper) error { return h.BeforeReset(parsed) }) },
		parsed.Reset,
		func() error { return callHooks(parsed, func(h resolver) error { return h.BeforeResolve(parsed, t) }) },
		parsed.Resolve,
		func() error { _, err := parsed.Apply(); return err },
		func() error { return checkLine(parsed) },
		func() error { return callHooks(parsed, func(h preparer) error { return h.AfterApply(parsed, *t) }) },
	} {
		if err := step(); err != nil {
			return parsed, err
		}
	}
	return parsed, nil
}

// runVerb runs the verb that parse has selected.
func runVerb(parsed *kong.Context, t terminal) error {
	switch verb := parsed.Selected().Target.Addr().Interface().(type) {
	case runner:
		return verb.Run(t)
	case lineRunner:
		return verb.Run(t, parsed)
	}
	return fmt.Errorf("%s has no Run method", parsed.Command())
}

// callHooks calls each H among the commands and the flags of the line.
func callHooks[H any](parsed *kong.Context, call func(H) error) error {
	for _, step := range parsed.Path {
		var target reflect.Value
		if step.Flag != nil {
			target = step.Flag.Target
		} else if node := step.Node(); node != nil {
			target = node.Target
		}
		for _, hook := range hooksIn[H](target) {
			if err := call(hook); err != nil {
				return err
			}
		}
	}
	return nil
}

// hooksIn returns v if it is an H, and each H that it embeds.
func hooksIn[H any](v reflect.Value) (hooks []H) {
	if v = reflect.Indirect(v); !v.CanAddr() {
		return nil
	}
	own, isHook := reflect.TypeAssert[H](v.Addr())
	if isHook {
		hooks = append(hooks, own)
	}
	if v.Kind() != reflect.Struct {
		return hooks
	}
	// These include the fields of anonymous fields, whose methods are v's own.
	for _, field := range reflect.VisibleFields(v.Type()) {
		if _, embedded := field.Tag.Lookup("embed"); embedded && field.IsExported() && !field.Anonymous {
			hooks = slices.Concat(hooks, hooksIn[H](v.FieldByIndex(field.Index)))
		}
	}
	return hooks
}
