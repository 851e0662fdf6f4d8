package chaos_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/quiremq/quire/internal/disk"
)

// wipe and corrupt wait for full redundancy, since no system survives the loss of a last copy.

func (c *cluster) wipe() {
	node := c.victim([]string{"bookie", "bookie", "meta"}[c.random.IntN(3)])
	c.awaitRedundancy()
	c.note("wiping node %d", node+1)
	c.nodes[node].Wipe()
	c.start(node)
}

// corrupt damages a running bookie's files. Half the time it then has to start from them.
func (c *cluster) corrupt() {
	node, restart := c.pick("bookie"), c.random.IntN(2) == 0
	// How many draws the damage takes depends on the files, and must not change the later faults.
	random := rand.New(rand.NewPCG(c.random.Uint64(), 0))
	c.awaitRedundancy()
	p := c.nodes[node]
	dir := filepath.Join(p.DataDir(), "bookie")
	p.Signal(syscall.SIGSTOP)
	damaged := c.damage(random, filepath.Join(dir, "log", "*.log"))
	p.Signal(syscall.SIGCONT)
	c.note("corrupted %d blocks of the log of node %d", damaged, node+1)
	if !restart || slices.Contains(c.spared, node) {
		return
	}
	// Damage to the very last write cannot be told from a torn one, so let more follow.
	c.load.AwaitRecovery("corrupting a disk")
	c.killNode(node)
	if random.IntN(2) == 0 {
		c.note("deleting the index of node %d, so that all its log is read", node+1)
		if err := os.RemoveAll(filepath.Join(dir, "index")); err != nil {
			c.t.Fatal(err)
		}
	}
	c.start(node)
}

// damage flips bits in, or overwrites, some of the written blocks of the files that match a pattern.
func (c *cluster) damage(random *rand.Rand, pattern string) (blocks int) {
	paths, _ := filepath.Glob(pattern) // The pattern is well formed.
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			c.t.Fatal(err)
		}
		// The first block is the file's header, without which a node asks for an operator.
		written := len(bytes.TrimRight(content, "\x00")) / disk.BlockBytes
		for range min(written/4, 8) {
			offset := (1 + random.IntN(written-1)) * disk.BlockBytes
			block := content[offset:][:disk.BlockBytes]
			if random.IntN(16) == 0 {
				clear(block)
			} else {
				// Most of a small group's block is padding, which follows its records.
				block[random.IntN(400)] ^= 1 << random.IntN(8)
			}
			if err := overwrite(path, block, offset); err != nil {
				c.t.Fatal(err)
			}
			blocks++
		}
	}
	return blocks
}

func overwrite(path string, block []byte, offset int) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(block, int64(offset))
	return errors.Join(err, file.Sync(), file.Close())
}
