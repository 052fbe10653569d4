package main

import (
	"fmt"
	"slices"
	"strings"
)

const (
	covey = "covey"
	// These two are floors.
	xargs    = "xargs"
	bareRaft = "raft"
)

var (
	batchPeers = []string{"slurm", "htcondor", "gridengine", "nomad"}
	allPeers   = append(slices.Clone(batchPeers), "yarn")
)

// workload is one row of the comparison. Its name is a function in the scripts.
type workload struct {
	name, title, unit string
	size              int
	subjects          []string
	// beatPeer is how many times better than the best peer covey should be, and
	// shareOfFloor how much of the floor, which is the first subject, it should reach. atMost and atLeast bound its own figure.
	beatPeer, shareOfFloor, atMost, atLeast float64

	samples map[string][]float64
}

func workloads() []*workload {
	everyone := append([]string{covey}, batchPeers...)
	haveQsub := []string{covey, "gridengine"}
	const megabytesPerMiB = 1.048576
	return []*workload{
		{name: "array", title: "Array of 1,000 /bin/true", unit: "tasks/s", size: 1000, subjects: append([]string{xargs}, everyone...), beatPeer: 10, shareOfFloor: 0.4},
		{name: "singles", title: "200 separate submissions, until all end", unit: "jobs/s", size: 200, subjects: everyone, beatPeer: 2},
		{name: "latency", title: "One /bin/true, submitted and awaited", unit: "ms", size: 20, subjects: everyone, beatPeer: 3},
		{name: "qsubs", title: "200 calls of qsub with a script, until all end", unit: "jobs/s", size: 200, subjects: haveQsub, beatPeer: 10},
		{name: "qstats", title: "qstat with 10,000 jobs queued", unit: "ms", size: 10_000, subjects: haveQsub, beatPeer: 2},
		{name: "failover", title: "kill -9 of the leader to the next accepted job", unit: "ms", size: 5, subjects: []string{covey, "nomad"}, beatPeer: 4},
		{name: "silent", title: "SIGSTOP of the leader to the next accepted job", unit: "ms", size: 5, subjects: []string{covey}},
		{name: "gang", title: "64 slots, from submission until each has run /bin/true", unit: "ms", size: 20, subjects: []string{xargs, covey, "slurm"}, beatPeer: 2},
		{name: "grant", title: "A master's ask to its grant", unit: "ms", size: 200, subjects: []string{bareRaft, covey, "yarn"}, beatPeer: 10, shareOfFloor: 1.0 / 3},
		{name: "launch", title: "A master's ask to the news of a finished /bin/true", unit: "ms", size: 100, subjects: []string{covey, "yarn"}, beatPeer: 10},
		{name: "grants", title: "50 masters that ask for containers and give them back", unit: "grants/s", size: 50, subjects: []string{covey}, atLeast: 20_000},
		{name: "idle", title: "Idle memory: a covey node with its keeper; a peer's daemons", unit: "MiB", size: 10, subjects: everyone, atMost: 45 / megabytesPerMiB},
	}
}

func choose(peers, only []string) (chosen []*workload, err error) {
	for _, peer := range peers {
		if !slices.Contains(allPeers, peer) {
			return nil, fmt.Errorf("%q is not one of the peers %v", peer, allPeers)
		}
	}
	for _, w := range workloads() {
		if len(only) == 0 || slices.Contains(only, w.name) {
			w.subjects = slices.DeleteFunc(slices.Clone(w.subjects), func(s string) bool { return isPeer(s) && !slices.Contains(peers, s) })
			w.samples = map[string][]float64{}
			chosen = append(chosen, w)
		}
	}
	if len(only) > len(chosen) {
		return nil, fmt.Errorf("not all of %v are workloads", only)
	}
	return chosen, nil
}

func isPeer(subject string) bool { return slices.Contains(allPeers, subject) }

// sizeFor shortens the array for the two peers that fill each slot once a second.
func (w *workload) sizeFor(subject string) int {
	if w.name == "array" && (subject == "gridengine" || subject == "nomad") {
		return 400
	}
	return w.size
}

func (w *workload) median(subject string) float64 {
	sorted := slices.Sorted(slices.Values(w.samples[subject]))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// advantage returns how many times better one subject is than another.
func (w *workload) advantage(subject, over string) float64 {
	if strings.HasSuffix(w.unit, "/s") {
		return w.median(subject) / w.median(over)
	}
	return w.median(over) / w.median(subject)
}

func (w *workload) bestPeer() (best string) {
	for _, subject := range w.subjects {
		if isPeer(subject) && (best == "" || w.advantage(subject, best) > 1) {
			best = subject
		}
	}
	return best
}

// isFarBehind spares later rounds a peer that no noise could make the best.
func (w *workload) isFarBehind(subject string) bool {
	return isPeer(subject) && w.advantage(w.bestPeer(), subject) > 3
}
