package node

import (
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/promise"
)

// A node links every message that is stored or sent.
func TestPromisedProtobuf(t *testing.T) { promise.Check(t, "protobuf", promise.Protobuf(t)) }

func TestPromisedRoutesAndRequests(t *testing.T) {
	n, err := Start(t.Context(), testConfig(t), Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer func() {
		if err := n.Stop(); err != nil {
			t.Error(err)
		}
	}()
	promise.Check(t, "routes", n.HTTPRoutes())

	client, err := kgo.NewClient(kgo.SeedBrokers(n.KafkaAddr()))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	served, err := (&kmsg.ApiVersionsRequest{ClientSoftwareName: "test", ClientSoftwareVersion: "1", NodeID: -1}).RequestWith(t.Context(), client)
	if err != nil || served.ErrorCode != 0 {
		t.Fatalf("got %+v and %v", served, err)
	}
	var facts promise.Facts
	for _, api := range served.ApiKeys {
		subject := kmsg.NameForKey(api.ApiKey) + " versions"
		facts.From(subject, strconv.Itoa(int(api.MinVersion)))
		facts.UpTo(subject, strconv.Itoa(int(api.MaxVersion)))
	}
	for _, feature := range served.FinalizedFeatures {
		facts.UpTo("feature "+feature.Name, strconv.Itoa(int(feature.MaxVersionLevel)))
	}
	promise.Check(t, "kafka", facts)
}
