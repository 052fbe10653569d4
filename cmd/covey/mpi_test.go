//go:build linux && outside

package main_test

import (
	"flag"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var otherMPI = flag.String("mpi", "", "a folder with the mpicc and mpirun of one more MPI")

func TestMPI(t *testing.T) {
	tools := map[string]string{"openmpi": "%s.openmpi", "mpich": "%s.mpich"}
	if *otherMPI != "" {
		tools["other"] = *otherMPI + "/%s"
	}
	for name, tool := range tools {
		t.Run(name, func(t *testing.T) {
			c := apartCluster(t, nil, nil, nil)
			n, program, mpirun := c.Nodes[1], filepath.Join(c.Dir, "allreduce"), fmt.Sprintf(tool, "mpirun")
			if said, err := exec.Command(fmt.Sprintf(tool, "mpicc"), "-Wall", "-Werror", "-o", program, "../../testdata/allreduce.c").CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, said)
			}
			for flags, nodes := range map[string]string{
				"--slots 6": "n1 n1 n2 n2 n3 n3", "--slots 4 --spread round-robin": "n1 n1 n2 n3", "--slots 3 --spread 1": "n1 n2 n3",
				"--slots 2 --spread one-node --prefer-node n3": "n3 n3", "--slots 5 --master-alone --master-require name=='n2'": "n2 n1 n1 n3 n3",
				// As when it is submitted from within another scheduler's job.
				"--slots 5 --env SLURM_JOBID=1 --env SLURM_NODELIST=x --env PBS_NODEFILE=/dev/null": "n1 n1 n2 n2 n3",
			} {
				var want []string
				placed := strings.Fields(nodes)
				for rank, node := range placed {
					want = append(want, fmt.Sprintf("rank %d on %s has %d", rank, node, len(placed)*(len(placed)+1)/2))
				}
				got := strings.Split(n.Expect(n.As(alice, args("run --time 1m "+flags, "--", mpirun, program)...), 0, ""), "\n")
				slices.Sort(got)
				expectEqual(t, flags, strings.Join(got, ", "), strings.Join(want, ", "))
			}

			// Three nodes on one machine's loopback, which is within a namespace since this is a job there.
			if name != "other" { // Open MPI 5 needs a machine for each node
				local := n.Expect(n.As(alice, args("run --require name=='n1' --time 1m -- env -u COVEY_TOKEN covey run --local=3 --slots 6 --spread 2 --cpus 0.5 --", mpirun, program)...), 0, "")
				expectContains(t, local, "rank 5 on ")
			}

			id := n.Expect(n.As(alice, args("submit --slots 6 --output ranks --", mpirun, program, "wait")...), 0, "")
			c.AwaitLines("ranks", 6)
			leader, _ := c.Leader()
			leader.Kill()
			leader.Start()
			c.Settle(3)
			expectEqual(t, "the job after its leader's death", n.Job(id).Tasks.Running, 1)
			n.Must("cancel", id)
			n.Expect(n.Covey("wait", id), 1, "")
			expectEqual(t, "processes left", len(c.Tasks()), 0)
		})
	}
}
