package fetchsession

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
)

// The epochs of a full request, which opens a session or wants none.
const (
	initialEpoch = 0
	finalEpoch   = -1
)

// The versions of Fetch that brought sessions, and topic ids.
const (
	sessionsSince = 7
	topicIDsSince = 13
)

// Topics is the broker's topics, as the caller sees them.
type Topics interface {
	// Log returns nil unless this broker owns the partition.
	Log(key Key) Log
	// Name returns "" if there is no such topic.
	Name(id [16]byte) string
	// Exists reports whether the topic that now has the name has the partition.
	Exists(name string, index int32) bool
}

// Poll is one Fetch request on its way through the cache.
type Poll struct {
	cache *Cache
	req   *kmsg.FetchRequest
	owner auth.Principal
	// session is nil for a full request.
	session *session
	bell    <-chan struct{}
	opening bool
}

// Begin applies a request to its session, if it has one. The error is for the
// reply as a whole. To all but its owner, a session does not exist.
func (c *Cache) Begin(req *kmsg.FetchRequest, owner auth.Principal, now time.Time) (Poll, *kerr.Error) {
	poll := Poll{cache: c, req: req, owner: owner}
	if req.Version < sessionsSince || req.SessionID == 0 && req.SessionEpoch == finalEpoch {
		return poll, nil
	}
	s := c.find(req.SessionID)
	if s != nil && s.owner != owner {
		s = nil
	}
	if req.SessionEpoch == initialEpoch || req.SessionEpoch == finalEpoch {
		if s != nil {
			c.drop(s)
		}
		poll.opening = req.SessionEpoch == initialEpoch
		return poll, nil
	}
	if s == nil {
		return poll, kerr.FetchSessionIDNotFound
	}
	size, refusal := s.accept(req)
	switch {
	case refusal != nil:
		return poll, refusal
	case size == 0:
		c.drop(s)
		return poll, nil
	}
	evicted, ok := c.touch(s, size, now)
	if closeAll(evicted); !ok {
		c.drop(s)
		return poll, kerr.FetchSessionIDNotFound
	}
	poll.session, poll.bell = s, s.alarm.newBell()
	return poll, nil
}

func (s *session) accept(req *kmsg.FetchRequest) (size int, refusal *kerr.Error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case req.SessionEpoch != s.epoch:
		return 0, kerr.InvalidFetchSessionEpoch
	case s.byID != (req.Version >= topicIDsSince):
		return 0, kerr.FetchSessionTopicIDError
	}
	s.askLocked(req.Topics)
	s.forgetLocked(req.ForgottenTopics)
	s.epoch = nextEpoch(s.epoch)
	return s.weight, nil
}

// HasPartitions reports whether there is something to wait for, even if Due names nothing.
func (p *Poll) HasPartitions() bool { return p.session != nil || len(p.req.Topics) > 0 }

// Stirred delivers once a partition that Due left out has changed.
func (p *Poll) Stirred() <-chan struct{} { return p.bell }

// Due returns a request for the partitions that have to be read now, which with
// all is each of the session's. The metadata's version must be taken before that read.
func (p *Poll) Due(metadataVersion uint64, all bool, now time.Time) *kmsg.FetchRequest {
	s := p.session
	if s == nil {
		return p.req
	}
	due := *p.req
	due.Topics = nil
	s.mu.Lock()
	defer s.mu.Unlock()
	if !p.supersededLocked() {
		s.wakeChangedLocked(metadataVersion, all || !p.allowsSleep(), now)
		due.Topics = s.dueLocked()
	}
	return &due
}

// allowsSleep is false for a request that waits for many bytes. Sleepers count
// none, so it would be read again for each partition that gained a few.
func (p *Poll) allowsSleep() bool { return p.req.MinBytes <= 1 }

func (p *Poll) supersededLocked() bool { return p.session.epoch != nextEpoch(p.req.SessionEpoch) }

