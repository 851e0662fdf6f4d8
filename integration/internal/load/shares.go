package load

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/integration/internal/history"
)

const (
	jobTopic      = "jobs"
	jobPartitions = 3
	jobKeys       = 16
	// Members share a partition only if they outnumber the partitions.
	membersPerShareGroup = 2 * jobPartitions

	// lockDuration outlasts a takeover, or it would not show whether locks do.
	lockDuration = 3 * time.Second
	// lockSlack allows for the brokers' rounding, and for their wall clock against our monotonic one.
	lockSlack = 20 * time.Millisecond
	// deliveryLimit is the highest there is. About one delivery in eight fails, so no record is given up.
	deliveryLimit = 25

	shareSessionTimeout    = 2 * time.Second
	shareHeartbeatInterval = 250 * time.Millisecond
)

// shares is the load on share groups. Load.mu guards its history. Without Config.Shares it has no groups.
type shares struct {
	*Load
	history history.Shares
}

// newShares comes before the topics are created, so that a broker which knows them knows the groups' types.
func newShares(l *Load) *shares {
	s := &shares{Load: l}
	if !l.config.Shares {
		return s
	}
	s.history.Jobs = make([][]history.Job, jobPartitions)
	for _, kind := range []string{"shared", "key_shared"} {
		s.history.Groups = append(s.history.Groups, &history.ShareGroup{
			Name: kind, Keyed: kind == "key_shared", Lock: lockDuration - lockSlack, Partitions: make([]history.SharePartition, jobPartitions),
		})
		if err := s.configure(kind); err != nil {
			l.t.Fatalf("setting up the share group %s: %v", kind, err)
		}
	}
	return s
}

// configure sets up the group that is named after its type.
func (s *shares) configure(kind string) error {
	client := s.client()
	defer client.Close()
	resp, err := (&kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: kind,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{
			{Name: "quire.subscription.type", Value: &kind},
			{Name: "share.auto.offset.reset", Value: new("earliest")},
			{Name: "share.delivery.count.limit", Value: new(strconv.Itoa(deliveryLimit))},
			{Name: "share.record.lock.duration.ms", Value: new(fmt.Sprint(lockDuration.Milliseconds()))},
		},
	}}}).RequestWith(s.t.Context(), client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.Resources[0].ErrorCode)
}

func (s *shares) start(ctx context.Context) {
	if !s.config.Shares {
		return
	}
	stream := uint64(300)
	next := func() *rand.Rand {
		stream++
		return rand.New(rand.NewPCG(s.config.Seed, stream))
	}
	random := next()
	s.producing.Go(func() { s.write(ctx, random) })
	for _, group := range s.history.Groups {
		for seat := range membersPerShareGroup {
			random := next()
			s.watching.Go(func() {
				for life := 0; ctx.Err() == nil; life++ {
					s.live(ctx, group, fmt.Sprintf("member-%d.%d", seat, life), random)
				}
			})
		}
	}
}

// write often repeats a key at once, so that most records have one waiting behind them.
func (s *shares) write(ctx context.Context, random *rand.Rand) {
	client := s.producer(ctx)
	defer client.Close()
	for serial := int32(0); !s.stopProducing.Load() && ctx.Err() == nil; time.Sleep(2 * s.retryPause()) {
		var records []*kgo.Record
		for partition := range int32(jobPartitions) {
			key := []byte(strconv.Itoa(random.IntN(jobKeys)))
			for range 1 + random.IntN(3) {
				serial++
				records = append(records, &kgo.Record{Topic: jobTopic, Partition: partition, Key: key, Value: value(partition, history.Stamp{Serial: serial}, 4)})
			}
		}
		if !s.produceAll(ctx, client, records) {
			return
		}
		s.locked(func() {
			for _, r := range records {
				jobs := &s.history.Jobs[r.Partition]
				if r.Offset != int64(len(*jobs)) {
					s.t.Errorf("%s/%d gave offset %d after %d records", jobTopic, r.Partition, r.Offset, len(*jobs))
				}
				*jobs = append(*jobs, s.jobOf(r))
			}
		})
	}
}

func (s *shares) jobOf(r *kgo.Record) history.Job {
	return history.Job{Key: string(r.Key), Stamp: s.stampOf(r)}
}

// acceptedSince reports whether each group has fetched and accepted a record in every partition. It needs the lock.
func (s *shares) acceptedSince(start time.Duration) bool {
	for _, group := range s.history.Groups {
		for partition := range int32(jobPartitions) {
			if s.newest[writer{group.Name, partition}] <= start {
				return false
			}
		}
	}
	return true
}

// finish is called once the writes have ended. It waits for the cursors to reach the end, and the check reports those that do not.
func (s *shares) finish(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, harness.Patience)
	defer cancel()
	client := s.client()
	defer client.Close()
	for _, group := range s.history.Groups {
		for !s.readCursors(ctx, client, group) && ctx.Err() == nil {
			time.Sleep(s.retryPause())
		}
	}
}

// readCursors reports whether all of a group's are at the end.
func (s *shares) readCursors(ctx context.Context, client *kgo.Client, group *history.ShareGroup) bool {
	// Even when time is up, or a group would be blamed for the one before it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sharePatience)
	defer cancel()
	resp, err := (&kmsg.DescribeShareGroupOffsetsRequest{Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{{
		GroupID: group.Name, Topics: []kmsg.DescribeShareGroupOffsetsRequestGroupTopic{{Topic: jobTopic, Partitions: partitionNumbers(jobPartitions)}},
	}}}).RequestWith(ctx, client)
	if err != nil || len(resp.Groups) == 0 || len(resp.Groups[0].Topics) == 0 {
		return false
	}
	finished := 0
	s.locked(func() {
		for _, p := range resp.Groups[0].Topics[0].Partitions {
			if p.ErrorCode != 0 {
				continue
			}
			if group.Partitions[p.Partition].Cursor = p.StartOffset; p.StartOffset >= int64(len(s.history.Jobs[p.Partition])) {
				finished++
			}
		}
	})
	return finished == jobPartitions
}

// summary counts a group's deliveries by their verdicts. The load must have halted.
func (s *shares) summary(group *history.ShareGroup) string {
	verdicts, fates := map[history.Verdict]int{}, map[history.Fate]int{}
	for _, p := range group.Partitions {
		for _, h := range p.Holds {
			if verdicts[h.Verdict]++; h.Verdict != history.Silence {
				fates[h.Fate]++
			}
		}
	}
	return fmt.Sprintf("%v, of which %d were refused and %d unconfirmed", verdicts, fates[history.Refused], fates[history.Unconfirmed])
}
