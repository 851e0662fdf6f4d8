package load

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/pace"
)

const joinEpoch, leaveEpoch = 0, -1

// keepBeating leaves the last assignment in place while it fails, so that
// the member goes on fetching from owners that cannot reach the coordinator either.
func (m *sharer) keepBeating(ctx context.Context) {
	coordinator, epoch := noBroker, int32(joinEpoch)
	for more := true; more; more = pace.Sleep(ctx, shareHeartbeatInterval) {
		if coordinator == noBroker {
			if coordinator = m.findCoordinator(ctx); coordinator == noBroker {
				continue
			}
		}
		switch next, err := m.beat(ctx, coordinator, epoch); {
		case err == nil:
			epoch = next
		case errors.Is(err, kerr.UnknownMemberID), errors.Is(err, kerr.FencedMemberEpoch):
			epoch = joinEpoch
		default:
			m.checkRefusal("a heartbeat", err)
			coordinator = noBroker
		}
	}
}

func (m *sharer) findCoordinator(ctx context.Context) int32 {
	ctx, cancel := context.WithTimeout(ctx, sharePatience)
	defer cancel()
	if found, ok := kadm.NewClient(m.kafka).FindGroupCoordinators(ctx, m.group.Name)[m.group.Name]; ok && found.Err == nil {
		return found.NodeID
	}
	return noBroker
}

// beat returns the member's next epoch.
func (m *sharer) beat(ctx context.Context, coordinator, epoch int32) (int32, error) {
	ctx, cancel := context.WithTimeout(ctx, sharePatience)
	defer cancel()
	req := &kmsg.ShareGroupHeartbeatRequest{GroupID: m.group.Name, MemberID: m.id, MemberEpoch: epoch}
	if epoch == joinEpoch {
		req.SubscribedTopicNames = []string{jobTopic}
	}
	resp, err := req.RequestWith(ctx, m.kafka.Broker(int(coordinator)))
	if err != nil {
		return 0, err
	}
	if resp.Assignment != nil {
		var partitions []int32
		for _, t := range resp.Assignment.TopicPartitions {
			partitions = append(partitions, t.Partitions...)
		}
		m.assigned.Store(&partitions)
	}
	return resp.MemberEpoch, kerr.ErrorForCode(resp.ErrorCode)
}

// checkRefusal lets pass what faults explain: broken connections, and codes that ask for another try.
func (m *sharer) checkRefusal(what string, err error) {
	if refusal, ok := errors.AsType[*kerr.Error](err); ok && !refusal.Retriable {
		m.t.Errorf("%s of %s in share group %s was refused: %v", what, m.id, m.group.Name, err)
	}
}
