package partition

import (
	"errors"
	"testing"
)

func TestRefusalsAreBoundedAndExpire(t *testing.T) {
	var rs refusals
	var to Destination
	const producers = 3 * maxRefusals
	for id := range int64(producers) {
		rs.note(to, header(id, 0, 0, 1), 1)
	}
	if held := len(rs.newer) + len(rs.older); held > 2*maxRefusals {
		t.Errorf("%d refusals are held", held)
	}
	for _, tc := range []struct {
		what     string
		producer int64
		epoch    int16
		nowMs    int64
		want     error
	}{
		{"the oldest", 0, 0, 2, nil},
		{"a recent one", producers - maxRefusals, 0, 2, ErrOutOfOrder},
		{"the newest", producers - 1, 0, 2, ErrOutOfOrder},
		{"a new epoch", producers - 2, 1, 2, nil},
		{"one that has expired", producers - 3, 0, refusalLifeMs + 2, nil},
	} {
		if err := rs.check(to, header(tc.producer, tc.epoch, 1, 1), tc.nowMs); !errors.Is(err, tc.want) {
			t.Errorf("%s: got %v, want %v", tc.what, err, tc.want)
		}
	}
	if rs.forget(to, 0, 3*refusalLifeMs); rs.held.Load() {
		t.Error("batches still take the lock after every refusal has expired")
	}
}
