package sched_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/covey-sched/covey/sched/model"
)

// stream is three nodes of eight CPUs under an endless supply of one-second jobs that give no time limit.
// Jobs named "stuck" never end, and the fourth node is drained.
type stream struct {
	*scenario
	random *rand.Rand
	ends   map[model.ContainerID]model.Time
}

func (s *stream) do(line string) {
	words := strings.Fields(line)
	s.event(words[0], words[1:])
}

// run returns how long it took for a job to start, or limit.
func (s *stream) run(users []string, runTime time.Duration, until model.JobID, limit time.Duration) time.Duration {
	const step = 50 * time.Millisecond
	l := s.Ledger()
	for elapsed := time.Duration(0); elapsed < limit; elapsed += step {
		s.now = s.now.Add(step)
		s.SetTime(s.now)
		for c := range l.Containers.All() {
			if s.ends[c.ID] <= s.now && l.Jobs.Get(c.Job).Spec.Name != "stuck" {
				s.Exited(c.Node, model.Exit{Container: c.ID, Ending: model.Ending{Cause: model.CauseExit}})
			}
		}
		for range 2 { // more than can run
			s.do("submit user=" + users[s.random.IntN(len(users))])
		}
		s.Place(1000)
		for _, change := range s.Changes() {
			if c := change.Grant; c != nil && c.Job == until {
				return elapsed
			} else if c != nil {
				s.ends[c.ID] = s.now.Add(runTime + time.Duration(s.random.Int64N(int64(runTime/5))))
			}
		}
	}
	return limit
}

func TestAWholeNodeJobDoesNotStarve(t *testing.T) {
	var pinned []string
	for i := range 100 {
		pinned = append(pinned, fmt.Sprintf(`submit user=eve cpus=8 time=%dm require=name=="d"`, i+1))
	}
	blocked := []string{"submit user=eve name=stuck near=a", `submit user=eve cpus=8 require=name=="a"`}
	for name, test := range map[string]struct {
		users, before []string
	}{
		"of another user":                    {users: []string{"bob"}},
		"of the same user":                   {users: []string{"ann"}},
		"among several users":                {users: []string{"ann", "bob", "cy", "di"}},
		"beside a task that does not end":    {users: []string{"ann"}, before: blocked[:1]},
		"beside a reservation that is stuck": {users: []string{"ann", "bob"}, before: blocked},
		"behind jobs that cannot be placed":  {users: []string{"bob"}, before: slices.Concat(blocked, pinned)},
		"behind its user's urgent job":       {users: []string{"ann"}, before: append(slices.Clone(blocked), `submit priority=1 require=name=="d"`)},
	} {
		t.Run(name, func(t *testing.T) {
			s := &stream{scenario: &scenario{Scheduler: newScheduler(), now: epoch}, random: rand.New(rand.NewPCG(1, 1)), ends: map[model.ContainerID]model.Time{}}
			for _, line := range append([]string{"node a cpus=8", "node b cpus=8", "node c cpus=8", "node d cpus=8", "drain d"}, test.before...) {
				s.do(line)
				s.Place(1000)
			}
			s.run(test.users, time.Second, 0, time.Minute)
			s.do("submit cpus=8")
			wait := s.run(test.users, time.Second, s.Ledger().LastJob, time.Minute)
			if t.Log("it starts after", wait); wait > 30*time.Second {
				t.Errorf("it has waited for %s", wait)
			}
		})
	}
}
