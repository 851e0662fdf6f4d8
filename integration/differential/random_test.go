package differential

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	defaultSeeds  = 16
	movesInAWalk  = 250
	mostTopics    = 4
	mostMembers   = 4
	mistakeOneIn  = 12
	transactorIDs = 3
)

func (su *suite) runRandom(t *testing.T) {
	first, count := setting(t, "DIFF_SEED", 1), setting(t, "DIFF_COUNT", defaultSeeds)
	for seed := first; seed < first+count; seed++ {
		su.walk(t, fmt.Sprint(seed), seed, (*walk).run)
		su.walk(t, fmt.Sprint("share-", seed), seed, (*walk).runShares)
	}
}

func (su *suite) walk(t *testing.T, name string, seed uint64, run func(*walk)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		s := su.scenario(t)
		s.replay = fmt.Sprintf("replay: make differential DIFF_SEED=%d DIFF_COUNT=1 DIFF_RUN=/random/^%s DIFF_TRACE=1", seed, name)
		run(&walk{scenario: s, Rand: rand.New(rand.NewPCG(seed, 0))})
	})
}

func setting(t *testing.T, name string, fallback uint64) uint64 {
	text := os.Getenv(name)
	if text == "" {
		return fallback
	}
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return n
}

// walk is a random scenario. It knows as much as clients would, so that most
// of its requests are valid. No choice depends on time or on a broker's ids,
// so a seed always gives the same requests.
type walk struct {
	*scenario
	*rand.Rand

	live, deleted []*log
	idempotent    []*producer
	transactors   []*transactor
	session       session
	classic       classicGroup
	consumers     consumerGroup
	// serial makes names and values that have not been used before.
	serial int
}

type move struct {
	weight int
	make   func(*walk)
}

var moves = []move{
	{2, (*walk).createTopic}, {1, (*walk).deleteTopic}, {1, (*walk).growTopic}, {2, (*walk).alterTopic}, {3, (*walk).describeTopics},
	{12, (*walk).producePlain}, {10, (*walk).produceIdempotent}, {14, (*walk).fetchOnce}, {8, (*walk).fetchInSession},
	{6, (*walk).listOffsets}, {2, (*walk).deleteRecords},
	{6, (*walk).rebalance}, {6, (*walk).classicChatter}, {12, (*walk).consumerBeat}, {4, (*walk).consumerChange},
	{6, (*walk).commitOffsets}, {6, (*walk).fetchOffsets}, {2, (*walk).deleteOffsets}, {3, (*walk).inspectGroups},
	{14, (*walk).transactWrite}, {5, (*walk).transactOffsets}, {7, (*walk).endTransaction}, {2, (*walk).restartTransactor},
	{4, (*walk).inspectTransactions},
}

func (w *walk) run() {
	// Each seed leaves out some moves, so that it gets further with the others.
	var deck []move
	for _, m := range moves {
		if !w.oneIn(4) {
			deck = append(deck, slices.Repeat([]move{m}, m.weight)...)
		}
	}
	w.createTopic()
	for range movesInAWalk {
		w.drawVersions()
		pick(w, deck...).make(w)
	}
	clear(w.pinned)
	for _, l := range w.live {
		for index := range l.partitions {
			w.do(fetchCommitted(l.part(index).at(l.starts[index])))
		}
	}
	for _, group := range groupNames {
		w.do(w.outsider(group).stableOffsets())
	}
}

// drawVersions picks any version that both brokers serve, and the newest half of the time.
func (w *walk) drawVersions() {
	for key := range kmsg.Key(kmsg.MaxKey + 1) {
		oldest, newest := w.suite.kafka.versions[key].oldest, w.suite.served(key).newest
		if key == kmsg.Produce {
			oldest = 3
		}
		w.pinned[key] = pick(w, newest, oldest+int16(w.IntN(int(newest-oldest)+1)))
	}
}

func pick[T any](w *walk, choices ...T) T { return choices[w.IntN(len(choices))] }

func (w *walk) oneIn(n int) bool { return w.IntN(n) == 0 }

// errs decides whether to make a mistake.
func (w *walk) errs() bool { return w.oneIn(mistakeOneIn) }

func (w *walk) next() int {
	w.serial++
	return w.serial
}
