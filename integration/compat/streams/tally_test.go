package streams

import (
	"fmt"
	"strings"
	"sync"
	"testing"
)

// A tally checks the application's outputs against its inputs. Each word's
// counts must run 1, 2, 3 and so on, and each must stem from another input.
type tally struct {
	mu      sync.Mutex
	words   []string // By input id.
	counted []bool
	counts  map[string]int
	// Every input below this id has been counted.
	frontier int
}

// input returns the id of a new input.
func (t *tally) input(word string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.words, t.counted = append(t.words, word), append(t.counted, false)
	return len(t.words) - 1
}

func (t *tally) output(word, value string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	count, id, err := parseOutput(value)
	switch {
	case err != nil:
		return err
	case id < 0 || id >= len(t.words) || t.words[id] != word:
		return fmt.Errorf("%s: input %d is invented", word, id)
	case t.counted[id]:
		return fmt.Errorf("%s: input %d is counted twice", word, id)
	case count != t.counts[word]+1:
		return fmt.Errorf("%s: count %d follows %d", word, count, t.counts[word])
	}
	t.counts[word], t.counted[id] = count, true
	for t.frontier < len(t.counted) && t.counted[t.frontier] {
		t.frontier++
	}
	return nil
}

func parseOutput(value string) (count, id int, err error) {
	if _, err := fmt.Sscanf(value, "%d %d", &count, &id); err != nil {
		return 0, 0, fmt.Errorf("output %q: %w", value, err)
	}
	return count, id, nil
}

// progress returns how many inputs there are, and how many of the first have all been counted.
func (t *tally) progress() (inputs, counted int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.words), t.frontier
}

// again returns a tally of the same inputs that has seen no output.
func (t *tally) again() *tally {
	t.mu.Lock()
	defer t.mu.Unlock()
	return &tally{words: t.words, counted: make([]bool, len(t.words)), counts: map[string]int{}}
}

func TestTallyFindsWrongCounts(t *testing.T) {
	for _, wrong := range []struct{ second, want string }{
		{"2 0", "counted twice"},
		{"1 1", "count 1 follows 1"},
		{"3 1", "count 3 follows 1"},
		{"2 2", "invented"},
	} {
		tally := (&tally{words: []string{"a", "a", "b"}}).again()
		if err := tally.output("a", "1 0"); err != nil {
			t.Fatal(err)
		}
		if err := tally.output("a", wrong.second); err == nil || !strings.Contains(err.Error(), wrong.want) {
			t.Errorf("output %q: got %v, want %q", wrong.second, err, wrong.want)
		}
	}
}
