package admin

import (
	"cmp"
	"context"

	"connectrpc.com/connect"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/topicname"
)

type shareReply = connect.Response[adminpb.Share]

// describeShare tells whose topic it is only to one who manages the owner.
func (in scope) describeShare(view *raftmeta.View, alias *metapb.Alias) *adminpb.Share {
	share := &adminpb.Share{With: alias.Namespace, Alias: alias.Name, Writable: alias.Writable}
	if topic := view.Topic(metapb.TopicID(alias.TopicId)); in.manages(topic.Namespace) {
		share.Namespace, share.Topic = topic.Namespace, topic.Name
	}
	return share
}

func errAlias(name string) error {
	return fail(connect.CodeFailedPrecondition, "%q is an alias of another namespace's topic: name that topic, with its --namespace", name)
}

// ownTopic refuses an alias: what belongs to another namespace is not this one's to pass on.
func ownTopic(view *raftmeta.View, namespace, name string) (*metapb.Topic, error) {
	if view.AliasNamed(namespace, name) != nil {
		return nil, errAlias(name)
	}
	return topicIn(view, namespace, name)
}

func (s *service) ShareTopic(ctx context.Context, req *connect.Request[adminpb.Share]) (*shareReply, error) {
	in, share := scopeOf(ctx), req.Msg
	if share.With == "" || share.With == in.namespace {
		return nil, fail(connect.CodeInvalidArgument, "name another namespace than %s to share the topic with", in.namespace)
	}
	var shared *adminpb.Share
	err := s.changeNamespace(ctx, share.With, func(view *raftmeta.View) (*metapb.ChangeNamespace, error) {
		topic, err := ownTopic(view, in.namespace, share.Topic)
		if err != nil {
			return nil, err
		}
		alias := &metapb.Alias{Namespace: share.With, Name: cmp.Or(share.Alias, topic.Name), TopicId: topic.Id, Writable: share.Writable}
		shared = in.describeShare(view, alias)
		return &metapb.ChangeNamespace{PutAlias: alias}, checkAlias(view, alias)
	})
	return answer(shared, err)
}

func checkAlias(view *raftmeta.View, alias *metapb.Alias) error {
	if _, err := namespaceNamed(view, alias.Namespace); err != nil {
		return err
	}
	if fault := topicname.Fault(alias.Name); fault != "" {
		return fail(connect.CodeInvalidArgument, "an alias is spelled as a topic is. %s", fault)
	}
	former := view.Alias(alias.Namespace, metapb.TopicID(alias.TopicId))
	switch twin := topicname.Lookalike(view, alias.Namespace, alias.Name); {
	case former.GetName() == alias.Name:
	case former != nil:
		return fail(connect.CodeAlreadyExists, "%s has the topic already, as %q: give that alias, or unshare it first", alias.Namespace, former.Name)
	case topicname.IsReserved(alias.Name):
		return fail(connect.CodeInvalidArgument, "the name %s is reserved: choose another alias", alias.Name)
	case twin != nil:
		return fail(connect.CodeAlreadyExists, "%s has a topic %q: choose an alias that differs in more than '.' and '_'", alias.Namespace, twin.Name)
	}
	return nil
}

func (s *service) UnshareTopic(ctx context.Context, req *connect.Request[adminpb.UnshareTopicRequest]) (*shareReply, error) {
	in := scopeOf(ctx)
	var withdrawn *adminpb.Share
	err := s.changeNamespace(ctx, cmp.Or(req.Msg.From, in.namespace), func(view *raftmeta.View) (*metapb.ChangeNamespace, error) {
		alias, err := aliasToWithdraw(view, in.namespace, req.Msg)
		if err != nil {
			return nil, err
		}
		withdrawn = in.describeShare(view, alias)
		return &metapb.ChangeNamespace{DeleteAlias: alias.Name}, nil
	})
	return answer(withdrawn, err)
}

// aliasToWithdraw says the same of a namespace that lacks the topic and of one that does not exist.
func aliasToWithdraw(view *raftmeta.View, namespace string, req *adminpb.UnshareTopicRequest) (*metapb.Alias, error) {
	if req.From == "" {
		if alias := view.AliasNamed(namespace, req.Topic); alias != nil {
			return alias, nil
		}
		return nil, fail(connect.CodeNotFound, "%s has no alias %q: to withdraw a topic of its own, say --from which namespace", namespace, req.Topic)
	}
	topic, err := ownTopic(view, namespace, req.Topic)
	if err != nil {
		return nil, err
	}
	if alias := view.Alias(req.From, topic.ID()); alias != nil {
		return alias, nil
	}
	return nil, fail(connect.CodeNotFound, "topic %q is not shared with %q: see quire namespace describe", req.Topic, req.From)
}
