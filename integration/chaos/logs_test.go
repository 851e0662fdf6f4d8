package chaos_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/quiremq/quire/integration/internal/harness"
)

// spillLogs moves the list of faults and each node's log from memory to files. Every node must be ready.
func (c *cluster) spillLogs() {
	c.saveLogs((*harness.Command).TakeStdout)
	for node, runs := range c.runs {
		c.runs[node] = runs[len(runs)-1:]
	}
}

// keepLogs leaves the files if the test has failed or CHAOS_KEEP_LOGS is set.
func (c *cluster) keepLogs() {
	if c.t.Failed() || os.Getenv("CHAOS_KEEP_LOGS") != "" {
		c.saveLogs(func(run *harness.Command) string { return run.Stdout() + run.Stderr() })
		c.t.Logf("the logs are kept in %s", c.logDir)
	} else if err := os.RemoveAll(c.logDir); err != nil {
		c.t.Error(err)
	}
}

func (c *cluster) saveLogs(logOf func(*harness.Command) string) {
	c.appendLog("faults.log", c.diary.String())
	c.diary.Reset()
	for node, runs := range c.runs {
		for _, run := range runs {
			c.appendLog(fmt.Sprintf("node-%d.log", node+1), logOf(run))
		}
	}
}

func (c *cluster) appendLog(name, text string) {
	file, err := os.OpenFile(filepath.Join(c.logDir, name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err == nil {
		_, err = file.WriteString(text)
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		c.t.Error(err)
	}
}
