package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/metapb"
)

type userVerbs struct {
	Create userCreate `cmd:"" help:"Make a user."`
	List   userList   `cmd:"" help:"List a namespace's users, with their roles."`
	Update userUpdate `cmd:"" help:"Change a user's password or role."`
	Delete userDelete `cmd:"" help:"Delete a user."`
	Rule   ruleVerbs  `cmd:"" help:"Say which user a certificate or a token stands for."`
}

// userArgs name a user.
type userArgs struct {
	Name string        `arg:"" help:"The user: NAME, or TENANT/NAMESPACE/NAME."`
	In   namespaceFlag `embed:""`
}

func (a userArgs) message() (*adminpb.UserName, error) {
	who := auth.ParseLogin(a.Name)
	switch {
	case who.Name == a.Name:
		who.Namespace = a.In.Namespace
	case a.In.Namespace != "" && a.In.Namespace != who.Namespace:
		return nil, fmt.Errorf("%s is not in the namespace given, %s: leave one of them out", printable(a.Name), printable(a.In.Namespace))
	}
	return &adminpb.UserName{Namespace: who.Namespace, Name: who.Name}, nil
}

// userChange is what can be set in a user.
type userChange struct {
	Target          userArgs `embed:""`
	Role            *role    `placeholder:"ROLE" choices:"member,tenant-admin,superuser" help:"member, tenant-admin or superuser."`
	NewPasswordFile string   `xor:"password" placeholder:"FILE" help:"The user's password, on one line."`
	NoPassword      bool     `xor:"password" help:"Have no password: the user logs in with a certificate or a token."`
}

// message leaves the password as it is, unless the flags name one or ask says to get one.
func (c userChange) message(t terminal, ask bool) (*adminpb.UserRequest, error) {
	name, err := c.Target.message()
	if err != nil {
		return nil, err
	}
	request := &adminpb.UserRequest{Namespace: name.Namespace, Name: name.Name, Role: (*metapb.User_Role)(c.Role)}
	switch {
	case c.NoPassword:
		request.Password = new("")
	case ask || c.NewPasswordFile != "":
		request.Password = new("")
		*request.Password, err = t.newPassword(c.NewPasswordFile)
	}
	return request, err
}

type userCreate struct {
	Change userChange `embed:""`
	Flags  apiFlags   `embed:""`
}

func (userCreate) Help() string {
	return `The password comes from --new-password-file, from standard input, or from a prompt. It serves PLAIN, both kinds of SCRAM, and this command line.

A member may do what ACLs allow. A tenant-admin may do anything in its tenant's namespaces, but for changing their limits. Nobody gives a role above their own.

Examples:

  quire user create alice
  quire user create acme/prod/ops --role tenant-admin --new-password-file ops.password
  openssl rand -base64 24 | tee billing.password | quire user create billing --namespace acme/prod
  quire user create CN=deploy --role superuser --no-password`
}

func (c *userCreate) Run(t terminal) error {
	request, err := c.Change.message(t, true)
	if err != nil {
		return err
	}
	user, err := call(c.Flags, client.CreateUser, request)
	if err != nil {
		return err
	}
	return t.result(c.Flags, user, "Created user "+printable(user.Login)+".\n\n"+table(userRows(user)))
}

type userList struct {
	In    namespaceFlag `embed:""`
	Flags apiFlags      `embed:""`
}

func (userList) Help() string {
	return `A member who logs in with a certificate or a token needs no record, and is not listed.

Example:

  quire user list --namespace acme/prod`
}

func (c *userList) Run(t terminal) error {
	list, err := call(c.Flags, client.ListUsers, &adminpb.InNamespace{Namespace: c.In.Namespace})
	if err != nil {
		return err
	}
	return t.result(c.Flags, list, tableOr(userRows(list.Users...), "There are no users."))
}

type userUpdate struct {
	Change      userChange `embed:""`
	NewPassword bool       `xor:"password" help:"Ask for a new password, or read it from standard input."`
	Flags       apiFlags   `embed:""`
}

func (userUpdate) Help() string {
	return `What is not named stays as it is. Nobody changes a user whose role is above their own, and the last superuser stays one.

Examples:

  quire user update alice --new-password
  quire user update acme/prod/ops --role member`
}

func (c *userUpdate) validate() error {
	if c.Change.Role == nil && c.Change.NewPasswordFile == "" && !c.Change.NoPassword && !c.NewPassword {
		return errors.New("say what to change: --role, --new-password, --new-password-file or --no-password")
	}
	return nil
}

func (c *userUpdate) Run(t terminal) error {
	request, err := c.Change.message(t, c.NewPassword)
	if err != nil {
		return err
	}
	user, err := call(c.Flags, client.UpdateUser, request)
	if err != nil {
		return err
	}
	return t.result(c.Flags, user, "Updated user "+printable(user.Login)+".\n\n"+table(userRows(user)))
}

type userDelete struct {
	Target userArgs `embed:""`
	Sure   sureFlag `embed:""`
	Flags  apiFlags `embed:""`
}

func (userDelete) Help() string {
	return `Its password and role go, and connections that logged in with the password are closed at their next request. Its ACLs stay, and count for a certificate, a token or a new user of that name: see quire acl delete.

Example:

  quire user delete acme/prod/billing`
}

func (c *userDelete) Run(t terminal) error {
	name, err := c.Target.message()
	if err != nil {
		return err
	}
	if err := c.Sure.toDelete(t, "user "+printable(c.Target.Name)); err != nil {
		return err
	}
	user, err := call(c.Flags, client.DeleteUser, name)
	if err != nil {
		return err
	}
	return t.result(c.Flags, user, "Deleted user "+printable(user.Login)+".")
}

func userRows(users ...*adminpb.User) [][]string {
	rows := [][]string{{"USER", "ROLE", "PASSWORD", "LOGIN"}}
	for _, u := range users {
		var mechanisms []string
		for _, m := range u.Mechanisms {
			mechanisms = append(mechanisms, strings.ToUpper(word(m)))
		}
		rows = append(rows, []string{printable(u.Name), word(u.Role), cmp.Or(strings.Join(mechanisms, ","), nothing), printable(u.Login)})
	}
	return rows
}
