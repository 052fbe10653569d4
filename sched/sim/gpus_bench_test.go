package sim_test

import (
	"encoding/csv"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/covey-sched/covey/sched/model"
)

var (
	gpuNodes = flag.String("gpu-nodes", "", "Alibaba's list of nodes for BenchmarkGPUs")
	gpuTasks = flag.String("gpu-tasks", "", "a pattern of Alibaba's lists of tasks for BenchmarkGPUs")
)

const gpuSeeds, targetAllocated = 10, 95

// eachRow gives visit the text and the number in a column of each row of a CSV file.
func eachRow(b *testing.B, path string, visit func(text func(string) string, number func(string) int64)) {
	file, err := os.Open(path)
	if err != nil {
		b.Fatal(err)
	}
	defer file.Close()
	rows, err := csv.NewReader(file).ReadAll()
	if err != nil || len(rows) < 2 {
		b.Fatalf("%s is no table: %v", path, err)
	}
	for _, row := range rows[1:] {
		text := func(column string) string {
			if at := slices.Index(rows[0], column); at >= 0 {
				return row[at]
			}
			return ""
		}
		visit(text, func(column string) int64 {
			number, err := strconv.ParseInt(text(column), 10, 64)
			if err != nil {
				b.Fatalf("%s, column %s: %v", path, column, err)
			}
			return number
		})
	}
}

func readPacking(b *testing.B, nodes, tasks string) *packing {
	p := &packing{}
	shape := func(number func(string) int64, gpus int64) model.Resources {
		return withGPUs(model.Milli(number("cpu_milli")), model.Bytes(number("memory_mib"))*model.MiB, model.Milli(gpus))
	}
	eachRow(b, nodes, func(text func(string) string, number func(string) int64) {
		p.addNode(shape(number, number("gpu")*int64(model.Whole)), text("model"))
	})
	eachRow(b, tasks, func(text func(string) string, number func(string) int64) {
		task := gpuTask{Resources: shape(number, number("num_gpu")*number("gpu_milli"))}
		if models := text("gpu_spec"); models != "" {
			task.models = strings.Split(models, "|")
		}
		p.tasks = append(p.tasks, task)
	})
	return p
}

// BenchmarkGPUs reports the percentage of the GPUs that is allocated, as the mean over ten seeds.
func BenchmarkGPUs(b *testing.B) {
	paths, _ := filepath.Glob(*gpuTasks)
	if len(paths) == 0 {
		b.Skip("-gpu-tasks matches no file")
	}
	for _, path := range paths {
		b.Run(filepath.Base(path), func(b *testing.B) {
			p := readPacking(b, *gpuNodes, path)
			var dropped []float64
			var mean, waiting, bestFit float64
			for seed := range uint64(gpuSeeds) {
				dropped = append(dropped, p.schedule(b, seed, false).percent)
				mean, waiting, bestFit = mean+dropped[seed], waiting+p.schedule(b, seed, true).percent, bestFit+p.bestFit(seed)
			}
			b.Logf("the seeds give from %.2f%% to %.2f%%; the target for the default list is %d%%", slices.Min(dropped), slices.Max(dropped), targetAllocated)
			b.ReportMetric(mean/gpuSeeds, "%allocated")
			b.ReportMetric(waiting/gpuSeeds, "%if-left-waiting")
			b.ReportMetric(bestFit/gpuSeeds, "%best-fit")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// BenchmarkGPUPlacements times the filling of a cluster, with the submissions and the tasks that do not fit.
func BenchmarkGPUPlacements(b *testing.B) {
	for _, nodes := range []int{1000, 10_000} {
		b.Run(fmt.Sprint("nodes=", nodes), func(b *testing.B) {
			mix := madeUpMixes[len(madeUpMixes)-1]
			p := madeUp(nodes, mix.gpus, mix.cpus)
			var placements int
			var took time.Duration
			for b.Loop() {
				result := p.schedule(b, 1, false)
				placements, took = placements+len(result.grants), took+result.took
			}
			b.ReportMetric(float64(placements)/took.Seconds(), "placements/s")
			b.ReportMetric(0, "ns/op")
		})
	}
}
