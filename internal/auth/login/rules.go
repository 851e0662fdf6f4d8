package login

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

const (
	// subjectClaim is what a token's rule matches unless it names another, and all that a certificate has.
	subjectClaim = "sub"
	maxRuleBytes = 1024
)

var groupReference = regexp.MustCompile(`\$(?:\$|(\w+)|\{(\w+)\})`)

// compiledRules has a pattern for each rule, which is nil if it does not compile.
type compiledRules struct {
	rules    []*metapb.IdentityRule
	patterns []*regexp.Regexp
}

func compile(rule *metapb.IdentityRule) (*regexp.Regexp, error) {
	// Alone first, so that its brackets cannot close ours.
	if _, err := regexp.Compile(rule.Pattern); err != nil {
		return nil, err
	}
	return regexp.Compile(`^(?:` + rule.Pattern + `)$`)
}

// CheckRule says why a rule cannot be stored, or returns nil.
func CheckRule(rule *metapb.IdentityRule) error {
	switch {
	case rule.Source != metapb.IdentityRule_CERTIFICATE && rule.Source != metapb.IdentityRule_TOKEN:
		return errors.New("a rule is for certificates or for tokens")
	case rule.Source == metapb.IdentityRule_CERTIFICATE && rule.Claim != "":
		return errors.New("a certificate has no claims: its rule matches the subject")
	case rule.Pattern == "" || len(rule.Claim)+len(rule.Pattern)+len(rule.User)+len(rule.Namespace) > maxRuleBytes:
		return fmt.Errorf("a rule needs a pattern, and takes at most %d bytes", maxRuleBytes)
	}
	pattern, err := compile(rule)
	if err != nil {
		return err
	}
	// A group that is not there would stand for nothing, and could make many users one.
	for _, match := range groupReference.FindAllStringSubmatch(rule.User+" "+rule.Namespace, -1) {
		name := match[1] + match[2]
		number, err := strconv.Atoi(name)
		if name != "" && pattern.SubexpIndex(name) < 0 && (err != nil || number > pattern.NumSubexp()) {
			return fmt.Errorf("the pattern has no group %s: where a letter, a digit or _ follows, write it as ${1}", match[0])
		}
	}
	return nil
}

// Certificate returns who is behind a certificate that the handshake has verified.
func (a *Authenticator) Certificate(c *x509.Certificate) (Identity, error) {
	subject, err := spellSubject(c.RawSubject)
	if err != nil {
		return Identity{}, err
	}
	return a.identify(metapb.IdentityRule_CERTIFICATE, func(string) []string { return []string{subject} })
}

// Token returns who is behind a JWT.
func (a *Authenticator) Token(ctx context.Context, token string) (Identity, error) {
	if a.issuer == nil {
		return Identity{}, errors.New("the node has no --oauth-issuer")
	}
	claims, expires, err := a.issuer.verify(ctx, token)
	if err != nil {
		return Identity{}, err
	}
	id, err := a.identify(metapb.IdentityRule_TOKEN, claims.values)
	id.Expires = expires
	return id, err
}

// identify applies the first rule that matches. With no rule for the source, the subject is a user of the default namespace.
func (a *Authenticator) identify(source metapb.IdentityRule_Source, claim func(name string) []string) (Identity, error) {
	view := a.view()
	who, ruled := auth.Principal{Namespace: raftmeta.DefaultNamespace}, false
	if subjects := claim(subjectClaim); len(subjects) == 1 {
		who.Name = subjects[0]
	}
	compiled := a.compiled(view)
	for i, rule := range compiled.rules {
		if rule.Source != source {
			continue
		}
		ruled = true
		values, pattern := claim(cmp.Or(rule.Claim, subjectClaim)), compiled.patterns[i]
		if at := slices.IndexFunc(values, func(v string) bool { return pattern != nil && pattern.MatchString(v) }); at >= 0 {
			expand := func(template, otherwise string) string {
				if template == "" {
					return otherwise
				}
				return string(pattern.ExpandString(nil, template, values[at], pattern.FindStringSubmatchIndex(values[at])))
			}
			return identityOf(view, auth.Principal{Namespace: expand(rule.Namespace, who.Namespace), Name: expand(rule.User, who.Name)})
		}
	}
	if ruled {
		return Identity{}, fmt.Errorf("no identity rule matches %q", who.Name)
	}
	return identityOf(view, who)
}

func identityOf(view *raftmeta.View, who auth.Principal) (Identity, error) {
	// Slashes matter only in the name that comes with a password, and subjects such as SPIFFE's have many.
	switch err := auth.CheckUserName(strings.ReplaceAll(who.Name, "/", "-")); {
	case err != nil:
		return Identity{}, err
	case view.Namespace(who.Namespace) == nil:
		return Identity{}, fmt.Errorf("there is no namespace %q for %q", who.Namespace, who.Name)
	}
	return Identity{Principal: who, incarnation: view.Incarnation(who.Namespace)}, nil
}

func (a *Authenticator) compiled(view *raftmeta.View) *compiledRules {
	rules := view.IdentityRules()
	if c := a.rules.Load(); c != nil && slices.Equal(c.rules, rules) {
		return c
	}
	c := &compiledRules{rules: rules, patterns: make([]*regexp.Regexp, len(rules))}
	for i, rule := range rules {
		c.patterns[i], _ = compile(rule) // It was checked when it came.
	}
	a.rules.Store(c)
	return c
}
