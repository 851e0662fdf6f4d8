package directory

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quiremq/quire/internal/raftmeta/internal/peerpb"
)

func TestNewestAddressWinsWhoeverTellsIt(t *testing.T) {
	b := New("b", "b:1", nil)
	before := New("a", "a:1", nil).Servers()
	b.Learn("a", before)
	if moved := b.Learn("c", New("a", "a:2", before).Servers()); !slices.Equal(moved, []string{"a"}) {
		t.Errorf("%v moved, want a", moved)
	}
	if moved := b.Learn("c", before); moved != nil || b.Address("a") != "a:2" {
		t.Errorf("an older address displaced the newer: a is at %s", b.Address("a"))
	}
}

func TestServerThatLostItsVersionOutbidsItsOldAddress(t *testing.T) {
	b := New("b", "b:1", []*peerpb.Server{{Id: "a", Address: "a:1", Version: 7}})
	a := New("a", "a:2", nil)
	a.Learn("b", b.Servers())
	if b.Learn("c", a.Servers()); a.Address("a") != "a:2" || b.Address("a") != "a:2" {
		t.Errorf("a is at %s by its own account, and at %s by b's", a.Address("a"), b.Address("a"))
	}
}

func TestStrangersAreForgottenAfterTheGrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := New("a", "a:1", []*peerpb.Server{{Id: "member", Address: "m:1"}, {Id: "gone", Address: "g:1"}})
		time.Sleep(time.Hour)
		d.Learn("joining", []*peerpb.Server{{Id: "joining", Address: "j:1"}})
		d.Forget(func(id string) bool { return id == "member" }, time.Minute)
		if len(d.Servers()) != 3 || d.Address("gone") != "" {
			t.Errorf("kept %v", d.Servers())
		}
	})
}
