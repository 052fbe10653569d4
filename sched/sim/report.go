package sim

import (
	"encoding/csv"
	"io"
	"math"
	"slices"
	"strconv"
)

// Report sums a replay up. Times are in seconds.
type Report struct {
	Jobs    int `json:"jobs"`
	Skipped int `json:"skipped"`
	// SkippedFor splits Skipped by reason.
	SkippedFor map[string]int `json:"skipped_for,omitempty"`
	CPUs       int64          `json:"cpus"`
	MeanWait   float64        `json:"mean_wait"`
	P99Wait    float64        `json:"p99_wait"`
	MaxWait    float64        `json:"max_wait"`
	// WideMeanWait is that of the jobs that take at least a quarter of the CPUs.
	WideMeanWait float64 `json:"wide_mean_wait"`
	// MeanBoundedSlowdown averages (wait + run) / run, where the divisor is at least 10 s and the ratio at least 1.
	MeanBoundedSlowdown float64 `json:"mean_bounded_slowdown"`
	// Utilization is the share of the CPUs in use over Makespan, which is from the first submission to the last end.
	Utilization float64 `json:"utilization"`
	Makespan    float64 `json:"makespan"`
}

// Report works the figures out.
func (o *Outcome) Report() Report {
	report := Report{Jobs: len(o.Jobs), SkippedFor: o.Skipped, CPUs: o.CPUs}
	for _, count := range o.Skipped {
		report.Skipped += count
	}
	if len(o.Jobs) == 0 {
		return report
	}
	waits := make([]float64, len(o.Jobs))
	var work, wide float64
	for i, job := range o.Jobs {
		waits[i] = job.Start - job.Submit
		report.MeanWait += waits[i]
		report.MeanBoundedSlowdown += max(1, (waits[i]+job.Run)/max(job.Run, 10))
		report.Makespan = max(report.Makespan, job.Start+job.Run-o.Jobs[0].Submit)
		if work += job.Run * float64(job.CPUs); 4*job.CPUs >= o.CPUs {
			report.WideMeanWait, wide = report.WideMeanWait+waits[i], wide+1
		}
	}
	slices.Sort(waits)
	count := float64(len(waits))
	report.MeanWait, report.MeanBoundedSlowdown = report.MeanWait/count, report.MeanBoundedSlowdown/count
	report.P99Wait, report.MaxWait = waits[int(math.Ceil(0.99*count))-1], waits[len(waits)-1]
	report.WideMeanWait /= max(wide, 1)
	report.Utilization = work / (report.Makespan * float64(o.CPUs))
	return report
}

// WriteSchedule writes when each job ran, as CSV.
func (o *Outcome) WriteSchedule(w io.Writer) error {
	out := csv.NewWriter(w)
	seconds := func(value float64) string { return strconv.FormatFloat(math.Round(value*1e3)/1e3, 'f', -1, 64) }
	_ = out.Write([]string{"job", "submit", "start", "end", "cpus"}) // Error reports a failed write
	for _, job := range o.Jobs {
		_ = out.Write([]string{strconv.FormatInt(job.ID, 10), seconds(job.Submit), seconds(job.Start), seconds(job.Start + job.Run), strconv.FormatInt(job.CPUs, 10)})
	}
	out.Flush()
	return out.Error()
}
