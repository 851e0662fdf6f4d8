package chaos_test

import (
	"context"
	"net/http"
	"syscall"

	"github.com/quiremq/quire/internal/objectstore"
)

// store is a cluster's object store.
type store interface {
	Kill()
	Restart()
	Pause()
	Resume()
	Items() []objectstore.Item
	Size(ctx context.Context, key string) (int64, error)
	// url is a node's --offload-url.
	url(node int) string
	// catch waits until a node is in the middle of a PUT or a DELETE of an object, and has it stay there until strike returns.
	catch(method string, strike func(node int))
}

// outlast shows that records are taken without the store.
func (c *cluster) outlast(revive func()) {
	c.linger()
	c.load.AwaitRecords(50)
	revive()
}

func (c *cluster) killStore() {
	c.store.Kill()
	c.outlast(c.store.Restart)
}

func (c *cluster) freezeStore() {
	c.store.Pause()
	c.outlast(c.store.Resume)
}

func (c *cluster) killStoreAndNode() {
	node := c.victim("")
	c.store.Kill()
	c.killNode(node)
	c.outlast(c.store.Restart)
	c.start(node)
}

func (c *cluster) freezeStoreAndNode() {
	node := c.pick("broker")
	c.store.Pause()
	c.note("freezing node %d", node+1)
	c.nodes[node].Signal(syscall.SIGSTOP)
	c.linger()
	c.nodes[node].Signal(syscall.SIGCONT)
	c.outlast(c.store.Resume)
}

func (c *cluster) interruptUpload(strike func(node int)) {
	c.store.catch(http.MethodPut, func(node int) {
		c.note("node %d is uploading", node+1)
		c.tested.interrupted++
		strike(node)
	})
}

func (c *cluster) killUploader() {
	c.interruptUpload(func(node int) {
		c.strike(node)
		c.linger()
	})
	c.start(c.with("broker")...)
}

// freezeUploader mostly lasts until the upload has been abandoned, so that it lands late.
func (c *cluster) freezeUploader() {
	c.interruptUpload(func(node int) {
		c.nodes[node].Signal(syscall.SIGSTOP)
		c.linger()
		c.linger()
		c.nodes[node].Signal(syscall.SIGCONT)
	})
}

func (c *cluster) killStoreInUpload() {
	c.interruptUpload(func(int) { c.store.Kill() })
	c.outlast(c.store.Restart)
}

// killInDelete takes the store too, half of the time.
func (c *cluster) killInDelete() {
	both := c.random.IntN(2) == 0
	c.store.catch(http.MethodDelete, func(node int) {
		if c.strike(node); both {
			c.note("killing the store")
			c.store.Kill()
		}
	})
	if both {
		c.outlast(c.store.Restart)
	}
	c.start(c.with("broker")...)
}

// listStore returns the keys of the objects, and of the unfinished uploads.
func (c *cluster) listStore() (objects, unfinished []string) {
	for _, item := range c.store.Items() {
		if item.Upload == "" {
			objects = append(objects, item.Key)
		} else {
			unfinished = append(unfinished, item.Key)
		}
	}
	return objects, unfinished
}
