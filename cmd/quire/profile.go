package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/quiremq/quire/internal/profile"
)

type profileVerbs struct {
	Create   profileCreate   `cmd:"" help:"Save an address and a login under a name."`
	List     profileList     `cmd:"" help:"List the profiles."`
	Describe profileDescribe `cmd:"" help:"Show all that a profile holds."`
	Use      profileUse      `cmd:"" help:"Choose the profile that counts where none is named."`
	Update   profileUpdate   `cmd:"" help:"Change a profile."`
	Delete   profileDelete   `cmd:"" help:"Forget a profile."`
}

// shownProfile is the result of the profile verbs.
type shownProfile struct {
	Name    string          `json:"name"`
	Current bool            `json:"current"`
	Flags   profile.Profile `json:"flags"`
}

func showProfile(saved *profile.Saved, name string) shownProfile {
	return shownProfile{Name: name, Current: name == saved.Current, Flags: saved.Profiles[name]}
}

func (p shownProfile) String() string {
	rows := [][]string{{"Profile", p.Name}, {"Current", yesNo(p.Current)}}
	for _, key := range profile.Keys() {
		if value, ok := p.Flags[key]; ok {
			rows = append(rows, []string{"--" + key, value})
		}
	}
	return table(rows)
}

// changeProfile saves what change does to a profile that exists, and returns the profile as it then is.
func changeProfile(name string, change func(*profile.Saved) error) (shown shownProfile, err error) {
	err = profile.Change(func(saved *profile.Saved) error {
		if _, err := saved.Find(name); err != nil {
			return err
		}
		err := change(saved)
		shown = showProfile(saved, name)
		return err
	})
	return shown, err
}

type profileCreate struct {
	Name   string        `arg:"" help:"The profile."`
	Values profileValues `embed:""`
	Use    bool          `help:"Also make it the current one."`
	Format jsonFlag      `embed:""`
}

func (profileCreate) Help() string {
	return `A profile holds the paths of secrets, and never a secret. Its login is sent only to its own --api. With --user and no --password-file, each verb asks for the password.

Examples:

  quire profile create local --use
  quire profile create prod --api quire.example.com:8081 --ca-file ca.pem --user admin --password-file admin.password
  quire profile create acme --api https://quire.example.com --token-file acme.jwt --namespace acme/prod`
}

func (c *profileCreate) Run(t terminal) error {
	values, err := c.Values.over(profile.Profile{profile.API: defaultAPI})
	if err := cmp.Or(profile.CheckName(c.Name), err); err != nil {
		return usageError{err}
	}
	var created shownProfile
	err = profile.Change(func(saved *profile.Saved) error {
		if _, exists := saved.Profiles[c.Name]; exists {
			return fmt.Errorf("there is a profile %s already: change it with quire profile update", c.Name)
		}
		if saved.Profiles[c.Name] = values; c.Use {
			saved.Current = c.Name
		}
		created = showProfile(saved, c.Name)
		return nil
	})
	if err != nil {
		return err
	}
	text := fmt.Sprintf("Created profile %s.\n\n%s", c.Name, created)
	if !created.Current {
		text += fmt.Sprintf("\n\nGive a verb --profile %s, or choose it for all with: quire profile use %[1]s", c.Name)
	}
	return t.plainResult(c.Format, created, text)
}

type profileList struct {
	Format jsonFlag `embed:""`
}

func (profileList) Help() string {
	return `They are kept in quire/profiles.yaml in your config directory, or in the file that QUIRE_PROFILES_FILE names.

Examples:

  quire profile list
  quire profile list --json`
}

func (c *profileList) Run(t terminal) error {
	saved, err := profile.Load()
	if err != nil {
		return err
	}
	all, rows := []shownProfile{}, [][]string{{"PROFILE", "CURRENT", "API", "LOGIN", "NAMESPACE"}}
	for _, name := range saved.Names() {
		p := showProfile(saved, name)
		all = append(all, p)
		rows = append(rows, []string{name, yesNo(p.Current), p.Flags[profile.API], loginOf(p.Flags), cmp.Or(p.Flags[profile.Namespace], nothing)})
	}
	warnIfOverruled(t, saved.Current)
	return t.plainResult(c.Format, struct {
		Profiles []shownProfile `json:"profiles"`
	}{all}, tableOr(rows, "There are no profiles. Make one with quire profile create."))
}

func loginOf(p profile.Profile) string {
	switch {
	case p[profile.TokenFile] != "":
		return "a token"
	case p[profile.User] == "" && p[profile.CertFile] != "":
		return "a certificate"
	}
	return cmp.Or(p[profile.User], nothing)
}

