package raftmeta

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/quiremq/quire/internal/metapb"
)

func plannedRegistry(v *View, namespace string, c *metapb.ChangeRegistry) *metapb.ChangeRegistry {
	c.Namespace, c.Incarnation, c.Revision, c.Token = namespace, v.Incarnation(namespace), v.Registry(namespace).GetRevision(), v.index
	return c
}

// withVersions gives a subject a version for each id. A negative one is deleted.
func withVersions(name string, schema *metapb.Schema, ids ...int32) *metapb.ChangeRegistry {
	subject := &metapb.Subject{Name: name}
	for i, id := range ids {
		subject.Versions = append(subject.Versions, &metapb.Subject_Version{Number: int32(i + 1), Id: max(id, -id), Deleted: id < 0})
	}
	return &metapb.ChangeRegistry{Subject: subject, Schema: schema}
}

// schemaWith shares its GUID and its fingerprint with some others.
func schemaWith(id int32, referredTo ...string) *metapb.Schema {
	schema := &metapb.Schema{Id: id, Guid: []byte{byte(id % 2)}, Fingerprint: []byte{byte(id % 3)}, Text: fmt.Sprint("text ", id)}
	for _, subject := range referredTo {
		schema.References = append(schema.References, &metapb.Schema_Reference{Name: subject, Subject: subject, Version: 1})
	}
	return schema
}

func (f *fixture) changeSchemas(namespace string, c *metapb.ChangeRegistry) {
	f.tb.Helper()
	f.must(plannedRegistry(&f.View, namespace, c))
	check(f.tb, checkRegistries(&f.View))
}

func TestARegistrysChangeIsKnownByItsTokenAndBoundToItsRevision(t *testing.T) {
	f := newFixture(t).addProd()
	add, rival := plannedRegistry(&f.View, prod, withVersions("a", schemaWith(1), 1)), plannedRegistry(&f.View, prod, withVersions("b", schemaWith(1), 1))
	rival.Token++
	f.changeSchemas(DefaultNamespace, withVersions("a", schemaWith(1), 1))
	f.must(add)
	f.unchanged(ErrConflict, rival)
	f.changeSchemas(prod, withVersions("a", nil))
	f.unchanged(ErrConflict, add) // A late retry must not bring the schema back.
	equal(t, "the last id, once its schema is gone", f.Registry(prod).LastId, 1)

	// A namespace that is created again is at its first revision again.
	f.change(prod, &metapb.ChangeNamespace{Delete: true})
	f.unchanged(ErrNotFound, add)
	f.change(prod, withPolicy(&metapb.NamespacePolicy{}))
	f.unchanged(ErrNotFound, add)
}

func TestEveryVersionNeedsASchemaAndEverySchemaAVersion(t *testing.T) {
	f := newFixture(t).addProd()
	f.changeSchemas(prod, withVersions("a", schemaWith(1), 1))
	disordered := withVersions("a", nil, 1, 1)
	slices.Reverse(disordered.Subject.Versions)
	for _, c := range []*metapb.ChangeRegistry{
		{}, disordered, withVersions("b", nil, 2), withVersions("b", schemaWith(2), 1), withVersions("b", schemaWith(1), 1),
		withVersions("a", nil, slices.Repeat([]int32{1}, maxVersions+1)...),
	} {
		f.unchanged(ErrInvalid, plannedRegistry(&f.View, prod, c))
	}
	f.unchanged(ErrInvalid, plannedRegistry(&f.View, DefaultNamespace, withVersions("a", nil, 1)))

	f.changeSchemas(prod, withVersions("b", nil, -1))
	f.changeSchemas(prod, withVersions("a", nil))
	equal(t, "a deleted version keeps its schema", f.Schema(prod, 1) != nil, true)
	f.changeSchemas(prod, withVersions("b", nil))
	equal(t, "the bytes that are left", f.schemaBytes, 0)
}

// The commands are applied as they are, since the fixture would copy their texts.
func TestSchemasAreBoundedInANamespaceAndInACluster(t *testing.T) {
	f, text := newFixture(t).addProd(), strings.Repeat("x", 1<<20)
	apply := func(namespace string, c *metapb.ChangeRegistry) error {
		_, err := f.apply(f.index+1, &metapb.Command{Kind: &metapb.Command_ChangeRegistry{ChangeRegistry: plannedRegistry(&f.View, namespace, c)}})
		return err
	}
	fill := func(namespace string) (stored int32, refusal string) {
		for id := int32(1); id < 100; id++ {
			if err := apply(namespace, withVersions(fmt.Sprint(id), &metapb.Schema{Id: id, Text: text}, id)); err != nil {
				is(t, err, ErrInvalid)
				return f.Registry(namespace).GetLastId(), err.Error()
			}
		}
		return 0, ""
	}
	namespaces := []string{"acme/a", "acme/b", "acme/c", "acme/d"}
	for _, namespace := range namespaces {
		f.change(namespace, withPolicy(&metapb.NamespacePolicy{}))
	}
	for _, namespace := range namespaces {
		stored, refusal := fill(namespace)
		equal(t, refusal, stored == 63 && strings.Contains(refusal, "a namespace's"), true)
	}
	stored, refusal := fill(prod)
	equal(t, refusal, stored == 3 && strings.Contains(refusal, "a cluster's"), true)
	check(t, apply("acme/a", withVersions("1", nil)))
	check(t, apply(prod, withVersions("4", &metapb.Schema{Id: 4, Text: text}, 4)))
	check(t, checkRegistries(&f.View))
}

