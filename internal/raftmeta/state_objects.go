package raftmeta

import "github.com/quiremq/quire/internal/metapb"

func (s *state) dispatchTiering(command *metapb.Command) error {
	switch c := command.Kind.(type) {
	case *metapb.Command_BindStore:
		return s.bindStore(c.BindStore)
	case *metapb.Command_BeginObject:
		return s.beginObject(c.BeginObject)
	case *metapb.Command_CommitObject:
		return s.commitObject(c.CommitObject)
	case *metapb.Command_DropObjects:
		s.dropObjects(c.DropObjects)
	case *metapb.Command_EvictLedgers:
		s.evictLedgers(c.EvictLedgers)
	case *metapb.Command_OffloadTopic:
		return s.offloadTopic(c.OffloadTopic)
	default:
		return refuse(ErrInvalid, "it is empty")
	}
	return nil
}

func (s *state) bindStore(c *metapb.BindStore) error {
	switch {
	case c.Store == 0:
		return refuse(ErrInvalid, "a store needs an id")
	case c.Store == s.ObjectStore():
		return nil
	case c.Previous != s.ObjectStore() || s.ObjectCount() > 0:
		return refuse(ErrConflict, "the cluster has another object store")
	}
	s.cluster = copyCluster(s.cluster)
	s.cluster.ObjectStore = c.Store
	return nil
}

func (s *state) beginObject(c *metapb.BeginObject) error {
	switch {
	case c.Token == 0 || c.Writer == 0:
		return refuse(ErrInvalid, "an object needs a writer and a token")
	case c.Store == 0 || c.Store != s.ObjectStore():
		return refuse(ErrConflict, "the cluster has another object store")
	}
	for upload := range s.Uploads() {
		if upload.Token == c.Token {
			return nil
		}
	}
	if err := s.checkLedgerIDsLeft(); err != nil {
		return err
	}
	s.putObject(&metapb.Object{Id: s.takeID(), State: metapb.Object_UPLOADING, Writer: c.Writer, Token: c.Token})
	return nil
}

func (s *state) commitObject(c *metapb.CommitObject) error {
	stored := s.Object(c.Object)
	for _, p := range c.Placements {
		if o := p.Offload; o.GetObject() != c.Object || o.GetIndexBytes() <= 0 || o.Offset < 0 || o.BlockBytes < 0 || o.Offset+o.Bytes() > c.Bytes {
			return refuse(ErrInvalid, "ledger %d does not lie within object %d", p.Ledger, c.Object)
		}
	}
	switch {
	case c.Bytes <= 0:
		return refuse(ErrInvalid, "an object cannot be empty")
	case stored.GetBytes() == c.Bytes:
		return nil
	case stored.GetState() != metapb.Object_UPLOADING:
		return refuse(ErrConflict, "the upload of object %d was abandoned", c.Object)
	}
	object := &metapb.Object{Id: c.Object, State: metapb.Object_DEAD, Bytes: c.Bytes}
	for _, p := range c.Placements {
		object.PlacedBytes += p.Offload.Bytes()
		ledger := s.Ledger(p.Ledger)
		if ledger.GetState() != metapb.Ledger_CLOSED || ledger.Offload.GetObject() != p.Replaces || p.Replaces == c.Object ||
			s.Chain(ledger.Chain()).LastLedger() == ledger.Id {
			continue
		}
		s.vacate(ledger.Offload)
		ledger = copyLedger(ledger)
		ledger.Offload = p.Offload
		s.putLedger(ledger)
		object.State, object.LiveBytes = metapb.Object_STORED, object.LiveBytes+p.Offload.Bytes()
	}
	s.putObject(object)
	return nil
}

func (s *state) dropObjects(c *metapb.DropObjects) {
	for _, id := range c.Abandoned {
		if s.uploads.get(id) != nil {
			s.putObject(&metapb.Object{Id: id, State: metapb.Object_DEAD})
		}
	}
	for _, id := range c.Deleted {
		if s.dead.get(id) != nil {
			s.dead.delete(id)
			s.objects.delete(id)
		}
	}
}

func (s *state) evictLedgers(c *metapb.EvictLedgers) {
	for _, id := range c.Ledgers {
		if ledger := s.Ledger(id); ledger.GetOffload() != nil && ledger.Offload.Object == c.Object && !ledger.Evicted() {
			ledger = copyLedger(ledger)
			ledger.Fragments, ledger.Targets, ledger.Short = []*metapb.Fragment{{FirstPosition: ledger.FirstPosition()}}, nil, false
			s.putLedger(ledger)
		}
	}
}

func (s *state) offloadTopic(c *metapb.OffloadTopic) error {
	topic, err := s.existingTopic(c.TopicId)
	if err != nil {
		return err
	}
	if c.Before > s.NextLedgerID() {
		return refuse(ErrInvalid, "ledger %d does not exist yet", c.Before-1)
	}
	topic = copyTopic(topic)
	if topic.OffloadBefore = max(topic.OffloadBefore, c.Before); c.Evict {
		topic.EvictBefore = max(topic.EvictBefore, c.Before)
	}
	s.putTopic(topic)
	return nil
}

func (s *state) putObject(object *metapb.Object) {
	s.objects.set(object.Id, object)
	s.uploads.delete(object.Id)
	switch object.State {
	case metapb.Object_UPLOADING:
		s.uploads.set(object.Id, object)
	case metapb.Object_DEAD:
		s.dead.set(object.Id, object)
	}
}

// removeLedger is for one that may be in an object.
func (s *state) removeLedger(id uint64) {
	s.vacate(s.Ledger(id).GetOffload())
	s.ledgers.delete(id)
}

// vacate gives up a place, which may be nil. An object dies with its last ledger.
func (s *state) vacate(place *metapb.Offload) {
	if place == nil {
		return
	}
	stored := s.Object(place.Object)
	object := &metapb.Object{Id: stored.Id, State: stored.State, Bytes: stored.Bytes, PlacedBytes: stored.PlacedBytes, LiveBytes: stored.LiveBytes - place.Bytes()}
	if object.LiveBytes == 0 {
		object.State = metapb.Object_DEAD
	}
	s.putObject(object)
}
