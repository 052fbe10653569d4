package main

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
)

// report prints the figures and ratios, and returns whether every target that could be checked holds.
func report(w io.Writer, results []*workload) (allMet bool) {
	out := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	defer out.Flush()
	allMet = true
	target := func(met bool, format string, args ...any) {
		verdict := "met"
		if !met {
			verdict, allMet = "MISSED", false
		}
		fmt.Fprintf(out, "  target %s: %s\n", verdict, fmt.Sprintf(format, args...))
	}
	for _, result := range results {
		fmt.Fprintf(out, "\n%s (%s)\n", result.title, result.unit)
		for _, subject := range result.subjects {
			samples := result.samples[subject]
			fmt.Fprintf(out, "  %s\t%.2f\t%.2f to %.2f, n=%d", subject, result.median(subject), slices.Min(samples), slices.Max(samples), len(samples))
			if subject != covey {
				fmt.Fprintf(out, "\tcovey is %.2f times as good", result.advantage(covey, subject))
			}
			fmt.Fprintln(out)
		}
		if best := result.bestPeer(); best != "" && result.beatPeer > 0 {
			ratio := result.advantage(covey, best)
			target(ratio >= result.beatPeer, "%.1f times %s, of %g wanted", ratio, best, result.beatPeer)
		}
		if result.shareOfFloor > 0 {
			floor := result.subjects[0]
			share := result.advantage(covey, floor)
			target(share >= result.shareOfFloor, "%.0f%% of %s, of %.0f%% wanted", 100*share, floor, 100*result.shareOfFloor)
		}
		if result.atLeast > 0 {
			target(result.median(covey) >= result.atLeast, "%.0f %s, of at least %.0f", result.median(covey), result.unit, result.atLeast)
		}
		if result.atMost > 0 {
			target(result.median(covey) <= result.atMost, "%.1f %s, of at most %.1f", result.median(covey), result.unit, result.atMost)
		}
	}
	return allMet
}
