package sched_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/covey-sched/covey/sched/model"
)

// The cluster has more nodes than a task is weighed on, two resources with devices, and one node that only counts the second.
func TestNoTaskMissesRoomAmongManyDevices(t *testing.T) {
	for seed := range uint64(4) {
		s, random := &scenario{Scheduler: newScheduler(), now: epoch}, rand.New(rand.NewPCG(seed, 0))
		do := func(parts ...[]string) {
			var words []string
			for _, choices := range parts {
				words = append(words, strings.Fields(choices[random.IntN(len(choices))])...)
			}
			s.event(words[0], words[1:])
		}
		do([]string{"node counts cpus=16 memory=16G fpga=8"})
		for i := range 40 {
			do([]string{fmt.Sprint("node n", i)}, []string{"cpus=4 memory=8G", "cpus=16 memory=16G"}, []string{"gpu=a,b", "gpu=a,b,c,d", "gpu=a,b fpga=x,y", ""})
		}
		var running []model.Container
		for range 600 {
			if len(running) > 0 && random.IntN(3) == 0 {
				at := random.IntN(len(running))
				s.Exited(running[at].Node, model.Exit{Container: running[at].ID, Ending: model.Ending{Cause: model.CauseExit}})
				running[at], running = running[len(running)-1], running[:len(running)-1]
			} else {
				do([]string{"submit"}, []string{"cpus=1", "cpus=3 memory=4G"}, []string{"", "gpu=0.2", "gpu=0.45", "gpu=0.7", "gpu=1", "gpu=2", "gpu=0.3 fpga=0.5", "fpga=3"})
			}
			search := s.AuditSearch()
			s.Place(math.MaxInt)
			if err := errors.Join(search, s.Audit()); err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
			for _, change := range s.Changes() {
				if c := change.Grant; c != nil {
					running = append(running, *c)
					if room := &s.Ledger().Nodes[c.Node].Room; isOverdrawn(room.FreeDevices("gpu")) || isOverdrawn(room.FreeDevices("fpga")) {
						t.Fatalf("seed %d: job %d overdraws one of %v", seed, c.Job, c.Devices)
					}
				}
			}
		}
	}
}

func isOverdrawn(devices []model.Milli) bool { return len(devices) > 0 && slices.Min(devices) < 0 }
