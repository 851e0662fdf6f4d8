package admin

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
)

type growth = kmsg.CreatePartitionsRequestTopic

func growRequest(version int16, topics ...growth) *kmsg.CreatePartitionsRequest {
	req := kmsg.NewPtrCreatePartitionsRequest()
	req.Version, req.TimeoutMillis, req.Topics = version, patienceMillis, topics
	return req
}

func (b *broker) grow(req *kmsg.CreatePartitionsRequest) []kmsg.CreatePartitionsResponseTopic {
	b.t.Helper()
	return harness.Do[*kmsg.CreatePartitionsResponse](b.conn, req).Topics
}

func TestCreatePartitionsAtEveryVersion(t *testing.T) {
	startEither(t).eachVersion(kmsg.CreatePartitions, func(b *broker, version int16) {
		name := b.name("orders")
		b.mustCreate(topicOf(name, 1, 1))
		req := growRequest(version, growth{Topic: name, Count: 3})
		req.ValidateOnly = true
		wantCode(b.t, "validate", only(b.t, b.grow(req)).ErrorCode, nil)
		req.ValidateOnly = false
		wantCode(b.t, "grow", only(b.t, b.grow(req)).ErrorCode, nil)
		b.settlePartitions(name, 3)
		wantCode(b.t, "grow again", only(b.t, b.grow(req)).ErrorCode, kerr.InvalidPartitions)
	})
}

func TestCreatePartitionsValidatesAsKafkaDoes(t *testing.T) {
	b := startEither(t)
	name := b.name("orders")
	b.mustCreate(topicOf(name, 2, 1))
	toThree := func(partitions ...[]int32) []growth {
		g := growth{Topic: name, Count: 3, Assignment: []kmsg.CreatePartitionsRequestTopicAssignment{}}
		for _, replicas := range partitions {
			g.Assignment = append(g.Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: replicas})
		}
		return []growth{g}
	}
	for _, c := range []struct {
		what   string
		topics []growth
		code   *kerr.Error
	}{
		{"an unknown topic", []growth{{Topic: b.name("missing"), Count: 3}}, kerr.UnknownTopicOrPartition},
		{"shrinking", []growth{{Topic: name, Count: 1}}, kerr.InvalidPartitions},
		{"two billion partitions", []growth{{Topic: name, Count: 2e9}}, kerr.PolicyViolation},
		{"a topic twice", []growth{{Topic: name, Count: 3}, {Topic: name, Count: 4}}, kerr.InvalidRequest},
		{"an empty assignment", toThree(), kerr.InvalidReplicaAssignment},
		{"too long an assignment", toThree([]int32{1}, []int32{1}), kerr.InvalidReplicaAssignment},
		{"no broker", toThree(nil), kerr.InvalidReplicaAssignment},
		{"a broker twice", toThree([]int32{1, 1}), kerr.InvalidReplicaAssignment},
		{"an unknown broker", toThree([]int32{7}), kerr.InvalidReplicaAssignment},
		{"a good assignment", toThree([]int32{1}), nil},
	} {
		wantCode(t, c.what, only(t, b.grow(growRequest(3, c.topics...))).ErrorCode, c.code)
	}
	b.settlePartitions(name, 3)
}

func TestRacingGrowthEndsAtTheLargestCount(t *testing.T) {
	const largest = 17
	b := start(t)
	b.mustCreate(topicOf("orders", 1, 1))
	clients := map[int32]*broker{}
	for count := int32(2); count <= largest; count++ {
		clients[count] = connect(t, b.addr)
	}
	for count := int32(2); count <= largest; count++ {
		clients[count].conn.Send(growRequest(3, growth{Topic: "orders", Count: count}))
	}
	for count, client := range clients {
		code := only(t, client.conn.Receive(growRequest(3)).(*kmsg.CreatePartitionsResponse).Topics).ErrorCode
		if overtaken := code == kerr.InvalidPartitions.Code && count < largest; !overtaken {
			wantCode(t, "grow", code, nil)
		}
	}
	b.settlePartitions("orders", largest)
}
