package kafkacompat

import (
	"context"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/protocol"
)

func TestAnUnconfirmedMarkerDoesNotHoldUpAStoppingServer(t *testing.T) {
	b, store := newStoringBroker(t, 1, nil)
	store.stall(true)
	stopping, stop := context.WithCancel(t.Context())
	stop()
	got := b.writeTxnMarkers(stopping, new(protocol.Call), &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{
		ProducerID: 1, Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: "t", Partitions: []int32{0, 1}}},
	}}}).Markers[0].Topics[0].Partitions
	if got[0].ErrorCode != kerr.RequestTimedOut.Code || got[1].ErrorCode != kerr.UnknownTopicOrPartition.Code {
		t.Fatalf("got %+v", got)
	}
}
