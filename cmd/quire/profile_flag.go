package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"github.com/alecthomas/kong"

	"github.com/quiremq/quire/internal/profile"
)

// profileFlag lays a saved profile beneath a verb's flags and their variables.
type profileFlag struct {
	Name string `name:"profile" env:"QUIRE_PROFILE" placeholder:"NAME" help:"A saved connection (default: the one chosen with quire profile use)."`

	// addressOf is the profile whose address is called, if any.
	addressOf string
}

// BeforeResolve gives kong the profile's values for the flags that have none yet.
func (f *profileFlag) BeforeResolve(parsed *kong.Context, t *terminal) error {
	if staysLocal(parsed) {
		return nil
	}
	given := givenValues(parsed, append(profile.Keys(), "profile"))
	named, isGiven := given["profile"]
	if isGiven && named == "" {
		return nil
	}
	name, values, err := chooseProfile(named)
	if err != nil || name == "" {
		return err
	}
	switch address, isGiven := given[profile.API]; {
	case !isGiven || sameAddress(address, values[profile.API]):
		f.addressOf, t.profile = name, name
	case named == "":
		return nil
	default:
		warning := fmt.Sprintf("calling %s, as --api and QUIRE_API beat the address of profile %s", address, name)
		if values.HasLogin() {
			warning += ", whose login is not sent there"
		}
		t.warn(warning)
		values = values.WithoutLogin()
	}
	values = values.Beneath(given)
	parsed.AddResolver(kong.ResolverFunc(func(_ *kong.Context, _ *kong.Path, flag *kong.Flag) (any, error) {
		if value, ok := values[flag.Name]; ok {
			return value, nil
		}
		return nil, nil
	}))
	return nil
}

// chooseProfile returns the named profile, or else the current one, or else no name.
func chooseProfile(named string) (string, profile.Profile, error) {
	saved, err := profile.Load()
	if err != nil {
		return "", nil, err
	}
	name := cmp.Or(named, saved.Current)
	if name == "" {
		return "", nil, nil
	}
	values, err := saved.Find(name)
	if err != nil {
		return "", nil, err
	}
	// Kong would blame a flag that was never typed.
	if _, err := flagsOf(values); err != nil {
		return "", nil, fmt.Errorf("in profile %s, %w: change it with quire profile update", name, err)
	}
	return name, values, nil
}

// givenValues returns what the command line, or else a variable that is not empty, says about some flags.
func givenValues(parsed *kong.Context, names []string) map[string]string {
	given := map[string]string{}
	for _, flag := range parsed.Flags() {
		if !slices.Contains(names, flag.Name) {
			continue
		}
		if isTyped(parsed, flag) {
			given[flag.Name] = fmt.Sprint(parsed.FlagValue(flag))
			if address, ok := parsed.FlagValue(flag).(apiAddress); ok {
				given[flag.Name] = address.asGiven()
			}
		} else if len(flag.Envs) > 0 && os.Getenv(flag.Envs[0]) != "" {
			given[flag.Name] = os.Getenv(flag.Envs[0])
		}
	}
	return given
}

// isTyped reports whether a flag is on the command line.
func isTyped(parsed *kong.Context, flag *kong.Flag) bool {
	return slices.ContainsFunc(parsed.Path, func(step *kong.Path) bool { return step.Flag == flag && !step.Resolved })
}

// staysLocal is true for a verb that calls a node only if asked to, by its flag with the tag "connects" or by an address, and was not.
func staysLocal(parsed *kong.Context) bool {
	connects := func(flag *kong.Flag) bool { return flag.Tag.Has("connects") }
	return slices.ContainsFunc(parsed.Flags(), connects) && !slices.ContainsFunc(parsed.Flags(), func(flag *kong.Flag) bool {
		return isTyped(parsed, flag) && (connects(flag) || flag.Name == profile.API || flag.Name == "profile")
	})
}
