package topicadmin

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// CheckDeletionEnabled comes before any look at the topic.
func (a Admin) CheckDeletionEnabled() error {
	if a.Settings.Values().DeleteTopics {
		return nil
	}
	return refuse(DeletionDisabled, "The broker runs with delete.topic.enable=false.")
}

// CheckDeletion takes a topic as the namespace knows it in the view, or nil.
func (a Admin) CheckDeletion(view *raftmeta.View, topic *metapb.Topic) error {
	switch {
	case topic == nil:
		return refuseMissing()
	case view.Alias(a.Namespace, topic.ID()) != nil:
		return refuse(Shared, "The topic is shared by another namespace, and only that can delete it.")
	}
	return nil
}

// Delete removes a topic that has passed both checks from the metadata. Owners,
// bookies and groups see that, and drop what they hold under its id.
func (a Admin) Delete(ctx context.Context, topic *metapb.Topic) error {
	if err := a.charge(topic.Partitions); err != nil {
		return err
	}
	err := a.Meta.DeleteTopic(ctx, topic.ID())
	a.record(err, "delete topic", topic.Name)
	switch {
	case errors.Is(err, raftmeta.ErrNotFound):
		return refuseMissing()
	case err == nil:
		a.Log.Info("deleted topic", zap.String("namespace", topic.Namespace), zap.String("topic", topic.Name), zap.Stringer("id", topic.ID()))
	}
	return err
}