func TestChangeRegistryPlansAgainAfterAConflict(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		next := func(name string, v *View) *metapb.ChangeRegistry {
			id := v.Registry(DefaultNamespace).GetLastId() + 1
			return withVersions(name, schemaWith(id), id)
		}
		plans := 0
		check(t, r.ChangeRegistry(t.Context(), DefaultNamespace, func(v *View) (*metapb.ChangeRegistry, error) {
			if plans++; plans == 1 {
				check(t, r.ChangeRegistry(t.Context(), DefaultNamespace, func(v *View) (*metapb.ChangeRegistry, error) { return next("rival", v), nil }))
			}
			return next("own", v), nil
		}))
		equal(t, "plans", plans, 2)
		equal(t, "the rival has the first id", r.View().SubjectHas(DefaultNamespace, "rival", 1) && r.View().SubjectHas(DefaultNamespace, "own", 2), true)
	})
}

// randomRegistryCommand draws from so few ids and names that they meet.
func randomRegistryCommand(t *rapid.T, v *View) proto.Message {
	small := func(most int32) int32 { return rapid.Int32Range(0, most).Draw(t, "n") }
	name := rapid.SampledFrom([]string{"", "a", "ab"})
	namespace := rapid.SampledFrom([]string{prod, DefaultNamespace}).Draw(t, "namespace")
	switch small(19) {
	case 18:
		return planned(v, prod, &metapb.ChangeNamespace{Delete: true})
	case 19:
		return planned(v, prod, withPolicy(&metapb.NamespacePolicy{}))
	}
	var added *metapb.Schema
	ids := rapid.SliceOfN(rapid.Int32Range(-4, 4), 0, 3).Draw(t, "ids")
	for _, id := range ids {
		if id = max(id, -id); v.Schema(namespace, id) == nil {
			added = schemaWith(id, rapid.SliceOfN(name, 0, 2).Draw(t, "references")...)
		}
	}
	c := plannedRegistry(v, namespace, withVersions(name.Draw(t, "subject"), added, ids...))
	c.Subject.Mode, c.Revision = metapb.Subject_Mode(small(1)), c.Revision-uint64(small(9)/9)
	if small(2) == 2 {
		c.Subject.Config = &metapb.SubjectConfig{Alias: "other"}
	}
	return c
}

// checkRegistries works out anew what the view derives from its subjects and schemas.
func checkRegistries(v *View) error {
	sizes, live, total, referrers := map[string]int{}, map[useKey]bool{}, 0, map[schemaKey]bool{}
	for subject := range v.subjects.all() {
		sizes[subject.Namespace] += bytesOfSubject(subject)
		for _, version := range subject.Versions {
			key := useKey{subject.Namespace, version.Id, subject.Name}
			if live[key] = live[key] || !version.Deleted; v.Schema(subject.Namespace, version.Id) == nil {
				return fmt.Errorf("a version of %v has no schema", subject)
			}
		}
	}
	for key, isLive := range live {
		if use := v.uses.get(key); use == nil || *use != (SchemaUse{key.subject, isLive}) {
			return fmt.Errorf("the use %v is stored as %v", key, use)
		}
	}
	for schema := range v.schemas.all() {
		in := schema.Namespace
		sizes[in] += bytesOfSchema(schema)
		found := count(v.SchemaUses(in, schema.Id)) > 0 && schema.Id <= v.Registry(in).GetLastId() &&
			slices.Contains(slices.Collect(v.SchemasWithGUID(in, schema.Guid)), schema) &&
			slices.Contains(slices.Collect(v.SchemasWithFingerprint(in, schema.Fingerprint)), schema)
		for _, r := range schema.References {
			referrers[schemaKey{in, r.Subject, schema.Id}] = true
			found = found && slices.Contains(slices.Collect(v.SchemasReferringTo(in, r.Subject)), schema)
		}
		if !found {
			return fmt.Errorf("schema %d of %s has no version, or is missing from a table", schema.Id, in)
		}
	}
	for registry := range v.registries.all() {
		counted := (&state{*v}).bytesOfRegistry(registry.Namespace)
		if total += counted; v.Namespace(registry.Namespace) == nil || counted != sizes[registry.Namespace] {
			return fmt.Errorf("registry %v has outlived its namespace, or counts %d bytes for %d", registry, counted, sizes[registry.Namespace])
		}
		delete(sizes, registry.Namespace)
	}
	if all := v.schemas.len(); len(sizes) > 0 || total != v.schemaBytes || v.byGUID.len() != all || v.byFingerprint.len() != all ||
		v.uses.len() != len(live) || v.referrers.len() != len(referrers) {
		return errors.New("something of a subject or a schema is left over")
	}
	return nil
}

func TestASnapshotRestoresWhatFollowsFromSchemas(t *testing.T) {
	data, _ := sampleSnapshot(t)
	restored, err := readSnapshot(bytes.NewReader(data))
	check(t, err)
	check(t, checkRegistries(&restored.View))
	equal(t, "the referrers", count(restored.SchemasReferringTo(DefaultNamespace, "a")), 1)
	equal(t, "the deleted version", restored.SubjectHas(DefaultNamespace, "b", 2), false)
	equal(t, "the live version", restored.SubjectHas(DefaultNamespace, "b", 1), true)
}