// warnIfOverruled tells of the variables that keep the current profile from counting.
func warnIfOverruled(t terminal, current string) {
	if name := os.Getenv("QUIRE_PROFILE"); name != "" && name != current {
		t.warn("QUIRE_PROFILE chooses " + name + " in this shell")
	} else if address := os.Getenv("QUIRE_API"); address != "" && current != "" {
		t.warn("QUIRE_API is set in this shell, and beats the address of any profile")
	}
}

type profileDescribe struct {
	Name   string   `arg:"" optional:"" env:"QUIRE_PROFILE" help:"The profile (default: the current one)."`
	Format jsonFlag `embed:""`
}

func (profileDescribe) Help() string {
	return `Examples:

  quire profile describe
  quire profile describe prod --json`
}

func (c *profileDescribe) Run(t terminal) error {
	saved, err := profile.Load()
	if err != nil {
		return err
	}
	name := cmp.Or(c.Name, saved.Current)
	if name == "" {
		return errors.New("no profile is current: name one, or see quire profile list")
	}
	if _, err := saved.Find(name); err != nil {
		return err
	}
	shown := showProfile(saved, name)
	return t.plainResult(c.Format, shown, shown.String())
}

type profileUse struct {
	Name   string   `arg:"" optional:"" help:"The profile."`
	None   bool     `help:"Have no current profile."`
	Format jsonFlag `embed:""`
}

func (profileUse) Help() string {
	return `This holds in every shell. To choose for one shell only, set QUIRE_PROFILE.

Examples:

  quire profile use prod
  quire profile use --none`
}

func (c *profileUse) validate() error {
	if (c.Name == "") != c.None {
		return errors.New("give either a profile or --none")
	}
	return nil
}

func (c *profileUse) Run(t terminal) error {
	choose := func(saved *profile.Saved) error {
		saved.Current = c.Name
		return nil
	}
	var err error
	chosen, text := shownProfile{Flags: profile.Profile{}}, "No profile is current."
	if c.None {
		err = profile.Change(choose)
	} else {
		chosen, err = changeProfile(c.Name, choose)
		text = fmt.Sprintf("Using profile %s, at %s.", c.Name, chosen.Flags[profile.API])
	}
	if err != nil {
		return err
	}
	warnIfOverruled(t, c.Name)
	return t.plainResult(c.Format, chosen, text)
}

type profileUpdate struct {
	Name   string        `arg:"" help:"The profile."`
	Values profileValues `embed:""`
	Unset  []string      `placeholder:"FLAG" choices:"namespace,timeout,user,password-file,token-file,ca-file,cert-file,key-file" help:"Flags to take out of it, by name."`
	Format jsonFlag      `embed:""`
}

func (profileUpdate) Help() string {
	return `What is not named stays as it is, except that a new user or token takes the place of the old login.

Examples:

  quire profile update prod --namespace acme/prod
  quire profile update prod --token-file prod.jwt --unset namespace`
}

func (c *profileUpdate) validate() error {
	optional := slices.DeleteFunc(profile.Keys(), func(key string) bool { return key == profile.API })
	for _, key := range c.Unset {
		if !slices.Contains(optional, key) {
			return fmt.Errorf("%q cannot be unset: name one of %s", key, strings.Join(optional, ", "))
		}
	}
	if len(c.Values.given())+len(c.Unset) == 0 {
		return errors.New("say what to change: a flag to save, or --unset")
	}
	return nil
}

func (c *profileUpdate) Run(t terminal) error {
	updated, err := changeProfile(c.Name, func(saved *profile.Saved) (err error) {
		kept := saved.Profiles[c.Name]
		maps.DeleteFunc(kept, func(key, _ string) bool { return slices.Contains(c.Unset, key) })
		if saved.Profiles[c.Name], err = c.Values.over(kept); err != nil {
			return usageError{err}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return t.plainResult(c.Format, updated, fmt.Sprintf("Updated profile %s.\n\n%s", c.Name, updated))
}

type profileDelete struct {
	Name   string   `arg:"" help:"The profile."`
	Sure   sureFlag `embed:""`
	Format jsonFlag `embed:""`
}

func (profileDelete) Help() string {
	return `The files that it names are kept, and the cluster is not called.

Example:

  quire profile delete staging`
}

func (c *profileDelete) Run(t terminal) error {
	saved, err := profile.Load()
	if err != nil {
		return err
	}
	if _, err := saved.Find(c.Name); err != nil {
		return err
	}
	if err := c.Sure.toDelete(t, "profile "+c.Name); err != nil {
		return err
	}
	deleted, text := showProfile(saved, c.Name), "Deleted profile "+c.Name+"."
	_, err = changeProfile(c.Name, func(saved *profile.Saved) error {
		if delete(saved.Profiles, c.Name); saved.Current == c.Name {
			saved.Current = ""
			text += " No profile is current now."
		}
		return nil
	})
	if err != nil {
		return err
	}
	return t.plainResult(c.Format, deleted, text)
}
