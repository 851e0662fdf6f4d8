package simulation

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
)

// sabotage is a mistake that the drivers make on purpose, to show that it is found.
type sabotage string

const (
	none                    sabotage = ""
	replacedAcksKept        sabotage = "a replaced member's acks are kept"
	fenceAnsweredBeforeSync sabotage = "a fence is answered before its sync"
	readsDoNotFence         sabotage = "recovery reads do not fence"
	timeoutCountsAsAbsent   sabotage = "a time-out counts as absent"
)

// tally counts the situations that the simulation exists to bring about.
type tally [situations]int

const (
	entryConfirmed = iota
	rolledOver
	memberReplaced
	writerFenced
	unconfirmedRecovered
	wroteBackToSpare
	recoveryUndecided
	recoverersRaced
	outcomeUnknown
	messageLost
	writeTorn
	diskWiped
	ledgerDropped
	entryCopied
	layoutSwapped
	situations
)

var situationNames = [situations]string{
	"entries confirmed", "rollovers", "members replaced", "writers fenced", "recoveries of unconfirmed entries",
	"write-backs to a spare", "undecided recoveries", "racing recoverers", "commands of unknown outcome",
	"messages lost", "torn writes", "wiped disks", "drops", "entries copied by repair", "swaps by repair",
}

func envUint(t *testing.T, name string, fallback uint64) uint64 {
	value := os.Getenv(name)
	if value == "" {
		return fallback
	}
	n, err := strconv.ParseUint(value, 10, 64)
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return n
}

func traceOf(seed uint64, s sabotage) string {
	var trace strings.Builder
	simulate(seed, s, &trace)
	return trace.String()
}

// TestNoSeedBreaksAnInvariant runs SIM_COUNT seeds from SIM_SEED on. A single seed prints its trace.
func TestNoSeedBreaksAnInvariant(t *testing.T) {
	first, count := envUint(t, "SIM_SEED", 1), envUint(t, "SIM_COUNT", 300)
	if count == 1 {
		if w := simulate(first, none, t.Output()); w.failure != nil {
			t.Fatal(w.failure)
		}
		return
	}
	var total tally
	seed := first
	defer func() {
		if seed < first+count { // also after a panic
			t.Logf("for the trace: make sim SIM_SEED=%d SIM_COUNT=1", seed)
		}
	}()
	for ; seed < first+count; seed++ {
		w := simulate(seed, none, nil)
		if w.failure != nil {
			t.Fatalf("seed %d: %v", seed, w.failure)
		}
		for i, n := range w.tally {
			total[i] += n
		}
	}
	for i, n := range total {
		if t.Logf("%9d %s", n, situationNames[i]); n == 0 && count >= 300 {
			t.Errorf("%d seeds brought about no %s", count, situationNames[i])
		}
	}
}

func TestOneSeedGivesOneTrace(t *testing.T) {
	seen := map[string]bool{}
	for seed := range uint64(20) {
		trace := traceOf(seed, none)
		if traceOf(seed, none) != trace {
			t.Errorf("seed %d gave two traces", seed)
		}
		_, events, _ := strings.Cut(trace, "\n")
		if seen[events] {
			t.Errorf("seed %d gave the trace of another", seed)
		}
		seen[events] = true
	}
}

func TestEachSabotageIsFoundAndReplayed(t *testing.T) {
	const seeds = 2000
	for _, tc := range []struct {
		sabotage sabotage
		breaks   invariant
	}{
		{replacedAcksKept, confirmedEarly},
		{fenceAnsweredBeforeSync, confirmableLost},
		{readsDoNotFence, confirmableLost},
		{timeoutCountsAsAbsent, confirmableLost},
	} {
		t.Run(string(tc.sabotage), func(t *testing.T) {
			for seed := range uint64(seeds) {
				found := simulate(seed, tc.sabotage, nil).failure
				if found == nil || found.broken != tc.breaks {
					continue
				}
				t.Logf("seed %d: %v", seed, found)
				if !strings.Contains(traceOf(seed, tc.sabotage), fmt.Sprintln("VIOLATION:", found)) {
					t.Error("the traced replay does not fail the same way")
				}
				if honest := simulate(seed, none, nil).failure; honest != nil {
					t.Errorf("the seed fails without the sabotage too: %v", honest)
				}
				return
			}
			t.Errorf("in %d seeds it never happened that %s", seeds, tc.breaks)
		})
	}
}
