package crash_test

import (
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/zap"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/integration/internal/load"
	"github.com/quiremq/quire/internal/config"
	"github.com/quiremq/quire/internal/disk/simdisk"
	"github.com/quiremq/quire/internal/node"
)

// cutPowerAt crashes a disk just before its nth sync from now, when it has the
// most to lose, and then delivers what is left of it.
func cutPowerAt(disk *simdisk.Disk, n int) <-chan *simdisk.Disk {
	survivor := make(chan *simdisk.Disk, 1)
	var syncs atomic.Int64
	disk.Intercept(func(op simdisk.Op) error {
		if op.Kind == simdisk.Sync && syncs.Add(1) == int64(n) {
			survivor <- disk.Crash()
		}
		return nil
	})
	return survivor
}

func TestNothingAcknowledgedIsLostToPowerCuts(t *testing.T) {
	random, crashes := plan(t, 20)
	loopback := config.Address{Host: "127.0.0.1"}
	cfg := config.Config{DataDir: t.TempDir(), KafkaListen: []config.Listener{{Address: loopback}}, HTTPListen: loopback}
	for _, setting := range load.NodeSettings {
		key, value, _ := strings.Cut(setting, "=")
		cfg.Set = append(cfg.Set, config.Setting{Key: key, Value: value})
	}
	disk := simdisk.New(random.Uint64())

	var running *node.Node
	start := func() (err error) {
		running, err = node.Start(t.Context(), cfg, node.Options{Log: zap.NewNop(), BookieFS: disk})
		return err
	}
	stop := func() {
		if running != nil {
			_ = running.Stop() // Its disk has usually failed.
		}
	}
	t.Cleanup(stop)
	if err := start(); err != nil {
		t.Fatal(err)
	}
	var addr atomic.Pointer[string]
	addr.Store(new(running.KafkaAddr()))
	l := startLoad(t, func() string { return *addr.Load() }, random)
	l.AwaitRecovery("the start")
	survivor := cutPowerAt(disk, 100)

	for remaining := crashes - 1; remaining >= 0; remaining-- {
		harness.Eventually(t, "the power is cut", func() bool { return len(survivor) > 0 })
		stop()
		if disk, survivor = <-survivor, nil; remaining > 0 {
			// Short lives end during start-up or recovery.
			survivor = cutPowerAt(disk, 1+random.IntN([]int{15, 400}[random.IntN(2)]))
		}
		if err := start(); err == nil {
			addr.Store(new(running.KafkaAddr()))
		} else if len(survivor) == 0 {
			t.Fatal(err)
		}
	}
	l.AwaitRecovery("the last power cut")
	l.Verify()
}
