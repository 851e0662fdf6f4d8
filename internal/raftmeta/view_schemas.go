package raftmeta

import (
	"cmp"
	"iter"
	"strings"

	"github.com/quiremq/quire/internal/metapb"
)

// schemaTables are the part of a view that holds the registries.
type schemaTables struct {
	registries table[string, metapb.Registry]
	subjects   table[scopedName, metapb.Subject]
	schemas    table[schemaKey, metapb.Schema]

	// The rest follows from those.
	byGUID, byFingerprint table[schemaKey, metapb.Schema]
	// referrers has each schema under the subjects that it refers to.
	referrers table[schemaKey, metapb.Schema]
	uses      table[useKey, SchemaUse]
	// registryBytes is what each registry counts for against its limit, and schemaBytes their sum.
	registryBytes table[string, int]
	schemaBytes   int
}

// schemaKey puts together the schemas that have something in common. In the table of all of them, that is nothing.
type schemaKey struct {
	namespace, common string
	id                int32
}

func (a schemaKey) less(b schemaKey) bool {
	return cmp.Or(strings.Compare(a.namespace, b.namespace), strings.Compare(a.common, b.common), cmp.Compare(a.id, b.id)) < 0
}

type useKey struct {
	namespace string
	id        int32
	subject   string
}

func (a useKey) less(b useKey) bool {
	return cmp.Or(cmp.Compare(a.id, b.id), strings.Compare(a.namespace, b.namespace), strings.Compare(a.subject, b.subject)) < 0
}

// SchemaUse says that a subject has a schema among its versions.
type SchemaUse struct {
	Subject string
	// Live is false if all such versions are deleted.
	Live bool
}

func newSchemaTables() schemaTables {
	bySchema := func() table[schemaKey, metapb.Schema] { return newTable[schemaKey, metapb.Schema](schemaKey.less) }
	return schemaTables{
		registries: newTable[string, metapb.Registry](cmp.Less[string]),
		subjects:   newTable[scopedName, metapb.Subject](scopedName.less),
		schemas:    bySchema(), byGUID: bySchema(), byFingerprint: bySchema(), referrers: bySchema(),
		uses:          newTable[useKey, SchemaUse](useKey.less),
		registryBytes: newTable[string, int](cmp.Less[string]),
	}
}

func (t *schemaTables) forkSchemas() schemaTables {
	return schemaTables{
		registries: t.registries.fork(), subjects: t.subjects.fork(), schemas: t.schemas.fork(),
		byGUID: t.byGUID.fork(), byFingerprint: t.byFingerprint.fork(), referrers: t.referrers.fork(),
		uses: t.uses.fork(), registryBytes: t.registryBytes.fork(), schemaBytes: t.schemaBytes,
	}
}

// Registry returns a namespace's.
func (v *View) Registry(namespace string) *metapb.Registry { return v.registries.get(namespace) }

// Subject returns the one with that name. The empty name has the registry's own config and mode.
func (v *View) Subject(namespace, name string) *metapb.Subject {
	return v.subjects.get(scopedName{namespace, name})
}

// Subjects yields, by name, those that start with a prefix. Some may have no version.
func (v *View) Subjects(namespace, prefix string) iter.Seq[*metapb.Subject] {
	return v.subjects.span(scopedName{namespace, prefix}, func(n scopedName) bool {
		return n.namespace == namespace && strings.HasPrefix(n.name, prefix)
	})
}

// Schema returns the one with that id.
func (v *View) Schema(namespace string, id int32) *metapb.Schema {
	return v.schemas.get(schemaKey{namespace: namespace, id: id})
}

// SchemasWithGUID yields them by id.
func (v *View) SchemasWithGUID(namespace string, guid []byte) iter.Seq[*metapb.Schema] {
	return schemasWith(v.byGUID, namespace, string(guid))
}

// SchemasWithFingerprint yields them by id.
func (v *View) SchemasWithFingerprint(namespace string, fingerprint []byte) iter.Seq[*metapb.Schema] {
	return schemasWith(v.byFingerprint, namespace, string(fingerprint))
}

// SchemasReferringTo yields, by id, those with a reference to some version of a subject.
func (v *View) SchemasReferringTo(namespace, subject string) iter.Seq[*metapb.Schema] {
	return schemasWith(v.referrers, namespace, subject)
}

func schemasWith(t table[schemaKey, metapb.Schema], namespace, common string) iter.Seq[*metapb.Schema] {
	return t.span(schemaKey{namespace: namespace, common: common}, func(k schemaKey) bool { return k.namespace == namespace && k.common == common })
}

// SchemaUses yields a schema's by subject.
func (v *View) SchemaUses(namespace string, id int32) iter.Seq[*SchemaUse] {
	return v.uses.span(useKey{namespace: namespace, id: id}, func(k useKey) bool { return k.id == id && k.namespace == namespace })
}

// SubjectHas reports whether a schema is a version of a subject that is not deleted.
func (v *View) SubjectHas(namespace, subject string, id int32) bool {
	use := v.uses.get(useKey{namespace, id, subject})
	return use != nil && use.Live
}
