package topicadmin

import (
	"cmp"
	"context"
	"errors"
	"strconv"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/settings"
)

// UseDefault stands for a number of partitions or of replicas.
const UseDefault = -1

// Assignment is the brokers that are wanted for one partition, the owner first.
type Assignment = metapb.AssignReplicas_Assignment

// NewTopic is a topic as it is asked for.
type NewTopic struct {
	Name                 string
	Partitions, Replicas int32
	// Assignments, if there are any, take the place of both numbers.
	Assignments []*Assignment
	Settings    map[string]string
}

// Plan validates a topic: its name, its settings, then its layout.
func (a Admin) Plan(t NewTopic) (raftmeta.TopicSpec, error) {
	view, spec := a.Meta.View(), raftmeta.TopicSpec{Namespace: a.Namespace, Name: t.Name}
	err := CheckNewName(view, a.Namespace, t.Name)
	if err != nil {
		return spec, err
	}
	if spec.Settings, err = a.Settings.CheckTopic(view.Planned(spec), t.Settings); err != nil {
		return spec, refuse(BadSetting, "%v", err)
	}
	if len(t.Assignments) > 0 {
		err = planAssigned(&spec, view, t)
	} else {
		err = a.planCounted(&spec, t)
	}
	if err != nil {
		return spec, err
	}
	return spec, cmp.Or(CheckNewPartitions(int64(spec.Partitions)), a.planQuorum(&spec, view), view.CheckRoom(a.Namespace, int(spec.Partitions)))
}

func (a Admin) planCounted(spec *raftmeta.TopicSpec, t NewTopic) error {
	if t.Replicas < 1 && t.Replicas != UseDefault {
		return refuse(BadReplicas, "The replication factor must be 1 or more, or -1 for the default.")
	}
	if t.Partitions < 1 && t.Partitions != UseDefault {
		return refuse(BadPartitions, "The number of partitions must be 1 or more, or -1 for the default.")
	}
	spec.WriteQuorum = max(t.Replicas, 0)
	spec.Partitions = cmp.Or(max(t.Partitions, 0), a.Settings.Values().NumPartitions)
	return nil
}

func planAssigned(spec *raftmeta.TopicSpec, view *raftmeta.View, t NewTopic) error {
	if t.Partitions != UseDefault || t.Replicas != UseDefault {
		return refuse(BadRequest, "With a manual assignment, the number of partitions and the replication factor must be -1.")
	}
	count, factor := len(t.Assignments), len(t.Assignments[0].Replicas)
	owners, assigned := make([]int32, count), make([]bool, count)
	for _, a := range t.Assignments {
		if a.Index < 0 || int(a.Index) >= count || assigned[a.Index] {
			return refuse(BadAssignment, "The assignment must name each partition from 0 to %d once.", count-1)
		}
		if err := CheckReplicas(view, a.Replicas, factor); err != nil {
			return err
		}
		owners[a.Index], assigned[a.Index] = a.Replicas[0], true
	}
	spec.Partitions, spec.WriteQuorum, spec.Owners, spec.Replicas = int32(count), int32(factor), owners, t.Assignments
	return nil
}

// planQuorum settles the write quorum, which the request may give as a
// replication factor or as a setting, and checks that there are bookies enough.
func (a Admin) planQuorum(spec *raftmeta.TopicSpec, view *raftmeta.View) error {
	if set, err := strconv.ParseInt(spec.Settings[settings.WriteQuorum], 10, 32); err == nil {
		if spec.WriteQuorum != 0 && spec.WriteQuorum != int32(set) {
			return refuse(BadSetting, "%s is %d but the replication factor is %d: give only one of them", settings.WriteQuorum, set, spec.WriteQuorum)
		}
		spec.WriteQuorum = int32(set)
	}
	spec.WriteQuorum = cmp.Or(spec.WriteQuorum, a.Settings.DefaultWriteQuorum(view.Planned(*spec)))
	return CheckBookies(view, a.Settings, spec.WriteQuorum, spec.Settings)
}

// Create makes a topic that Plan has validated. It returns once the topic is in this node's view.
func (a Admin) Create(ctx context.Context, spec raftmeta.TopicSpec) (*metapb.Topic, error) {
	if err := a.charge(spec.Partitions); err != nil {
		return nil, err
	}
	topic, err := a.Meta.CreateTopic(ctx, spec)
	if errors.Is(err, raftmeta.ErrExists) {
		return nil, refuseExisting(spec.Name)
	}
	a.record(err, "create topic", spec.Name, zap.Int32("partitions", spec.Partitions))
	if err != nil {
		return nil, err
	}
	a.Log.Info("created topic", zap.String("namespace", spec.Namespace), zap.String("topic", spec.Name), zap.Stringer("id", topic.ID()), zap.Int32("partitions", spec.Partitions))
	return topic, nil
}
