package raftmeta

import (
	"slices"

	"github.com/quiremq/quire/internal/metapb"
)

// Every node holds all schemas in memory.
const (
	maxSchemaBytes, maxSchemaBytesInNamespace = 256 << 20, 64 << 20
	// maxVersions lets a subject and a schema fit in one command.
	maxVersions = 10_000

	// What the records cost beyond their texts, with their places in the tables.
	schemaOverhead, referenceOverhead, subjectOverhead, versionOverhead = 768, 192, 256, 192
)

// changeRegistry leaves the registry's rules to the proposer, who has checked them at the same revision.
func (s *state) changeRegistry(c *metapb.ChangeRegistry) error {
	stored := s.Registry(c.Namespace)
	switch {
	case c.Token == 0 || c.Subject == nil:
		return refuse(ErrInvalid, "it needs a token and a subject")
	case c.Token == stored.GetLastToken():
		return nil
	case s.Namespace(c.Namespace) == nil || s.Incarnation(c.Namespace) != c.Incarnation:
		return refuse(ErrNotFound, "namespace %q", c.Namespace)
	case c.Revision != stored.GetRevision():
		return refuse(ErrConflict, "the schemas of namespace %q have been changed meanwhile", c.Namespace)
	}
	if err := s.checkSubject(c); err != nil {
		return err
	}
	draft := &state{*s.freeze()}
	registry := &metapb.Registry{Namespace: c.Namespace, Revision: s.index, LastToken: c.Token, LastId: stored.GetLastId()}
	if c.Schema != nil {
		c.Schema.Namespace, registry.LastId = c.Namespace, max(registry.LastId, c.Schema.Id)
		draft.putSchema(c.Schema)
	}
	c.Subject.Namespace = c.Namespace
	draft.putSubject(c.Subject)
	draft.registries.set(c.Namespace, registry)
	switch {
	case draft.schemaBytes <= s.schemaBytes:
	case draft.bytesOfRegistry(c.Namespace) > maxSchemaBytesInNamespace:
		return refuse(ErrInvalid, "a namespace's schemas take at most %d MiB: delete some permanently", maxSchemaBytesInNamespace>>20)
	case draft.schemaBytes > maxSchemaBytes:
		return refuse(ErrInvalid, "a cluster's schemas take at most %d MiB: delete some permanently", maxSchemaBytes>>20)
	}
	*s = *draft
	return nil
}

// checkSubject sees to it that every version has a schema, and every schema a version.
func (s *state) checkSubject(c *metapb.ChangeRegistry) error {
	if len(c.Subject.Versions) > maxVersions {
		return refuse(ErrInvalid, "a subject has at most %d versions: delete some permanently", maxVersions)
	}
	used, last := c.Schema == nil, int32(0)
	for _, version := range c.Subject.Versions {
		isNew := c.Schema != nil && version.Id == c.Schema.Id
		if version.Number <= last || version.Id < 0 || isNew == (s.Schema(c.Namespace, version.Id) != nil) {
			return refuse(ErrInvalid, "version %d is out of order, or its id %d is not that of one schema", version.Number, version.Id)
		}
		used, last = used || isNew, version.Number
	}
	if !used {
		return refuse(ErrInvalid, "schema %d is no version of the subject", c.Schema.Id)
	}
	return nil
}

// putSubject also removes the schemas that it leaves without a version.
func (s *state) putSubject(subject *metapb.Subject) {
	namespace, key := subject.Namespace, scopedName{subject.Namespace, subject.Name}
	former := s.subjects.get(key)
	for _, version := range former.GetVersions() {
		s.uses.delete(useKey{namespace, version.Id, subject.Name})
	}
	for _, version := range subject.Versions {
		live := !version.Deleted || s.SubjectHas(namespace, subject.Name, version.Id)
		s.uses.set(useKey{namespace, version.Id, subject.Name}, &SchemaUse{subject.Name, live})
	}
	for _, version := range former.GetVersions() {
		if schema := s.Schema(namespace, version.Id); schema != nil && !s.isUsed(schema) {
			s.eachSchemaKey(schema, table[schemaKey, metapb.Schema].delete)
			s.chargeRegistry(namespace, -bytesOfSchema(schema))
		}
	}
	if len(subject.Versions) == 0 && subject.Config == nil && subject.Mode == 0 {
		s.subjects.delete(key)
		subject = nil
	} else {
		s.subjects.set(key, subject)
	}
	s.chargeRegistry(namespace, bytesOfSubject(subject)-bytesOfSubject(former))
}

func (s *state) isUsed(schema *metapb.Schema) bool {
	for range s.SchemaUses(schema.Namespace, schema.Id) {
		return true
	}
	return false
}

func (s *state) putSchema(schema *metapb.Schema) {
	s.eachSchemaKey(schema, func(t table[schemaKey, metapb.Schema], key schemaKey) { t.set(key, schema) })
	s.chargeRegistry(schema.Namespace, bytesOfSchema(schema))
}

func (s *state) eachSchemaKey(schema *metapb.Schema, visit func(table[schemaKey, metapb.Schema], schemaKey)) {
	key := func(common string) schemaKey { return schemaKey{schema.Namespace, common, schema.Id} }
	visit(s.schemas, key(""))
	visit(s.byGUID, key(string(schema.Guid)))
	visit(s.byFingerprint, key(string(schema.Fingerprint)))
	for _, reference := range schema.References {
		visit(s.referrers, key(reference.Subject))
	}
}

func (s *state) deleteRegistry(namespace string) {
	for _, subject := range slices.Collect(s.Subjects(namespace, "")) {
		s.putSubject(&metapb.Subject{Namespace: namespace, Name: subject.Name})
	}
	s.registries.delete(namespace)
	s.registryBytes.delete(namespace)
}

func (s *state) bytesOfRegistry(namespace string) int {
	if bytes := s.registryBytes.get(namespace); bytes != nil {
		return *bytes
	}
	return 0
}

func (s *state) chargeRegistry(namespace string, bytes int) {
	s.registryBytes.set(namespace, new(s.bytesOfRegistry(namespace)+bytes))
	s.schemaBytes += bytes
}

func bytesOfSchema(schema *metapb.Schema) int {
	bytes := schemaOverhead + len(schema.Text) + len(schema.Metadata) + len(schema.RuleSet)
	for _, reference := range schema.References {
		bytes += referenceOverhead + len(reference.Name) + len(reference.Subject)
	}
	return bytes
}

func bytesOfSubject(subject *metapb.Subject) int {
	if subject == nil {
		return 0
	}
	config := subject.Config
	return subjectOverhead + len(subject.Name) + len(config.GetAlias()) + len(config.GetCompatibilityGroup()) + versionOverhead*len(subject.Versions)
}
