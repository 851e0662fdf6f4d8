package raftmeta

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"iter"

	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/internal/metapb"
)

// A snapshot is written and read one record at a time. Numbers are big-endian.
//
//	"QMET" | version (4) | SnapshotHeader | nodes | topics | chains | ledgers | groups |
//	tenants | namespaces | users | ACLs | quotas | aliases | registries | schemas | subjects | objects
//
// Each record is framed as
//
//	length (4) | CRC-32C of the message (4) | message
const (
	snapshotMagic   = "QMET"
	snapshotVersion = 1
	frameBytes      = 8
)

func writeSnapshot(to io.Writer, v *View) error { return writeDatedSnapshot(to, v, 0) }

func writeDatedSnapshot(to io.Writer, v *View, takenAtMs int64) error {
	w := snapshotWriter{out: bufio.NewWriter(to), scratch: make([]byte, frameBytes)}
	w.write(binary.BigEndian.AppendUint32([]byte(snapshotMagic), snapshotVersion))
	w.record(&metapb.SnapshotHeader{
		Index:   v.index,
		Cluster: v.cluster,
		Nodes:   uint64(v.nodes.len()),
		Topics:  uint64(v.topics.len()),
		Chains:  uint64(v.chains.len()),
		Ledgers: uint64(v.ledgers.len()),
		Groups:  uint64(v.groups.len()),

		Tenants:    uint64(v.tenants.len()),
		Namespaces: uint64(v.namespaces.len()),
		Users:      uint64(v.users.len()),
		Acls:       uint64(v.acls.len()),
		Quotas:     uint64(v.quotas.len()),
		Aliases:    uint64(v.aliases.len()),

		Registries: uint64(v.registries.len()),
		Schemas:    uint64(v.schemas.len()),
		Subjects:   uint64(v.subjects.len()),
		Objects:    uint64(v.objects.len()),
		TakenAtMs:  takenAtMs,
	})
	writeRecords(&w, v.nodes.all())
	for topic := range v.topics.all() {
		stored := copyTopic(topic)
		stored.Policy = nil
		w.record(stored)
	}
	writeRecords(&w, v.chains.all())
	writeRecords(&w, v.ledgers.all())
	writeRecords(&w, v.groups.all())
	writeRecords(&w, v.tenants.all())
	writeRecords(&w, v.namespaces.all())
	writeRecords(&w, v.users.all())
	writeRecords(&w, v.acls.all())
	writeRecords(&w, v.quotas.all())
	writeRecords(&w, v.aliases.all())
	writeRecords(&w, v.registries.all())
	writeRecords(&w, v.schemas.all())
	writeRecords(&w, v.subjects.all())
	writeRecords(&w, v.objects.all())
	if w.err != nil {
		return w.err
	}
	return w.out.Flush()
}

func writeRecords[M proto.Message](w *snapshotWriter, records iter.Seq[M]) {
	for record := range records {
		w.record(record)
	}
}

// snapshotWriter does nothing after its first error.
type snapshotWriter struct {
	out     *bufio.Writer
	scratch []byte
	err     error
}

func (w *snapshotWriter) write(data []byte) {
	if w.err == nil {
		_, w.err = w.out.Write(data)
	}
}

func (w *snapshotWriter) record(message proto.Message) {
	if w.err != nil {
		return
	}
	framed, err := proto.MarshalOptions{Deterministic: true}.MarshalAppend(w.scratch[:frameBytes], message)
	if err != nil {
		w.err = err
		return
	}
	binary.BigEndian.PutUint32(framed, uint32(len(framed)-frameBytes))
	binary.BigEndian.PutUint32(framed[4:], crc32.Checksum(framed[frameBytes:], castagnoli))
	w.write(framed)
	w.scratch = framed
}

func readSnapshot(from io.Reader) (*state, error) {
	s, _, err := readDatedSnapshot(from, "the metadata snapshot")
	return s, err
}

func readDatedSnapshot(from io.Reader, what string) (_ *state, takenAtMs int64, _ error) {
	r := snapshotReader{in: bufio.NewReader(from)}
	var start [len(snapshotMagic) + 4]byte
	if _, err := io.ReadFull(r.in, start[:]); err != nil {
		return nil, 0, damaged(what, err)
	}
	version := binary.BigEndian.Uint32(start[len(snapshotMagic):])
	if string(start[:len(snapshotMagic)]) != snapshotMagic || version == 0 {
		return nil, 0, damaged(what, errors.New("it does not start as one"))
	}
	if version > snapshotVersion {
		return nil, 0, newerFormat(what)
	}
	var header metapb.SnapshotHeader
	if err := r.record(&header); err != nil {
		return nil, 0, damaged(what, err)
	}
	if header.Cluster == nil {
		return nil, 0, damaged(what, errors.New("it names no cluster"))
	}
	// A later level may have fields and sections that this build would drop, or take for damage.
	if err := checkLevel(header.Cluster); err != nil {
		return nil, 0, fmt.Errorf("in %s, %w", what, err)
	}
	s, err := r.state(&header)
	if err != nil {
		return nil, 0, damaged(what, err)
	}
	return s, header.TakenAtMs, nil
}

