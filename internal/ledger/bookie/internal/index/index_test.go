package index

import (
	"errors"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/disk/simdisk"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/logfile"
)

func TestNewerIndexIsNotMistakenForDamage(t *testing.T) {
	idx, err := Open(Config{FS: simdisk.New(1), Dir: "/index", Log: zap.NewNop()})
	if err != nil {
		t.Fatal(err)
	}
	if err := idx.(*store).db.Set([]byte{progressTag}, appendFields(nil, version+1), pebble.NoSync); err != nil {
		t.Fatal(err)
	}
	if _, err := idx.Load(); !errors.Is(err, logfile.ErrNewerFormat) {
		t.Errorf("got %v", err)
	}
	if err := idx.Close(); err != nil {
		t.Fatal(err)
	}
}
