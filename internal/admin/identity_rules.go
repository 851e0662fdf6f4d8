package admin

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/auth/login"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

type rulesReply = connect.Response[adminpb.IdentityRuleList]

func (s *service) ListIdentityRules(ctx context.Context, _ *connect.Request[adminpb.ListIdentityRulesRequest]) (*rulesReply, error) {
	view, _ := s.newest(ctx)
	return connect.NewResponse(&adminpb.IdentityRuleList{Rules: view.IdentityRules()}), nil
}

func (s *service) AddIdentityRule(ctx context.Context, req *connect.Request[adminpb.AddIdentityRuleRequest]) (*rulesReply, error) {
	rule, position := cmp.Or(req.Msg.Rule, &metapb.IdentityRule{}), int(req.Msg.Position)
	if err := login.CheckRule(rule); err != nil {
		return nil, connect.NewError(connect.CodeInvalidArgument, err)
	}
	return s.editRules(ctx, func(view *raftmeta.View, rules []*metapb.IdentityRule) ([]*metapb.IdentityRule, error) {
		switch twin := indexOfRule(rules, rule); {
		case twin >= 0:
			return nil, fail(connect.CodeAlreadyExists, "rule %d is the same: see quire user rule list", twin+1)
		case position < 0 || position > len(rules)+1:
			return nil, fail(connect.CodeOutOfRange, "there is no position %d: choose one from 1 to %d", position, len(rules)+1)
		case rule.Namespace != "" && !strings.Contains(rule.Namespace, "$"):
			if _, err := namespaceNamed(view, rule.Namespace); err != nil {
				return nil, err
			}
		}
		return slices.Insert(rules, cmp.Or(position, len(rules)+1)-1, rule), nil
	})
}

// DeleteIdentityRule takes the rule itself, as its number may have changed since the caller saw it.
func (s *service) DeleteIdentityRule(ctx context.Context, req *connect.Request[adminpb.DeleteIdentityRuleRequest]) (*rulesReply, error) {
	return s.editRules(ctx, func(_ *raftmeta.View, rules []*metapb.IdentityRule) ([]*metapb.IdentityRule, error) {
		i := indexOfRule(rules, req.Msg.Rule)
		if i < 0 {
			return nil, fail(connect.CodeNotFound, "there is no such rule: see quire user rule list")
		}
		return slices.Delete(rules, i, i+1), nil
	})
}

func indexOfRule(rules []*metapb.IdentityRule, rule *metapb.IdentityRule) int {
	return slices.IndexFunc(rules, func(other *metapb.IdentityRule) bool { return proto.Equal(other, rule) })
}

// editRules gives edit a copy of the list.
func (s *service) editRules(ctx context.Context, edit func(*raftmeta.View, []*metapb.IdentityRule) ([]*metapb.IdentityRule, error)) (*rulesReply, error) {
	list := &adminpb.IdentityRuleList{}
	return answer(list, s.changeTenancy(ctx, func(view *raftmeta.View) (_ *metapb.ChangeTenancy, err error) {
		list.Rules, err = edit(view, slices.Clone(view.IdentityRules()))
		return &metapb.ChangeTenancy{SetRules: &metapb.ChangeTenancy_Rules{Rules: list.Rules}}, err
	}))
}
