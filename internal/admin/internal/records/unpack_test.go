package records

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/protocol/batch"
)

func TestRecordsBeforeAnUnreadableOneAreGivenOnce(t *testing.T) {
	var built batch.Builder
	built.Add(nil, []byte("a"), nil, 1<<10)
	built.Add(nil, []byte("b"), nil, 1<<10)
	var damaged kmsg.RecordBatch
	if err := damaged.ReadFrom(built.Bytes(0)); err != nil {
		t.Fatal(err)
	}
	damaged.NumRecords++
	damaged.LastOffsetDelta++

	var next int64
	for read, want := range []int{2, 0} {
		u := unpacker{limit: 10, share: pageBytes, room: pageBytes, largest: pageBytes}
		p := &partitionRead{Position: &adminpb.ReadPosition{Next: next}}
		u.unpack(&kmsg.FetchResponseTopicPartition{RecordBatches: damaged.AppendTo(nil)}, p)
		if next = p.Position.Next; len(p.Records) != want || next != 2 || p.Position.Failure == "" {
			t.Errorf("read %d gave %v, want %d records and a failure at offset 2", read, p, want)
		}
	}
}
