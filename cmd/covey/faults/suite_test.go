//go:build linux

package faults

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/covey-sched/covey/cmd/covey/testcluster"
)

var (
	faultCount = flag.Int("faults", 22, "the number of faults, over all seeds")
	seeds      = flag.Int("seeds", 1, "the number of seeds, each with a cluster of its own")
	firstSeed  = flag.Uint64("seed", 1, "the first seed")
	sabotage   = flag.Bool("sabotage", false, "also check that the suite catches builds with a safeguard taken out")
)

func TestMain(m *testing.M) { os.Exit(testcluster.Main(m)) }

func TestPromisesHoldUnderFaults(t *testing.T) {
	totals := newTally()
	t.Cleanup(func() { t.Log(totals) })
	for i := range *seeds {
		seed := *firstSeed + uint64(i)
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			broken := runTrial(t, plan{
				seed: seed, binary: testcluster.Binary, faults: allFaults, count: (*faultCount + i) / *seeds, overlap: 2 + int(seed%2), leaderShare: 0.3,
				shortest: 100 * time.Millisecond, longest: 7 * time.Second, probePause: 100 * time.Millisecond, tally: totals,
			})
			for promise, evidence := range broken {
				t.Errorf("%s, %d times: %.3000s", promise, len(evidence), strings.Join(evidence, "\n"))
			}
		})
	}
}

// TestTheCheckerCatchesSabotage shows that the checks can fail. The changes exist only in these builds.
func TestTheCheckerCatchesSabotage(t *testing.T) {
	if !*sabotage {
		t.Skip("-sabotage runs this")
	}
	for name, test := range map[string]struct {
		file, old, with string
		plan            plan
		want            string
	}{
		"no freezing": {
			"agent/confine/cgroup.go", `r.setFrozen("1", "FROZEN")`, "nil",
			plan{faults: []fault{isolate}, count: 6, overlap: 1, shortest: 7 * time.Second, longest: 8 * time.Second, probePause: time.Second}, twoAtOnce,
		},
		"no request ids": {
			"sched/ledger/requests.go", "return outcome, done", "return outcome, done && false",
			plan{faults: []fault{killNode}, count: 15, overlap: 1, leaderShare: 1, shortest: 300 * time.Millisecond, longest: 400 * time.Millisecond}, doubledJob,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test.plan.binary, test.plan.tally = buildWith(t, test.file, test.old, test.with), newTally()
			// A fault must strike at the right moment to do harm, so a seed may miss.
			for test.plan.seed = range 4 {
				var evidence []string
				t.Run(fmt.Sprint("seed", test.plan.seed), func(t *testing.T) { evidence = runTrial(t, test.plan)[test.want] })
				if len(evidence) > 0 {
					t.Logf("caught: %s, %d times, such as: %s", test.want, len(evidence), evidence[0])
					return
				}
			}
			t.Errorf("the checker never said that %s", test.want)
		})
	}
}

// buildWith builds covey with one piece of one file replaced.
func buildWith(t *testing.T, file, old, with string) (binary string) {
	dir := t.TempDir()
	original, err := filepath.Abs(filepath.Join("../../..", file))
	testcluster.Check(t, err)
	source, err := os.ReadFile(original)
	if strings.Count(string(source), old) != 1 {
		t.Fatalf("%s no longer has %q: %v", file, old, err)
	}
	changed, overlay := filepath.Join(dir, "changed.go"), filepath.Join(dir, "overlay.json")
	description, err := json.Marshal(map[string]any{"Replace": map[string]string{original: changed}})
	testcluster.Check(t, err)
	testcluster.Check(t, os.WriteFile(changed, []byte(strings.Replace(string(source), old, with, 1)), 0o644))
	testcluster.Check(t, os.WriteFile(overlay, description, 0o644))
	testcluster.Check(t, testcluster.Build(filepath.Join(dir, "covey"), "-overlay", overlay))
	return filepath.Join(dir, "covey")
}
