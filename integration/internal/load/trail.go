package load

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// trail is the end of a worker's log and of its clients' logs, which tells why a pipeline is stuck.
type trail struct {
	mu    sync.Mutex
	lines []string
}

func (t *trail) add(line string) {
	const kept = 60
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lines = append(t.lines[max(0, len(t.lines)-kept+1):], time.Now().Format("15:04:05.000 ")+line)
}

func (t *trail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.Join(t.lines, "\n")
}

// Level implements kgo.Logger.
func (*trail) Level() kgo.LogLevel { return kgo.LogLevelInfo }

// Log implements kgo.Logger.
func (t *trail) Log(_ kgo.LogLevel, message string, pairs ...any) {
	t.add(fmt.Sprint(message, " ", pairs))
}

// explain logs what the workers last did, and where they wait. It must precede their end.
func (p *pipeline) explain() {
	p.t.Helper()
	for _, w := range p.workers {
		p.t.Logf("the trail of %s:\n%s", w.name, &w.trail)
	}
	all := make([]byte, 16<<20)
	stacks := slices.DeleteFunc(strings.Split(string(all[:runtime.Stack(all, true)]), "\n\n"), func(stack string) bool {
		return !strings.Contains(stack, "load.(*worker).run")
	})
	p.t.Logf("the workers' stacks:\n%s", strings.Join(stacks, "\n\n"))
}
