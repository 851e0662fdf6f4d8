package schema

import (
	"cmp"
	"iter"
	"slices"

	"github.com/google/uuid"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// shelf is one namespace's registry in one view, whoever asks.
type shelf struct {
	view      *raftmeta.View
	namespace string
	parsed    *cache
}

func (s shelf) subject(name string) *metapb.Subject { return s.view.Subject(s.namespace, name) }
func (s shelf) schema(id int32) *metapb.Schema      { return s.view.Schema(s.namespace, id) }

// target returns the subject that a name stands for. An alias of an alias is not followed.
func (s shelf) target(name string) string {
	return cmp.Or(s.subject(name).GetConfig().GetAlias(), name)
}

// draftOf returns a copy of a subject, or a new one. Its versions may be replaced, but not written to.
func (s shelf) draftOf(name string) *metapb.Subject {
	stored := s.subject(name)
	return &metapb.Subject{Name: name, Versions: slices.Clone(stored.GetVersions()), Config: stored.GetConfig(), Mode: stored.GetMode()}
}

// referrers yields the schemas that refer to the chosen versions of a subject.
func (s shelf) referrers(subject *metapb.Subject, chosen func(*metapb.Subject_Version) bool) iter.Seq[*metapb.Schema] {
	refers := func(r *metapb.Schema_Reference) bool {
		if r.Subject != subject.Name {
			return false
		}
		version := versionOf(subject, r.Version, All)
		return version != nil && chosen(version)
	}
	return func(yield func(*metapb.Schema) bool) {
		for schema := range s.view.SchemasReferringTo(s.namespace, subject.Name) {
			if slices.ContainsFunc(schema.References, refers) && !yield(schema) {
				return
			}
		}
	}
}

// Filter chooses among versions by whether they are deleted.
type Filter uint8

// A version that is deleted, but not permanently, still gives its schema to readers.
const (
	Live Filter = iota
	All
	Deleted
)

func (f Filter) admits(v *metapb.Subject_Version) bool {
	return f == All || v.Deleted == (f == Deleted)
}

// versionsOf returns a new slice. The subject may be nil.
func versionsOf(subject *metapb.Subject, filter Filter) []*metapb.Subject_Version {
	return slices.DeleteFunc(slices.Clone(subject.GetVersions()), func(v *metapb.Subject_Version) bool { return !filter.admits(v) })
}

// versionOf returns nil if the subject, which may be nil, has no such version.
func versionOf(subject *metapb.Subject, number int32, filter Filter) *metapb.Subject_Version {
	versions := subject.GetVersions()
	if number == Latest {
		for _, version := range slices.Backward(versions) {
			if filter.admits(version) {
				return version
			}
		}
	} else if at, found := placeOf(versions, number); found && filter.admits(versions[at]) {
		return versions[at]
	}
	return nil
}

func placeOf(versions []*metapb.Subject_Version, number int32) (at int, found bool) {
	return slices.BinarySearchFunc(versions, number, func(v *metapb.Subject_Version, number int32) int { return cmp.Compare(v.Number, number) })
}

// GUID returns a schema's as text.
func GUID(schema *metapb.Schema) string { return uuid.UUID(schema.Guid).String() }
