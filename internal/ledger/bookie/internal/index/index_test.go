package index

import (
	"errors"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/disk/simdisk"
	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/decide"
)

func TestNewerIndexIsNotMistakenForDamage(t *testing.T) {
	idx, err := Open(Config{FS: simdisk.New(1), Dir: "/index", Log: zap.NewNop()})
	if err != nil {
		t.Fatal(err)
	}
	if err := idx.(*store).db.Set([]byte{progressTag}, appendFields(nil, version+1), pebble.NoSync); err != nil {
		t.Fatal(err)
	}
	if _, err := idx.Load(); !errors.Is(err, entry.ErrNewerFormat) {
		t.Errorf("got %v", err)
	}
	if err := idx.Close(); err != nil {
		t.Fatal(err)
	}
}

func TestWhatThisVersionDoesNotWriteFailsTheLoad(t *testing.T) {
	idx, err := Open(Config{FS: simdisk.New(1), Dir: "/index", Log: zap.NewNop()})
	if err != nil {
		t.Fatal(err)
	}
	defer idx.Close()
	type record struct{ key, value []byte }
	set := func(records ...record) {
		for _, r := range records {
			if err := idx.(*store).db.Set(r.key, r.value, pebble.NoSync); err != nil {
				t.Fatal(err)
			}
		}
	}
	good := []record{
		{[]byte{progressTag}, appendProgress(nil, Progress{})},
		{appendKey(nil, fileTag, 1), appendFile(nil, decide.File{})},
		{appendKey(nil, ledgerTag, 1), appendLedger(nil, Ledger{}, nil)},
		{appendRunKey(nil, 1, 0), appendRun(nil, Run{})},
	}
	bad := []record{{good[2].key, appendFields(nil, 0, 4, 0, 0, 0, 0)}}
	for _, tag := range []byte("gqz") {
		bad = append(bad, record{appendKey(nil, tag, 1), good[2].value})
	}
	for _, r := range good {
		bad = append(bad, record{r.key, appendFields(slices.Clone(r.value), 1)})
	}
	for _, r := range bad {
		set(good...)
		if _, err := idx.Load(); err != nil {
			t.Fatal(err)
		}
		set(r)
		if _, err := idx.Load(); !errors.Is(err, errMalformed) {
			t.Errorf("%q = %v: got %v", r.key, r.value, err)
		}
		if err := idx.(*store).db.Delete(r.key, pebble.NoSync); err != nil {
			t.Fatal(err)
		}
	}
}
