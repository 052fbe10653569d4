//go:build linux && outside

package clients

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestMPI(t *testing.T) {
	t.Parallel()
	// Each of these writes a line for each slot to the file "slots".
	const (
		slotsOfGridEngine = `awk '{ for (i = 0; i < $2; i++) print $1 }' $PE_HOSTFILE >slots`
		slotsOfTorque     = `cd $PBS_O_WORKDIR; cat $PBS_NODEFILE >slots`
	)
	jobs := []struct {
		directive, listSlots, flags string
		nodes                       int
	}{
		{"#$ -cwd -j y -pe mpi 4", slotsOfGridEngine, "", 2},
		{"#$ -cwd -j y -pe mpi 5", slotsOfGridEngine, "-np $NSLOTS", 3},
		{"#$ -cwd -j y -pe make 3", slotsOfGridEngine, "-np $NSLOTS", 3},
		{"#PBS -j oe -l nodes=2:ppn=2", slotsOfTorque, "", 2},
		{"#PBS -j oe -l nodes=2:ppn=2", slotsOfTorque, "-machinefile $PBS_NODEFILE", 2},
		{"#PBS -j oe -l nodes=2:ppn=2", slotsOfTorque, "-np $PBS_NP -machinefile $PBS_NODEFILE", 2},
		// Left to itself, Open MPI gives all its cores to a node that the file names once.
		{"#PBS -j oe -l nodes=3:ppn=1", slotsOfTorque, "-machinefile $PBS_NODEFILE", 3},
		{"#PBS -j oe -l nodes=3:ppn=1", slotsOfTorque, "-np $PBS_NP -machinefile $PBS_NODEFILE", 3},
		{"#$ -cwd -j y -pe mpi 5", slotsOfGridEngine, "-np $NSLOTS -machinefile slots", 3},
		{"#PBS -j oe -l select=2:ncpus=2:mpiprocs=2", slotsOfTorque, "", 2},
	}
	for _, mpi := range []string{"openmpi", "mpich"} {
		t.Run(mpi, func(t *testing.T) {
			s := newSite(t, "mpicc."+mpi, "mpirun."+mpi)
			compile := exec.Command("mpicc."+mpi, "-o", filepath.Join(s.Dir, "allreduce"), "../../../../testdata/allreduce.c")
			if said, err := compile.CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, said)
			}
			for i, job := range jobs {
				what, output := job.directive+", mpirun "+job.flags, fmt.Sprint("output", i)
				s.Write("job.sh", fmt.Sprintf("#!/bin/sh\n%s -o %s\n%s\nmpirun.%s %s ./allreduce\n", job.directive, output, job.listSlots, mpi, job.flags))
				s.expect(what+": the exit code", s.login.Covey("wait", s.submit("job.sh")).Code(), "0")

				slots := s.Lines("slots")
				var want []string
				for rank, node := range slots {
					want = append(want, fmt.Sprintf("rank %d on %s has %d", rank, node, len(slots)*(len(slots)+1)/2))
				}
				s.expect(what, strings.Join(slices.Sorted(slices.Values(s.Lines(output))), ", "), strings.Join(want, ", "))
				s.expect(what+": the nodes", len(slices.Compact(slots)), fmt.Sprint(job.nodes))
			}
			s.expect("processes left", s.Tasks(), "[]")
		})
	}
}