// Finish takes the reply to the last request that Due returned, and cuts it down
// to what the client does not know. No partition with records is left out or
// moved. After an error the reply must not be sent.
func (p *Poll) Finish(resp *kmsg.FetchResponse, topics Topics, now time.Time) *kerr.Error {
	if p.opening {
		resp.SessionID = p.open(resp, topics, now)
	}
	s := p.session
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if resp.SessionID = p.req.SessionID; p.supersededLocked() {
		return kerr.InvalidFetchSessionEpoch
	}
	for i := range resp.Topics {
		t := &resp.Topics[i]
		news := t.Partitions[:0]
		for j := range t.Partitions {
			read := &t.Partitions[j]
			if p.settleLocked(s.partitions[Key{t.Topic, t.TopicID, read.Partition}], read, topics) {
				news = append(news, *read)
			}
		}
		t.Partitions = news
	}
	resp.Topics = slices.DeleteFunc(resp.Topics, func(t kmsg.FetchResponseTopic) bool { return len(t.Partitions) == 0 })
	s.awake = slices.DeleteFunc(s.awake, func(p *partition) bool { return !p.awake })
	return nil
}

// settleLocked reports whether the client must be told of what was read.
func (p *Poll) settleLocked(known *partition, read *kmsg.FetchResponseTopicPartition, topics Topics) (news bool) {
	s := p.session
	news = known.learn(read, topics)
	switch {
	case len(read.RecordBatches) > 0:
		s.rotateLocked(known)
	case !isAlert(read) && known.offset == read.HighWatermark && p.allowsSleep() && !s.closed:
		known.trySleep(topics.Log(known.Key))
	}
	return news
}

// open returns the id of a new session, or 0 if it finds no room.
func (p *Poll) open(resp *kmsg.FetchResponse, topics Topics, now time.Time) int32 {
	size := 0
	for i := range p.req.Topics {
		t := &p.req.Topics[i]
		size += len(t.Partitions) * (&Key{Topic: t.Topic}).weight()
	}
	// Room comes first, as a client that gets none asks again with every request.
	s := &session{owner: p.owner, byID: p.req.Version >= topicIDsSince}
	s.mu.Lock()
	evicted, ok := p.cache.add(s, size, now)
	if ok {
		s.fillLocked(p.req, resp, topics)
	}
	s.mu.Unlock()
	closeAll(evicted)
	return s.id
}

func (s *session) fillLocked(req *kmsg.FetchRequest, resp *kmsg.FetchResponse, topics Topics) {
	s.epoch, s.partitions = nextEpoch(initialEpoch), make(map[Key]*partition)
	s.askLocked(req.Topics)
	var unknownIDs, unknownPartitions []*partition
	for i := range resp.Topics {
		t := &resp.Topics[i]
		for j := range t.Partitions {
			read := &t.Partitions[j]
			p := s.partitions[Key{t.Topic, t.TopicID, read.Partition}]
			p.learn(read, topics)
			switch read.ErrorCode {
			case kerr.UnknownTopicID.Code:
				unknownIDs = append(unknownIDs, p)
			case kerr.UnknownTopicOrPartition.Code:
				unknownPartitions = append(unknownPartitions, p)
			}
		}
	}
	// As in Kafka, a session starts in the order of its first reply, which ends with these.
	for _, p := range slices.Concat(unknownIDs, unknownPartitions) {
		s.rotateLocked(p)
	}
}

// isAlert is true of what is repeated in every reply, until the client acts on it.
func isAlert(read *kmsg.FetchResponseTopicPartition) bool {
	return read.ErrorCode != 0 || read.DivergingEpoch.Epoch >= 0
}

// learn notes what the client is about to be told, and reports whether that is news.
func (p *partition) learn(read *kmsg.FetchResponseTopicPartition, topics Topics) (news bool) {
	// Like Kafka, a session tells a topic that it once knew from one that it never did.
	switch unknown := read.ErrorCode == kerr.UnknownTopicID.Code; {
	case !unknown && p.name == "" && p.session.byID:
		p.name = topics.Name(p.TopicID)
	case unknown && p.name != "" && topics.Exists(p.name, p.Index):
		read.ErrorCode = kerr.InconsistentTopicID.Code
	case unknown && p.name != "":
		read.ErrorCode = kerr.UnknownTopicOrPartition.Code
	}
	news = len(read.RecordBatches) > 0 || isAlert(read) ||
		read.HighWatermark != p.highWatermark || read.LogStartOffset != p.logStart
	p.highWatermark, p.logStart = read.HighWatermark, read.LogStartOffset
	if read.ErrorCode != 0 {
		p.highWatermark = -1 // So that the end of the error is news too.
	}
	return news
}
