package bench_test

import (
	"context"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/bench/internal/report"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/protocol/batch"
)

// sink is a broker that acknowledges everything and stores nothing. What a client achieves against it is its limit.
type sink struct {
	port       int32
	partitions atomic.Int32
	mux        *protocol.Mux
	offsets    [1000]atomic.Int64
	// storable counts the bytes that a broker would have had to store.
	storable atomic.Int64
}

func startSink(b *testing.B) *contender {
	socket, err := new(net.ListenConfig).Listen(b.Context(), "tcp", "127.0.0.1:0")
	must(b, err)
	s := &sink{port: int32(socket.Addr().(*net.TCPAddr).Port), mux: protocol.NewMux()}
	protocol.Handle(s.mux, 0, 3, s.apiVersions)
	protocol.Handle(s.mux, 0, 9, s.metadata)
	protocol.Handle(s.mux, 0, 4, s.createTopics)
	protocol.Handle(s.mux, 0, 4, s.initProducerID)
	protocol.Handle(s.mux, 3, 12, s.produce)
	protocol.Handle(s.mux, 0, 3, s.findCoordinator)
	protocol.Handle(s.mux, 2, 8, s.offsetCommit)
	protocol.Handle(s.mux, 0, 5, s.endTxn)
	server := protocol.NewServer(protocol.Config{Mux: s.mux})
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve("sink", socket) }) // A failure shows in the client.
	b.Cleanup(func() {
		must(b, server.Shutdown(context.Background()))
		serving.Wait()
	})
	return &contender{b: b, name: report.Ceiling, addrs: []string{socket.Addr().String()}, sink: s}
}

func (s *sink) apiVersions(context.Context, *protocol.Call, *kmsg.ApiVersionsRequest) *kmsg.ApiVersionsResponse {
	resp := kmsg.NewPtrApiVersionsResponse()
	resp.ApiKeys, resp.FinalizedFeaturesEpoch = s.mux.Versions(), 0
	resp.FinalizedFeatures = []kmsg.ApiVersionsResponseFinalizedFeature{{Name: "transaction.version", MinVersionLevel: 2, MaxVersionLevel: 2}}
	return resp
}

func (s *sink) createTopics(_ context.Context, _ *protocol.Call, req *kmsg.CreateTopicsRequest) *kmsg.CreateTopicsResponse {
	s.partitions.Store(req.Topics[0].NumPartitions)
	return &kmsg.CreateTopicsResponse{Topics: []kmsg.CreateTopicsResponseTopic{{Topic: req.Topics[0].Topic}}}
}

func (s *sink) metadata(_ context.Context, _ *protocol.Call, req *kmsg.MetadataRequest) *kmsg.MetadataResponse {
	resp := &kmsg.MetadataResponse{Brokers: []kmsg.MetadataResponseBroker{{Host: "127.0.0.1", Port: s.port}}}
	for _, asked := range req.Topics {
		topic := kmsg.MetadataResponseTopic{Topic: asked.Topic}
		for i := range s.partitions.Load() {
			topic.Partitions = append(topic.Partitions, kmsg.MetadataResponseTopicPartition{Partition: i, Replicas: []int32{0}, ISR: []int32{0}})
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func (s *sink) initProducerID(context.Context, *protocol.Call, *kmsg.InitProducerIDRequest) *kmsg.InitProducerIDResponse {
	return &kmsg.InitProducerIDResponse{ProducerID: 1}
}

func (s *sink) produce(_ context.Context, _ *protocol.Call, req *kmsg.ProduceRequest) *kmsg.ProduceResponse {
	resp := kmsg.NewPtrProduceResponse()
	for _, t := range req.Topics {
		topic := kmsg.ProduceResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			out, count := kmsg.NewProduceResponseTopicPartition(), int64(batch.Batch(p.Records).Count())
			out.Partition, out.BaseOffset = p.Partition, s.offsets[p.Partition].Add(count)-count
			topic.Partitions = append(topic.Partitions, out)
			s.storable.Add(int64(len(p.Records)))
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func (s *sink) findCoordinator(context.Context, *protocol.Call, *kmsg.FindCoordinatorRequest) *kmsg.FindCoordinatorResponse {
	return &kmsg.FindCoordinatorResponse{Host: "127.0.0.1", Port: s.port}
}

func (s *sink) offsetCommit(_ context.Context, _ *protocol.Call, req *kmsg.OffsetCommitRequest) *kmsg.OffsetCommitResponse {
	resp := kmsg.NewPtrOffsetCommitResponse()
	for _, t := range req.Topics {
		topic := kmsg.OffsetCommitResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.OffsetCommitResponseTopicPartition{Partition: p.Partition})
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

// endTxn raises the epoch, as version 2 of transactions has it.
func (s *sink) endTxn(_ context.Context, _ *protocol.Call, req *kmsg.EndTxnRequest) *kmsg.EndTxnResponse {
	if req.ProducerEpoch == math.MaxInt16-1 {
		return &kmsg.EndTxnResponse{ProducerID: req.ProducerID + 1}
	}
	return &kmsg.EndTxnResponse{ProducerID: req.ProducerID, ProducerEpoch: req.ProducerEpoch + 1}
}
