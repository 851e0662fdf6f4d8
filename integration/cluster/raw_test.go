package cluster_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
)

func createTopic(t *testing.T, conn *harness.Conn) {
	t.Helper()
	req := kmsg.NewPtrCreateTopicsRequest()
	req.Version, req.Topics = 7, []kmsg.CreateTopicsRequestTopic{{Topic: topic, NumPartitions: partitions, ReplicationFactor: -1}}
	must(t, kerr.ErrorForCode(harness.Do[*kmsg.CreateTopicsResponse](conn, req).Topics[0].ErrorCode))
}

func deleteTopic(t *testing.T, conn *harness.Conn) {
	t.Helper()
	req := kmsg.NewPtrDeleteTopicsRequest()
	req.Version, req.TopicNames = 5, []string{topic}
	must(t, kerr.ErrorForCode(harness.Do[*kmsg.DeleteTopicsResponse](conn, req).Topics[0].ErrorCode))
}

func metadata(conn *harness.Conn) *kmsg.MetadataResponse {
	req := kmsg.NewPtrMetadataRequest()
	req.Version, req.Topics = 12, []kmsg.MetadataRequestTopic{{Topic: new(topic)}}
	return harness.Do[*kmsg.MetadataResponse](conn, req)
}

func describe(conn *harness.Conn) kmsg.MetadataResponseTopic { return metadata(conn).Topics[0] }

func produceNothing(conn *harness.Conn, version int16, partition int32) *kmsg.ProduceResponse {
	req := kmsg.NewPtrProduceRequest()
	req.Version, req.Acks = version, -1
	req.Topics = []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition}}}}
	return harness.Do[*kmsg.ProduceResponse](conn, req)
}

func fetch(conn *harness.Conn, version int16, topicID [16]byte, partition int32) *kmsg.FetchResponse {
	req, p := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
	req.Version, p.Partition = version, partition
	req.Topics = []kmsg.FetchRequestTopic{{TopicID: topicID, Partitions: []kmsg.FetchRequestTopicPartition{p}}}
	return harness.Do[*kmsg.FetchResponse](conn, req)
}
