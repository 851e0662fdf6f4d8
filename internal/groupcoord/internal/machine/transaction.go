package machine

import (
	"maps"
	"slices"

	"github.com/quiremq/quire/internal/groupcoord/internal/grouppb"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/serial"
)

// pendingCursor is a cursor that moves only if its transaction commits.
type pendingCursor struct {
	storedCursor
	producer int64
	serial   serial.Number
	// overtaken is set once a later commit has moved the cursor. As in Kafka, the later one stands.
	overtaken bool
}

// pendingCursors has each partition's in the order in which they were written. No list is empty.
type pendingCursors map[metapb.TopicID]map[int32][]pendingCursor

func (pc pendingCursors) has(p Partition) bool { return len(pc[p.Topic][p.Index]) > 0 }

func (pc pendingCursors) overtake(p Partition) {
	for i := range pc[p.Topic][p.Index] {
		pc[p.Topic][p.Index][i].overtaken = true
	}
}

func (pc pendingCursors) set(p Partition, list []pendingCursor) {
	switch partitions := pc[p.Topic]; {
	case len(list) == 0:
		if delete(partitions, p.Index); len(partitions) == 0 {
			delete(pc, p.Topic)
		}
	case partitions == nil:
		pc[p.Topic] = map[int32][]pendingCursor{p.Index: list}
	default:
		partitions[p.Index] = list
	}
}

// MarkerWatch watches for a transaction's end while its coordinator is asked whether it
// is open. Cursors that were stored after their marker would be pending for ever.
type MarkerWatch struct {
	key   watchKey
	ended serial.Number
}

type watchKey struct {
	group    GroupID
	producer int64
}

// WatchMarkers starts to watch a producer's markers for a group. Call Unwatch when done.
func (m *Machine) WatchMarkers(id GroupID, producer int64) *MarkerWatch {
	watch := &MarkerWatch{key: watchKey{id, producer}, ended: serial.None}
	m.watches[watch.key] = append(m.watches[watch.key], watch)
	return watch
}

// Unwatch ends the watch.
func (m *Machine) Unwatch(watch *MarkerWatch) {
	m.watches[watch.key] = slices.DeleteFunc(m.watches[watch.key], func(other *MarkerWatch) bool { return other == watch })
	if len(m.watches[watch.key]) == 0 {
		delete(m.watches, watch.key)
	}
}

// TransactionalCommit is a Commit whose cursors move only if a transaction commits.
type TransactionalCommit struct {
	Commit
	// Watch dates from before the transaction was found to be open.
	Watch  *MarkerWatch
	Serial serial.Number
}

func (in TransactionalCommit) run(s *step) {
	if !in.Serial.After(in.Watch.ended) {
		s.answer(ErrTransactionEnded)
		return
	}
	s.commit(in.Commit, true, func(topics []*grouppb.TopicCursors) *grouppb.Record {
		return cursorsProposed(&grouppb.CursorsProposed{Producer: in.Watch.key.producer, Serial: int32(in.Serial), Topics: topics})
	})
}

// EndTransaction is a transaction's marker: it moves or drops the cursors that are pending.
type EndTransaction struct {
	Group    GroupID
	Producer int64
	Serial   serial.Number
	Commit   bool
}

// run writes even if nothing is pending, as only that proves that no other owner holds something.
func (in EndTransaction) run(s *step) {
	for _, watch := range s.watches[watchKey{in.Group, in.Producer}] {
		watch.ended = serial.Latest(watch.ended, in.Serial)
	}
	ticket := s.ticket
	ended := &grouppb.TransactionEnded{Producer: in.Producer, Serial: int32(in.Serial), Commit: in.Commit}
	s.write(s.ensureGroup(in.Group), &grouppb.Record{Change: &grouppb.Record_TransactionEnded{TransactionEnded: ended}},
		func(s *step, refusal error) { s.reply(Reply{Ticket: ticket, Err: refusal}) })
}

func cursorsProposed(change *grouppb.CursorsProposed) *grouppb.Record {
	return &grouppb.Record{Change: &grouppb.Record_CursorsProposed{CursorsProposed: change}}
}

func (m *Machine) applyCursorsProposed(g *group, change *grouppb.CursorsProposed) error {
	g.markStored()
	if g.pending == nil {
		g.pending = make(pendingCursors)
	}
	for _, t := range change.Topics {
		topic, err := topicID(t.TopicId)
		if err != nil {
			return err
		}
		for _, c := range t.Cursors {
			others := slices.DeleteFunc(g.pending[topic][c.Partition], func(p pendingCursor) bool { return p.producer == change.Producer })
			g.pending.set(Partition{Topic: topic, Index: c.Partition}, append(others, pendingCursor{
				storedCursor: decodeCursor(c), producer: change.Producer, serial: serial.Number(change.Serial), overtaken: change.Overtaken,
			}))
		}
	}
	return nil
}

func (m *Machine) applyTransactionEnded(g *group, change *grouppb.TransactionEnded) {
	if g == nil {
		return
	}
	ends := func(c pendingCursor) bool {
		return c.producer == change.Producer && !c.serial.After(serial.Number(change.Serial))
	}
	for topic, partitions := range g.pending {
		for index, list := range partitions {
			i := slices.IndexFunc(list, ends)
			if i < 0 {
				continue
			}
			if change.Commit && !list[i].overtaken {
				m.subscribe(g, topic).set(index, list[i].storedCursor)
				for earlier := range i {
					list[earlier].overtaken = true
				}
			}
			g.pending.set(Partition{Topic: topic, Index: index}, slices.Delete(list, i, i+1))
		}
	}
}

// snapshotPending must follow the group's cursors, which would otherwise overtake it.
func (g *group) snapshotPending(emit func(record []byte)) {
	for _, topic := range sortedTopics(g.pending) {
		for _, index := range slices.Sorted(maps.Keys(g.pending[topic])) {
			for _, c := range g.pending[topic][index] {
				emit(encode(g.id, cursorsProposed(&grouppb.CursorsProposed{
					Producer: c.producer, Serial: int32(c.serial), Overtaken: c.overtaken,
					Topics: appendCursor(nil, Partition{Topic: topic, Index: index}, c.storedCursor),
				})))
			}
		}
	}
}
