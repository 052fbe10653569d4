//go:build linux

package torque_test

import "testing"

// counts prints how many lines each node has in turn.
const counts = "echo $(uniq -c $PBS_NODEFILE | awk '{print $1}')\n"

func TestLayouts(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3)
	s.runs("-l nodes=2:ppn=3:quick,mem=1gb", counts+"echo $PBS_NP $PBS_NUM_NODES $PBS_NUM_PPN $COVEY_CPUS $COVEY_MEMORY $(sort -u $PBS_NODEFILE)",
		"3 3", "6 2 3 3 536870912 n1 n2")
	s.runs("-l nodes=n3:ppn=2+n2.example.org+n2", "echo $COVEY_NODE $(cat $PBS_NODEFILE)", "n3 n3 n3 n2 n2")
	s.runs("-l nodes=1:big+2", "echo $COVEY_NODE $PBS_NUM_NODES", "n3 3")
	s.runs("-l nodes=1:big+2:ppn=3:fast", counts+"echo $COVEY_NODE $COVEY_CPUS $PBS_NP $(pbsdsh echo | wc -l)", "1 3 3", "n3 1 7 7")
	s.runs("-l nodes=1:ppn=2:fast+1:big", "echo $COVEY_CPUS $(tail -n +3 $PBS_NODEFILE)", "2 n3")
	s.matches("qstat -f 5", `exec_host = n[12]/0\+n[12]/1\+n3/0\n`)
	s.runs("-l nodes=1:ppn=2:gpus=2:exclusive_process", "echo $COVEY_NODE $COVEY_RESOURCE_GPU", "n1 0,1")
	s.runs("-l procs=6,pmem=100mb", counts+"echo $COVEY_MEMORY", "4 2", "419430400")
	s.runs("-l select=2:ncpus=2:mem=1gb,place=pack", counts+"echo $COVEY_CPUS $NCPUS $OMP_NUM_THREADS", "2", "4 2 2")
	s.runs("-l select=3:ncpus=2:mpiprocs=2:ompthreads=1 -l place=scatter", counts+"echo $OMP_NUM_THREADS", "2 2 2", "1")
	s.runs("-l select=1:ncpus=3:mem=2gb:big=true+1:ncpus=2:mem=1gb", "echo $COVEY_NODE $COVEY_CPUS $COVEY_MEMORY", "n3 3 2147483648")
	s.runs("-l select=1:fast=false", "echo $COVEY_NODE", "n3")
	s.runs("-l select=2:ncpus=1,place=excl", counts+"echo $COVEY_CPUS", "2", "4")
	s.runs("-W x=NACCESSPOLICY:SINGLEJOB -l nodes=2", counts+"echo $COVEY_CPUS", "1 1", "4")
}

func TestPbsdsh(t *testing.T) {
	t.Parallel()
	s := newSite(t, 2)
	s.runs("-l nodes=n2:ppn=2+n1:ppn=2 -v SENT=sent -d .", `
where() { echo $(pbsdsh "$@" sh -c 'echo $PBS_VNODENUM/$PBS_NODENUM/$COVEY_NODE' | sort); }
where; where -u; where -c3; where -o -n 3; where -h n1 --
pbsdsh -s sh -c 'printf $PBS_VNODENUM'; echo
export OWN=own; cd /
for flags in "" -E "-e OWN,SENT=new"; do pbsdsh -n 2 $flags sh -c 'echo "$SENT [$OWN] $PWD"'; done
pbsdsh -n 0 echo -n '$HOME  *'; echo
pbsdsh sh -c 'exit $((PBS_VNODENUM == 2 ? 5 : 0))'; echo $?
pbsdsh -n 4 true; pbsdsh -u no-such-program 2>/dev/null; echo $?
`, "0/0/n2 1/0/n2 2/1/n1 3/1/n1", "0/0/n2 2/1/n1", "0/0/n2 1/0/n2 2/1/n1", "3/1/n1", "2/1/n1", "0123",
		"sent [] "+s.Dir, "sent [own] "+s.Dir, "new [own] "+s.Dir, "$HOME  *", "pbsdsh: task 2 exit status 5", "5",
		`pbsdsh: -n: "4" is not a whole number from 0 to 3`, "127")
	s.runs("", `export OWN=own; pbsdsh sh -c 'echo "$PBS_VNODENUM [$OWN]"; exit 4'; echo $?`, "0 []", "pbsdsh: task 0 exit status 4", "4")
	s.fails("env -u COVEY_JOB pbsdsh true", 1, "not executing under PBS")
}

// TestHadoopOnDemand makes the calls with which that took nodes, started its daemons on them and gave them back.
func TestHadoopOnDemand(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3)
	id := s.must(`echo 'pbsdsh sh -c "echo \$COVEY_NODE >> \$RING; sleep 600"' |
		qsub -l nodes=3,walltime=3600 -W x=qos:hod -N HOD -r n -d /tmp/ -q batch -A hod -v RING=$PWD/ring`)
	s.AwaitLines("ring", 3)
	s.matches("qstat -f -1 "+id, `(?s)job_state = R\n.*exec_host = n\d/0\+n\d/0\+n\d/0\n`)
	s.must("qalter -W notes='ring at http://n1:5000, size 3' " + id)
	s.shows(id, "notes", "ring at http://n1:5000, size 3", "Account_Name", "hod", "Rerunable", "False")
	s.matches("pbsnodes n3", `^n3\n     state = free\n     np = 4\n     properties = big\n     ntype = cluster\n     jobs = 0/1.covey\n`)
	s.matches("pbsnodes -x :fast", `<Data><Node><name>n1</name>.*<gpus>2</gpus></Node><Node><name>n2</name>[^3]*jobs`)
	s.matches("pbsnodes -o n2; pbsnodes -l; pbsnodes -c n2; pbsnodes -l", `^n2 +offline$`)
	s.prints("qdel "+id, "")
	s.awaitState(id, "C")
}
