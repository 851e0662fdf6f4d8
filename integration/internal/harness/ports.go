package harness

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/gofrs/flock"
)

// These ports lie below those that systems give to outgoing connections, so
// one stays free while its node is down.
const firstPort, portCount = 20000, 9000

// ReserveAddr returns a free loopback address that no other test, in any
// process, is given until this one ends.
func ReserveAddr(tb testing.TB) string {
	tb.Helper()
	dir := filepath.Join(os.TempDir(), fmt.Sprintf("quire-test-ports-%d", os.Getuid()))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		tb.Fatal(err)
	}
	for range 1000 {
		addr := fmt.Sprintf("127.0.0.1:%d", firstPort+rand.IntN(portCount))
		lock := flock.New(filepath.Join(dir, addr))
		if locked, err := lock.TryLock(); err != nil || !locked {
			continue
		}
		tb.Cleanup(func() { _ = lock.Unlock() }) // The process's end unlocks too.
		if socket, err := new(net.ListenConfig).Listen(tb.Context(), "tcp", addr); err == nil {
			socket.Close()
			return addr
		}
	}
	tb.Fatal("found no free port")
	return ""
}