// snapshotReader does nothing after its first error.
type snapshotReader struct {
	in      *bufio.Reader
	scratch bytes.Buffer
	err     error
}

func (r *snapshotReader) state(header *metapb.SnapshotHeader) (*state, error) {
	s := newState()
	s.index, s.ownersIndex, s.cluster = header.Index, header.Index, header.Cluster
	readRecords(r, header.Nodes, func(node *metapb.Node) { s.nodes.set(node.Id, node) })
	readRecords(r, header.Topics, func(topic *metapb.Topic) {
		if _, err := parseTopicID(topic.Id); err != nil {
			r.err = fmt.Errorf("topic %q has no id", topic.Name)
			return
		}
		s.putTopic(topic)
	})
	readRecords(r, header.Chains, func(chain *metapb.Chain) {
		if chain.TopicId = r.sharedID(s, chain.TopicId); r.err == nil {
			s.chains.set(chain.ID(), chain)
		}
	})
	readRecords(r, header.Ledgers, func(ledger *metapb.Ledger) {
		ledger.TopicId = r.sharedID(s, ledger.TopicId)
		s.ledgers.set(ledger.Id, ledger)
	})
	readRecords(r, header.Groups, func(g *metapb.GroupSettings) { s.groups.set(scopedName{g.Namespace, g.Group}, g) })
	r.access(s, header)
	readRecords(r, header.Registries, func(registry *metapb.Registry) { s.registries.set(registry.Namespace, registry) })
	readRecords(r, header.Schemas, s.putSchema)
	readRecords(r, header.Subjects, s.putSubject)
	readRecords(r, header.Objects, s.putObject)
	if r.err != nil {
		return nil, r.err
	}
	if _, err := r.in.ReadByte(); !errors.Is(err, io.EOF) {
		return nil, errors.New("it goes on after its last record")
	}
	return s, nil
}

func (r *snapshotReader) access(s *state, header *metapb.SnapshotHeader) {
	s.accessIndex = header.Index
	readRecords(r, header.Tenants, func(t *metapb.Tenant) { s.tenants.set(t.Name, t) })
	readRecords(r, header.Namespaces, s.storeNamespace)
	readRecords(r, header.Users, func(u *metapb.User) { s.users.set(scopedName{u.Namespace, u.Name}, u) })
	readRecords(r, header.Acls, func(a *metapb.Acl) { s.acls.set(keyOfACL(a.Namespace, a), a) })
	readRecords(r, header.Quotas, func(q *metapb.ClientQuota) { s.quotas.set(quotaKey{q.Namespace, q.Entity()}, q) })
	readRecords(r, header.Aliases, func(a *metapb.Alias) {
		if a.TopicId = r.sharedID(s, a.TopicId); r.err == nil {
			s.putAlias(a, s.Topic(metapb.TopicID(a.TopicId)))
		}
	})
}

// sharedID returns the topic's own copy of its id, so that its records need none each.
func (r *snapshotReader) sharedID(s *state, raw []byte) []byte {
	id, err := parseTopicID(raw)
	topic := s.Topic(id)
	if err != nil || topic == nil {
		r.err = fmt.Errorf("a record names the absent topic %x", raw)
	}
	return topic.GetId()
}

func readRecords[T any, M interface {
	*T
	proto.Message
}](r *snapshotReader, count uint64, keep func(M)) {
	for ; count > 0 && r.err == nil; count-- {
		message := M(new(T))
		if r.err = r.record(message); r.err == nil {
			keep(message)
		}
	}
}

func (r *snapshotReader) record(message proto.Message) error {
	var frame [frameBytes]byte
	if _, err := io.ReadFull(r.in, frame[:]); err != nil {
		return err
	}
	// The buffer grows with the bytes that arrive, not with the length claimed.
	r.scratch.Reset()
	if _, err := io.CopyN(&r.scratch, r.in, int64(binary.BigEndian.Uint32(frame[:]))); err != nil {
		return err
	}
	if crc32.Checksum(r.scratch.Bytes(), castagnoli) != binary.BigEndian.Uint32(frame[4:]) {
		return errChecksum
	}
	return proto.Unmarshal(r.scratch.Bytes(), message)
}
