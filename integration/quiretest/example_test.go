package quiretest_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/quiretest"
)

var t *testing.T // That of the test in which the example stands.

func Example() {
	broker := quiretest.Start(t, quiretest.Set("num.partitions", "3"))

	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr()), kgo.AllowAutoTopicCreation(), kgo.ConsumeTopics("greetings"))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()

	if err := client.ProduceSync(t.Context(), &kgo.Record{Topic: "greetings", Value: []byte("hello")}).FirstErr(); err != nil {
		t.Fatal(err)
	}
	if records := client.PollFetches(t.Context()).Records(); len(records) != 1 || string(records[0].Value) != "hello" {
		t.Fatalf("read %v", records)
	}
}
