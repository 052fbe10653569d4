package sim_test

import (
	"flag"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/covey-sched/covey/sched/model"
	"github.com/covey-sched/covey/sched/sim"
)

var logs = flag.String("logs", "", "a pattern of the workload logs for BenchmarkLogs")

const targetSlowdown, targetWait = 0.45, 1.45

// BenchmarkLogs reports the default policy's figures as ratios to those of FCFS with EASY backfilling.
func BenchmarkLogs(b *testing.B) {
	paths, _ := filepath.Glob(*logs)
	if len(paths) == 0 {
		b.Skip("-logs matches no file")
	}
	slowdown := 1.0
	for _, path := range paths {
		file, err := os.Open(path)
		if err != nil {
			b.Fatal(err)
		}
		log, err := sim.ReadLog(file)
		if file.Close(); err != nil {
			b.Fatal(err)
		}
		easy := replay(b, log, sim.Options{Settings: withOrder(model.OrderArrival)}).Report()
		b.Logf("%s: %d jobs; EASY: slowdown %.2f, longest wait %.0f s, wide jobs' wait %.0f s", filepath.Base(path), easy.Jobs, easy.MeanBoundedSlowdown, easy.MaxWait, easy.WideMeanWait)
		for _, hide := range []bool{false, true} {
			fair := replay(b, log, sim.Options{Settings: model.DefaultSettings(), HideLimits: hide}).Report()
			b.Logf("  no-time=%-5v slowdown %.2f, longest wait %.2f, wide jobs' wait %.2f of that", hide,
				fair.MeanBoundedSlowdown/easy.MeanBoundedSlowdown, fair.MaxWait/easy.MaxWait, fair.WideMeanWait/easy.WideMeanWait)
			if !hide {
				slowdown *= fair.MeanBoundedSlowdown / easy.MeanBoundedSlowdown
			}
		}
	}
	b.Logf("geometric mean of the slowdowns with times: %.2f; the targets are %v for that and %v for the waits",
		math.Pow(slowdown, 1/float64(len(paths))), targetSlowdown, targetWait)
}
