package topicadmin

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// Growth asks for more partitions.
type Growth struct {
	Topic string
	// To is their number afterwards.
	To int32
	// Assignments is nil, or has the brokers of each new partition.
	Assignments [][]int32
}

// CheckGrowth validates a growth but for the namespace's limit, and returns how many partitions it adds.
func (a Admin) CheckGrowth(g Growth) (added int32, err error) {
	topic, err := a.planGrowth(g)
	return g.To - topic.GetPartitions(), err
}

func (a Admin) planGrowth(g Growth) (*metapb.Topic, error) {
	view := a.Meta.View()
	topic := view.OwnTopic(a.Namespace, g.Topic)
	switch {
	case topic == nil:
		return nil, refuseMissing()
	case g.To <= topic.Partitions:
		return nil, refuse(BadPartitions, "Topic already has %d partition(s), and can only grow.", topic.Partitions)
	case g.To > raftmeta.MaxTopicPartitions:
		return nil, refuse(TooMany, "A topic has at most %d partitions.", raftmeta.MaxTopicPartitions)
	}
	added := int(g.To - topic.Partitions)
	if g.Assignments != nil && len(g.Assignments) != added {
		return nil, refuse(BadAssignment, "The request adds %d partition(s) but assigns %d.", added, len(g.Assignments))
	}
	want := listedReplicas(view, topic)
	for _, replicas := range g.Assignments {
		if err := CheckReplicas(view, replicas, want); err != nil {
			return nil, err
		}
	}
	return topic, CheckNewPartitions(int64(added))
}

// listedReplicas returns how many brokers clients are shown for each of the topic's partitions.
func listedReplicas(view *raftmeta.View, topic *metapb.Topic) int {
	brokers := 0
	for node := range view.Nodes() {
		if node.Broker {
			brokers++
		}
	}
	return min(int(view.WriteQuorum(topic.WriteQuorum)), brokers)
}

// Grow starts over if another request grows the topic first. That ends,
// as each round finds more partitions than the last.
func (a Admin) Grow(ctx context.Context, g Growth) error {
	for {
		if err := a.tryGrowth(ctx, g); !errors.Is(err, raftmeta.ErrConflict) {
			a.record(err, "add partitions", g.Topic, zap.Int32("partitions", g.To))
			return err
		}
	}
}

func (a Admin) tryGrowth(ctx context.Context, g Growth) error {
	topic, err := a.planGrowth(g)
	if err != nil {
		return err
	}
	if err := a.charge(g.To - topic.Partitions); err != nil {
		return err
	}
	var owners []int32
	var assignments []*Assignment
	for i, replicas := range g.Assignments {
		owners = append(owners, replicas[0])
		assignments = append(assignments, &Assignment{Index: topic.Partitions + int32(i), Replicas: replicas})
	}
	if err := a.Meta.AddPartitions(ctx, topic.ID(), topic.Partitions, g.To, owners); err != nil {
		return err
	}
	if err := a.Meta.AssignReplicas(ctx, topic.ID(), assignments); err != nil {
		return err
	}
	a.Log.Info("added partitions", zap.String("topic", topic.Name), zap.Int32("partitions", g.To))
	return nil
}
