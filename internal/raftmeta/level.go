package raftmeta

import (
	"context"
	"fmt"
	"math"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/version"
)

// The number of a field or an enum value in metapb tells the level that brought it: level 1
// has those below 200, level 2 those from 200 to 299, and so on.
const (
	firstLevel      = 1
	numbersPerLevel = 100
	// unknownLevel is that of whatever this build does not declare.
	unknownLevel = math.MaxUint32
)

func levelOfNumber(number int32) uint32 { return uint32(max(number/numbersPerLevel, firstLevel)) }

// levelOf returns the oldest level that understands all of a message.
func levelOf(message protoreflect.Message) uint32 {
	if len(message.GetUnknown()) > 0 {
		return unknownLevel
	}
	level := uint32(firstLevel)
	message.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		level = max(level, levelOfNumber(int32(field.Number())))
		switch {
		case field.IsMap() || field.Message() == nil && field.Enum() == nil: // Maps hold only scalars.
		case field.IsList():
			for i := range value.List().Len() {
				level = max(level, levelOfValue(field, value.List().Get(i)))
			}
		default:
			level = max(level, levelOfValue(field, value))
		}
		return true
	})
	return level
}

func levelOfValue(field protoreflect.FieldDescriptor, value protoreflect.Value) uint32 {
	switch {
	case field.Message() != nil:
		return levelOf(value.Message())
	case field.Enum().Values().ByNumber(value.Enum()) == nil:
		return unknownLevel
	}
	return levelOfNumber(int32(value.Enum()))
}

// Level returns the cluster's level. It never falls within a generation, so whatever
// belongs to it may be stored on the word of any view, however old.
func (v *View) Level() uint32 { return v.cluster.Level }

// NewestLevel returns the highest level that a registered node knows.
func (v *View) NewestLevel() uint32 {
	newest := v.Level()
	for node := range v.Nodes() {
		newest = max(newest, node.Level)
	}
	return newest
}

// Behind names the registered nodes, up or down, that do not know a level. It is empty if there is none.
func (v *View) Behind(level uint32) string {
	const mostNamed = 8
	var named []string
	for node := range v.Nodes() {
		if node.Level >= level {
			continue
		}
		if len(named) == mostNamed {
			return strings.Join(named, ", ") + " and more"
		}
		named = append(named, fmt.Sprintf("node %d (%s)", node.Id, node.Release))
	}
	return strings.Join(named, ", ")
}

func (s *state) finalizeUpgrade(c *metapb.FinalizeUpgrade) error {
	if c.Level <= s.Level() {
		return nil
	}
	if behind := s.Behind(c.Level); behind != "" {
		return refuse(ErrConflict, "level %d is not known to %s", c.Level, behind)
	}
	if c.Level > s.NewestLevel() {
		return refuse(ErrInvalid, "no node knows level %d", c.Level)
	}
	s.raiseLevel(c.Level)
	return nil
}

func (s *state) raiseLevel(to uint32) {
	if to > s.Level() {
		s.cluster = copyCluster(s.cluster)
		s.cluster.Level = to
	}
}

// checkLevel returns an error if this build must not go on with a cluster.
func checkLevel(cluster *metapb.Cluster) error {
	if cluster.Level <= version.Level {
		return nil
	}
	return fmt.Errorf("the metadata is at level %d and so %w; this one (%s) knows level %d: run that release or a later one",
		cluster.Level, ErrNewerFormat, version.String(), version.Level)
}

// admitLevel refuses a command of a level that the cluster has not reached. The state machine cannot
// do that, as an older node stops at a command that it cannot read, even one that is refused.
func (s *Store) admitLevel(ctx context.Context, level uint32) error {
	if level <= max(s.View().Level(), firstLevel) {
		return nil
	}
	view, err := s.Sync(ctx)
	if err == nil && level > view.Level() {
		return refuse(ErrInvalid, "it needs level %d, and the cluster is at level %d: see quire cluster upgrade finalize", level, view.Level())
	}
	return err
}
