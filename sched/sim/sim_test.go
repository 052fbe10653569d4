package sim_test

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/covey-sched/covey/sched/model"
	"github.com/covey-sched/covey/sched/sim"
)

func withOrder(order model.Order) model.Settings {
	settings := model.DefaultSettings()
	settings.Policy = model.DefaultPolicy()
	settings.Policy.Order = order
	return settings
}

func replay(t testing.TB, log *sim.Log, options sim.Options) *sim.Outcome {
	options.CPUs = log.CPUs
	outcome, err := sim.Replay(log, options)
	if err != nil {
		t.Fatal(err)
	}
	return outcome
}

func randomLog(seed uint64) *sim.Log {
	random, log := rand.New(rand.NewPCG(seed, 0)), &sim.Log{CPUs: 64}
	for id, submit := int64(1), 0.0; id <= 2000; id++ {
		limit := float64(int(600) << random.IntN(6))
		submit += math.Floor(random.ExpFloat64() * 700)
		log.Jobs = append(log.Jobs, sim.Job{
			ID: id, User: random.Int64N(8), CPUs: 1 << random.IntN(7), Submit: submit, Limit: limit, Run: math.Ceil(limit * random.Float64() * random.Float64()),
		})
	}
	return log
}

// textbookEASY returns the start of each job, by the definition and with no index.
func textbookEASY(log *sim.Log) []float64 {
	starts := make([]float64, len(log.Jobs))
	var waiting, running []int
	for next, free := 0, log.CPUs; next < len(log.Jobs) || len(running) > 0; {
		now := math.Inf(1)
		if next < len(log.Jobs) {
			now = log.Jobs[next].Submit
		}
		for _, i := range running {
			now = min(now, starts[i]+log.Jobs[i].Run)
		}
		running = slices.DeleteFunc(running, func(i int) bool {
			ended := starts[i]+log.Jobs[i].Run == now
			if ended {
				free += log.Jobs[i].CPUs
			}
			return ended
		})
		for ; next < len(log.Jobs) && log.Jobs[next].Submit == now; next++ {
			waiting = append(waiting, next)
		}
		shadow, spare, reserved := 0.0, int64(0), false
		waiting = slices.DeleteFunc(waiting, func(i int) bool {
			job := log.Jobs[i]
			inTime := !reserved || now+job.Limit <= shadow
			if job.CPUs <= free && (inTime || job.CPUs <= spare) {
				if starts[i], free, running = now, free-job.CPUs, append(running, i); !inTime {
					spare -= job.CPUs
				}
				return true
			}
			if !reserved {
				due := func(i int) float64 { return starts[i] + log.Jobs[i].Limit }
				slices.SortFunc(running, func(a, b int) int { return cmp.Compare(due(a), due(b)) })
				reserved, spare = true, free-job.CPUs
				for _, other := range running {
					if spare < 0 || due(other) == shadow {
						shadow, spare = due(other), spare+log.Jobs[other].CPUs
					}
				}
			}
			return false
		})
	}
	return starts
}

func TestArrivalOrderIsEASYBackfilling(t *testing.T) {
	for seed := range uint64(5) {
		log := randomLog(seed)
		want := textbookEASY(log)
		for i, job := range replay(t, log, sim.Options{Settings: withOrder(model.OrderArrival)}).Jobs {
			if job.Start != want[i] {
				t.Fatalf("seed %d: job %d starts at %v, and by the book at %v", seed, job.ID, job.Start, want[i])
			}
		}
	}
}

// Making one job run longer may change nothing that is decided before it would have ended.
func TestThePolicySeesNoRunTimeBeforeTheEnd(t *testing.T) {
	for _, options := range []sim.Options{{}, {HideLimits: true}, {NodeCPUs: 8}} {
		log := randomLog(1)
		options.Settings = model.DefaultSettings()
		before := replay(t, log, options).Jobs
		cutoff := math.Inf(1)
		for i, job := range before {
			if job.Start+job.Run > before[1000].Start && job.Run < job.Limit {
				log.Jobs[i].Run, cutoff = job.Limit, min(cutoff, job.Start+job.Run)
			}
		}
		after := replay(t, log, options).Jobs
		for i := range before {
			if min(before[i].Start, after[i].Start) < cutoff && before[i].Start != after[i].Start {
				t.Fatalf("%+v: job %d starts at %v or at %v, by run times that had yet to show", options, before[i].ID, before[i].Start, after[i].Start)
			}
		}
		if slices.EqualFunc(before, after, func(a, b sim.Job) bool { return a.Start == b.Start }) {
			t.Fatal("longer runs changed nothing at all")
		}
	}
}

// Users whose tasks differ in size and length get the same share for as long as both have a deep backlog.
func TestBackloggedUsersShareEqually(t *testing.T) {
	log := &sim.Log{CPUs: 48}
	for user, job := range []sim.Job{{CPUs: 1, Run: 70}, {CPUs: 4, Run: 600}, {CPUs: 8, Run: 210}} {
		for job.User, job.Submit = int64(user), float64(user); len(log.Jobs) < 20_000*(user+1); {
			job.ID, job.Run = job.ID+1, job.Run+float64(job.ID%7-3)
			log.Jobs = append(log.Jobs, job)
		}
	}
	const until = 60_000
	var work [3]float64
	for _, job := range replay(t, log, sim.Options{Settings: model.DefaultSettings()}).Jobs {
		work[job.User] += max(min(job.Run, until-job.Start), 0) * float64(job.CPUs) / (48 * until)
	}
	if slices.Min(work[:]) < 0.28 || slices.Max(work[:]) > 0.38 {
		t.Errorf("the users got %.2f of the cluster", work)
	}
}
