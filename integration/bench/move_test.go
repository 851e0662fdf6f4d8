package bench_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/admin/adminpb/adminpbconnect"
)

const (
	largePartitionBytes = 2 << 30
	smallPartitionBytes = 1 * mib
	moves               = 15

	targetShareOfKafkasMove = 0.05
	targetLargeOverSmall    = 1.5
)

func adminOf(node *harness.Process) adminpbconnect.AdminServiceClient {
	return adminpbconnect.NewAdminServiceClient(http.DefaultClient, "http://"+node.HTTPAddr()+"/api")
}

func status(b *testing.B, node *harness.Process) *adminpb.StatusResponse {
	resp, err := adminOf(node).Status(b.Context(), connect.NewRequest(&adminpb.StatusRequest{}))
	must(b, err)
	return resp.Msg
}

// createFilled makes a topic of one partition with two copies, so that one of three nodes lacks it.
func createFilled(b *testing.B, r rival, topic string, bytes int) *kgo.Client {
	client := newClient(b, r, kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.MetadataMinAge(100*time.Millisecond), kgo.UnknownTopicRetries(-1))
	_, err := kadm.NewClient(client).CreateTopic(b.Context(), 1, 2, nil, topic)
	must(b, err)
	fill(b, client, topic, bytes)
	return client
}

// quireMoves returns the seconds that each move of the two partitions took, until its new owner served.
func quireMoves(b *testing.B) (large, small []float64) {
	q := startQuire(b)
	defer q.stop()
	clients := map[string]*kgo.Client{
		"large": createFilled(b, q, "large", largePartitionBytes),
		"small": createFilled(b, q, "small", smallPartitionBytes),
	}
	move := func(topic string, to int32) float64 {
		began := time.Now()
		_, err := adminOf(q.Nodes[0]).MovePartition(b.Context(), connect.NewRequest(&adminpb.MovePartitionRequest{
			Partition: &adminpb.Partition{Topic: topic}, To: to, Pin: true,
		}))
		elapsed := time.Since(began)
		must(b, err)
		fill(b, clients[topic], topic, recordBytes) // so that the next move has an open ledger to take over
		return elapsed.Seconds()
	}
	newBrokers := []int32{q.Add("--roles", "broker").ID(), q.Add("--roles", "broker").ID()}
	for i := range moves {
		large, small = append(large, move("large", newBrokers[i%2])), append(small, move("small", newBrokers[i%2]))
	}
	return large, small
}

// kafkaMove returns the seconds that it took, unthrottled, to put the third broker in the leader's place.
func kafkaMove(b *testing.B) float64 {
	k := startKafka(b)
	defer k.stop()
	admin := kadm.NewClient(createFilled(b, k, "large", largePartitionBytes))
	replicas := describe(b, k, "large")[0].Replicas
	to := 1 + 2 + 3 - replicas[0] - replicas[1]

	var assignment kadm.AlterPartitionAssignmentsReq
	assignment.Assign("large", 0, []int32{to, replicas[1]})
	began := time.Now()
	altered, err := admin.AlterPartitionAssignments(b.Context(), assignment)
	must(b, err, altered.Error())
	await(b, "Kafka has moved the partition", 50*time.Millisecond, func() bool { return describe(b, k, "large")[0].Leader == to })
	return time.Since(began).Seconds()
}

// BenchmarkMove compares moving a partition to a broker that does not have it.
func BenchmarkMove(b *testing.B) {
	large, small := quireMoves(b)
	theirs := kafkaMove(b)
	fmt.Printf("Quire moved 2 GiB in %.1f ms (first %.1f, slowest %.1f) and 1 MiB in %.1f ms (first %.1f); Kafka moved 2 GiB in %.1f s\n",
		1e3*median(large), 1e3*large[0], 1e3*slices.Max(large), 1e3*median(small), 1e3*small[0], theirs)

	share, growth := slices.Max(large)/theirs, median(large)/median(small)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(share, "of-kafka")
	b.ReportMetric(growth, "large/small")
	if share > targetShareOfKafkasMove || growth > targetLargeOverSmall {
		b.Errorf("the slowest move took %.3f of Kafka's time, and the large one %.2f times as long as the small; the targets are %.2f and %.1f",
			share, growth, targetShareOfKafkasMove, targetLargeOverSmall)
	}
}
