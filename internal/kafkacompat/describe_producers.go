package kafkacompat

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/partition"
	"github.com/quiremq/quire/internal/protocol"
)

// describeProducers serves version 0.
func (b *Broker) describeProducers(ctx context.Context, call *protocol.Call, req *kmsg.DescribeProducersRequest) *kmsg.DescribeProducersResponse {
	resp := kmsg.NewPtrDescribeProducersResponse()
	for _, t := range req.Topics {
		ref, topic := b.topicNamed(call, auth.Read, t.Topic), kmsg.DescribeProducersResponseTopic{Topic: t.Topic}
		if checkTopicName(t.Topic) != nil {
			ref.err = kerr.InvalidTopicException
		}
		for _, index := range t.Partitions {
			out := kmsg.NewDescribeProducersResponseTopicPartition()
			out.Partition = index
			var err error
			if out.ActiveProducers, err = activeProducers(ctx, ref, index); err != nil {
				out.ErrorCode, out.ErrorMessage = codeFor(err), new(err.Error())
			}
			topic.Partitions = append(topic.Partitions, out)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func activeProducers(ctx context.Context, topic topicRef, index int32) (active []kmsg.DescribeProducersResponseTopicPartitionActiveProducer, _ error) {
	p, _, err := topic.partition(index, partition.NoEpoch)
	if err != nil {
		return nil, err
	}
	producers, err := p.Producers(ctx)
	for _, known := range producers {
		active = append(active, kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
			ProducerID: known.ID, ProducerEpoch: int32(known.Epoch), LastSequence: known.LastSequence, LastTimestamp: known.LastTimestamp,
			CoordinatorEpoch: int32(known.LastMarker), CurrentTxnStartOffset: known.TransactionFirst,
		})
	}
	return active, err
}
