package main

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

type ruleVerbs struct {
	Add    ruleAdd    `cmd:"" help:"Add an identity rule."`
	List   ruleList   `cmd:"" help:"List the identity rules, in the order in which they are tried."`
	Delete ruleDelete `cmd:"" help:"Delete an identity rule."`
}

type ruleAdd struct {
	Source      string   `arg:"" enum:"certificate,token" help:"certificate or token."`
	Pattern     string   `arg:"" help:"A regular expression that must match all of the subject, or of the claim."`
	Claim       string   `placeholder:"NAME" help:"The claim of a token to match (default: sub)."`
	ToUser      string   `placeholder:"NAME" help:"The user, where $1 is the pattern's first group (default: the subject)."`
	ToNamespace string   `placeholder:"TENANT/NAME" help:"The user's namespace, likewise (default: public/default)."`
	Position    int32    `placeholder:"N" help:"Its place in the list, from 1 (default: the end)."`
	Flags       apiFlags `embed:""`
}

func (ruleAdd) Help() string {
	return `The first rule that matches decides. Without a rule for its kind, a certificate's or token's subject is a user of public/default. Once there is one, what no rule matches cannot log in. This needs a superuser.

Examples:

  quire user rule add certificate 'CN=([^,]+),O=acme' --to-user '$1' --to-namespace acme/prod
  quire user rule add token 'kafka-([a-z]+)' --claim groups --to-namespace '$1/prod'`
}

func (c *ruleAdd) Run(t terminal) error {
	source := metapb.IdentityRule_Source(metapb.IdentityRule_Source_value[strings.ToUpper(c.Source)])
	list, err := call(c.Flags, client.AddIdentityRule, &adminpb.AddIdentityRuleRequest{
		Rule: &metapb.IdentityRule{Source: source, Claim: c.Claim, Pattern: c.Pattern, User: c.ToUser, Namespace: c.ToNamespace}, Position: c.Position,
	})
	if err != nil {
		return err
	}
	return t.result(c.Flags, list, renderRules(list))
}

type ruleList struct {
	Flags apiFlags `embed:""`
}

func (ruleList) Help() string {
	return `This needs a superuser.

Example:

  quire user rule list`
}

func (c *ruleList) Run(t terminal) error {
	list, err := call(c.Flags, client.ListIdentityRules, &adminpb.ListIdentityRulesRequest{})
	if err != nil {
		return err
	}
	return t.result(c.Flags, list, renderRules(list))
}

type ruleDelete struct {
	Number int      `arg:"" help:"The rule's number in quire user rule list."`
	Sure   sureFlag `embed:""`
	Flags  apiFlags `embed:""`
}

func (ruleDelete) Help() string {
	return `The rules after it move up. Once the last rule for certificates or for tokens is gone, every such subject is a user of public/default. This needs a superuser.

Example:

  quire user rule delete 2`
}

func (c *ruleDelete) Run(t terminal) error {
	list, err := call(c.Flags, client.ListIdentityRules, &adminpb.ListIdentityRulesRequest{})
	if err != nil {
		return err
	}
	if c.Number < 1 || c.Number > len(list.Rules) {
		return fmt.Errorf("there is no rule %d: see quire user rule list", c.Number)
	}
	rule := list.Rules[c.Number-1]
	if err := c.Sure.toDelete(t, fmt.Sprintf("the rule for a %s that matches %s", word(rule.Source), printable(rule.Pattern))); err != nil {
		return err
	}
	if list, err = call(c.Flags, client.DeleteIdentityRule, &adminpb.DeleteIdentityRuleRequest{Rule: rule}); err != nil {
		return err
	}
	return t.result(c.Flags, list, renderRules(list))
}

func renderRules(list *adminpb.IdentityRuleList) string {
	rows := [][]string{{"RULE", "SOURCE", "CLAIM", "PATTERN", "USER", "NAMESPACE"}}
	for i, r := range list.Rules {
		rows = append(rows, []string{
			strconv.Itoa(i + 1), word(r.Source), printable(cmp.Or(r.Claim, nothing)), printable(r.Pattern),
			printable(cmp.Or(r.User, nothing)), printable(cmp.Or(r.Namespace, raftmeta.DefaultNamespace)),
		})
	}
	return tableOr(rows, "There are no identity rules.")
}
