package fetchsession

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
)

// PartitionBytes is about what a session holds for each of its partitions.
const PartitionBytes = 256

// Key names a partition as a session's requests do: by its topic's name or id, and never both.
type Key struct {
	Topic   string
	TopicID [16]byte
	Index   int32
}

// weight is 1, unless the name is longer than that of any real topic.
func (k *Key) weight() int { return 1 + len(k.Topic)/PartitionBytes }

// partition is one of a session.
type partition struct {
	Key
	session *session
	// name is what the topic's id stood for, if it was ever known.
	name string
	// rank orders the reads. A partition that has returned records goes to the back.
	rank uint64

	// What the client last asked for, and was last told.
	offset                        int64
	maxBytes                      int32
	leaderEpoch, lastFetchedEpoch int32
	highWatermark, logStart       int64

	awake, forgotten bool
	// sleptOn may still hold the partition as a sleeper, even while it is awake.
	sleptOn Log
}

type session struct {
	slot
	owner auth.Principal
	byID  bool
	alarm alarm

	mu         sync.Mutex
	epoch      int32 // that the next request must have
	partitions map[Key]*partition
	weight     int
	lastRank   uint64
	// awake are the partitions that the next read covers, and perhaps forgotten ones.
	awake []*partition
	// When all partitions were last woken, and the version of the metadata then.
	sweptAt      time.Time
	sweptVersion uint64
	closed       bool
}

func nextEpoch(epoch int32) int32 { return epoch%math.MaxInt32 + 1 }

func (s *session) askLocked(topics []kmsg.FetchRequestTopic) {
	for i := range topics {
		t := &topics[i]
		for j := range t.Partitions {
			asked := &t.Partitions[j]
			key := Key{t.Topic, t.TopicID, asked.Partition}
			p := s.partitions[key]
			if p == nil {
				p = &partition{Key: key, session: s, highWatermark: -1, logStart: -1}
				s.partitions[key] = p
				s.weight += key.weight()
				s.rotateLocked(p)
			}
			p.offset, p.maxBytes = asked.FetchOffset, asked.PartitionMaxBytes
			p.leaderEpoch, p.lastFetchedEpoch = asked.CurrentLeaderEpoch, asked.LastFetchedEpoch
			s.wakeLocked(p)
		}
	}
}

func (s *session) forgetLocked(topics []kmsg.FetchRequestForgottenTopic) {
	for _, t := range topics {
		for _, index := range t.Partitions {
			if p := s.partitions[Key{t.Topic, t.TopicID, index}]; p != nil {
				delete(s.partitions, p.Key)
				s.weight -= p.weight()
				p.forgotten = true
				p.leaveLog()
			}
		}
	}
}

func (s *session) rotateLocked(p *partition) {
	s.lastRank++
	p.rank = s.lastRank
}

// dueLocked lists the partitions that are awake, in the order of their ranks.
func (s *session) dueLocked() []kmsg.FetchRequestTopic {
	s.awake = slices.DeleteFunc(s.awake, func(p *partition) bool { return p.forgotten })
	slices.SortFunc(s.awake, func(a, b *partition) int { return cmp.Compare(a.rank, b.rank) })
	var topics []kmsg.FetchRequestTopic
	asked, first := make([]kmsg.FetchRequestTopicPartition, len(s.awake)), 0
	for i, p := range s.awake {
		a := &asked[i]
		a.Default()
		a.Partition, a.FetchOffset, a.PartitionMaxBytes = p.Index, p.offset, p.maxBytes
		a.CurrentLeaderEpoch, a.LastFetchedEpoch = p.leaderEpoch, p.lastFetchedEpoch
		if next := i + 1; next == len(asked) || s.awake[next].Topic != p.Topic || s.awake[next].TopicID != p.TopicID {
			topics = append(topics, kmsg.FetchRequestTopic{Topic: p.Topic, TopicID: p.TopicID, Partitions: asked[first:next]})
			first = next
		}
	}
	return topics
}

// close lets go of the logs. A poll that is under way goes on, with nothing asleep.
func (s *session) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for _, p := range s.partitions {
		p.leaveLog()
		s.wakeLocked(p)
	}
	s.alarm.ring(nil)
}
