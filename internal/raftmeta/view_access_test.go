package raftmeta

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/quiremq/quire/internal/metapb"
)

func TestVisitACLsOnFindsJustWhatASearchOfAllWould(t *testing.T) {
	// Few letters make many names prefixes of each other.
	names := rapid.StringOfN(rapid.RuneFrom([]rune("ab*")), 0, 5, -1)
	scopes := rapid.SampledFrom([]ACLScope{
		{prod, metapb.Acl_TOPIC, "User:ann"}, {prod, metapb.Acl_TOPIC, "User:an"}, {prod, metapb.Acl_GROUP, "User:ann"}, {DefaultNamespace, metapb.Acl_TOPIC, "User:ann"},
	})
	base := newFixture(t).addProd().state
	rapid.Check(t, func(rt *rapid.T) {
		s := &state{*base.freeze()}
		for range rapid.IntRange(0, 60).Draw(rt, "ACLs") {
			scope := scopes.Draw(rt, "scope")
			_, _ = s.apply(s.index+1, wrap(planned(&s.View, scope.Namespace, &metapb.ChangeNamespace{AddAcls: []*metapb.Acl{{
				ResourceType: scope.Type, Principal: scope.Principal, Resource: names.Draw(rt, "resource"), Prefixed: rapid.Bool().Draw(rt, "prefixed"),
				Host: "*", Deny: rapid.Bool().Draw(rt, "deny"), Operation: rapid.SampledFrom([]metapb.Acl_Operation{metapb.Acl_ALL, metapb.Acl_TWO_PHASE_COMMIT}).Draw(rt, "operation"),
			}}}))) // One with no name is refused.
		}
		for range 20 {
			scope, name, visits := scopes.Draw(rt, "scope"), names.Draw(rt, "name"), make(map[*metapb.Acl]int)
			s.VisitACLsOn(scope, name, func(a *metapb.Acl) { visits[a]++ })
			for a := range s.acls.all() {
				matches := a.Prefixed && strings.HasPrefix(name, a.Resource) || !a.Prefixed && (a.Resource == name || a.Resource == "*")
				want := 0
				if matches && scope == (ACLScope{a.Namespace, a.ResourceType, a.Principal}) {
					want = 1
				}
				if visits[a] != want {
					rt.Fatalf("%v is visited %d times for %q in %v, want %d", a, visits[a], name, scope, want)
				}
			}
		}
	})
}
