//go:build linux

package torque_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/covey-sched/covey/cmd/covey/testcluster"
)

func TestScripts(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	s.Write("first.sh", "\uFEFF#!/bin/sh\r\n\r\n  #PBS -N 42 # the user's -q comment\r\n##PBS -q nowhere\r\n#PBS -lwalltime=1:0:0:5,\\\r\n  qos=high -q old@elsewhere\r\n"+
		"#PBS -m abe -M a@example.org -v 'A=x y',B\r\n"+
		`[ "$PWD" = "$HOME" ] && echo "home $PBS_JOBID $PBS_JOBNAME $PBS_QUEUE $PBS_WALLTIME $PBS_O_WORKDIR $A $B [$C] $# $2"`+"\r\n#PBS -N late\r\necho oops >&2\r\n")
	first := s.shell(`B=b C=c qsub first.sh -F 'one "two words"' -W block=true`)
	if id := s.Nodes[0].Expect(first, 0, "line 9 does not count"); id != "1.covey" || strings.Count(first.Err.String(), "mail") != 1 {
		t.Errorf("qsub printed %q and %q", id, &first.Err)
	}
	s.has("42.o1", "home 1.covey 42 old 86405 "+s.Dir+" x y b [] 2 two words")
	s.has("42.e1", "oops")
	s.shows("1", "queue", "long", "exit_status", "0", "Resource_List.walltime", "24:00:05")

	s.prints("echo 'echo $PBS_JOBNAME $PBS_NP; cat $PBS_NODEFILE' | qsub -z -W block=true", "")
	s.has("STDIN.o2", "STDIN 1", "n1")
	s.runs("", "#!/usr/bin/awk -f\nBEGIN { print \"awk\" }\n", "awk")
	s.runs("-S /bin/bash", "\n#!/bin/sh\nshopt -q login_shell && echo login\n", "login")
	s.runs("-N typed", "#PBS -N written\necho $PBS_JOBNAME\n", "typed")
	s.runs("-C '#X'", "#X -N other\n#PBS -q nowhere\necho $PBS_JOBNAME\n", "other")
	s.runs("-d bin -w /x -W umask=027", "echo $PWD $PBS_O_INITDIR $PBS_O_WORKDIR\n", s.Dir+"/bin "+s.Dir+"/bin /x")
	s.runs("-F -verbose -v 'T=$(id) {job}'", `echo "$1 $T"`, "-verbose $(id) {job}")
	s.must(`mkdir tools; ln -s /bin/echo tools/say; echo 'say $MARK' | MARK=m PATH=$PWD/tools:$PATH qsub -V -W block=true -o all.out -e /dev/null`)
	s.has("all.out", "m")
	s.must(`qsub -W block=true -o command.out -e /dev/null -- echo '$HOME' -N`)
	s.has("command.out", "$HOME -N")
	s.fails("echo 'exit 7' | qsub -W block=true", 7, "exit code 7")
	if said := s.fails(`echo in | qsub -I -x 'cat; echo $PBS_ENVIRONMENT; exit 3'`, 3, ""); !strings.HasSuffix(said, "in\nPBS_INTERACTIVE") {
		t.Errorf("the interactive job printed %q", said)
	}

	s.Write("own.sh", "#!/bin/sh\n#PBS -N own -l nodes=1:ppn=2 -t 3 -v A=a\necho $PBS_JOBNAME $PBS_ARRAYID $PBS_NP $A $PWD $(cat $PBS_NODEFILE)\n")
	s.prints("covey run -n own.sh", "own-3 3 2 a "+s.Dir+" n1 n1")
}

func TestOutputFiles(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	s.Write("a.sh", "echo $PBS_JOBID $PBS_JOBNAME $PBS_ARRAYID $PBS_ARRAY_INDEX; echo error >&2\n")
	s.prints("mkdir logs; qsub -W block=true -t 0,2-3%1 -e logs a.sh", "1[].covey")
	s.has("a.sh.o1-2", "1[2].covey a.sh-2 2 2")
	s.has("logs/a.sh.e1-0", "error")
	s.must("qsub -W block=true -J 1-5:4 -e 'e.^array_index^' a.sh")
	s.has("a.sh.o2.5", "2[5].covey a.sh 5 5")
	s.has("e.5", "error")
	s.must("qsub -W block=true -t 4 -o named -e /dev/null a.sh")
	s.has("named-4", "3[4].covey a.sh-4 4 4")
	s.must(`qsub -W block=true -j eo -v TAG=t -e 'somewhere:$PBS_O_WORKDIR/{x}_${PBS_JOBID}_$TAG' a.sh`)
	s.has("{x}_4.covey_t", "4.covey a.sh", "error")
	s.prints("ls | grep -c -e o4 -e null || true", "0")

	s.Write("again", "from an earlier job\n")
	s.prints("qsub -z -W block=true -j oe -o again a.sh; grep -c earlier again; tail -1 again", "0\nerror")

	id := s.must("qsub -h -k o -o ignored -e host:there a.sh")
	s.matches("qstat -f -1 "+id, `(?s)Error_Path = \S+:`+s.home()+`/there\n.*Output_Path = \S+:`+s.home()+`/a.sh.o6\n`)
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	s.Write("a.sh", "true\n")
	s.Write("bad.sh", "#!/bin/sh\n\n#PBS -j y\n")
	s.fails("qsub -l walltime=1 bad.sh", 1, `bad.sh: line 3: -j: "y" is not oe`)
	for options, complaint := range map[string]string{
		"-l nodes=1:nvme": `property "nvme"`, "-l scratch=1gb": `unknown resource "scratch"`, "-q none": `unknown queue "none"`,
		"-W group_list=x": `unknown project "x"`, "-l nodes=0": "-l nodes", "-l nodes=1:ppn=9": "CPU", "-l nodes=1,select=1": "cannot be combined",
		"-l walltime=1h": "not a time", "-l mem=lots": "not a size", "-l place=group=rack": "group=rack", "-l select=2:ncpus=2+2:ncpus=1": "joined by +",
		"-d missing": "no such file", "-W depend=afterok:99": "no such job", "-F \\'": "-F", "-I -t 1-2": "array",
	} {
		s.fails("qsub "+options+" a.sh", 1, complaint)
	}
	for options, complaint := range map[string]string{
		"-W stagein=a@b:c": "stagein", "-W depend=before:1": `"before"`, "-W 'depend=afterok:1[2]'": "part of an array", "-W depend=afterok:": "names no job",
		"-X": "X11", "-u somebody-else": "runs as", "-p 2000": "-1024 to 1023", "-t 5-1": "-t", "-notify": "Grid Engine", "-b y": "-b", "-y": "unknown option", "extra": "-F",
	} {
		s.fails("COVEY_DIALECT=torque qsub "+options+" a.sh", 2, complaint)
	}
	s.prints("qstat", "")
}

func TestDependenciesAndEndings(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	held, array := s.must("echo 'exit 3' | qsub -h"), s.must("echo true | qsub -h -t 1-2")
	after := func(list string) string { return s.must("echo true | qsub -W 'depend=" + list + "'") }
	never, rescue, begun := after("afterok:"+held), after("afternotok:"+held+",afterokarray:"+array), after("after:1")
	s.shows(rescue, "job_state", "H", "depend", "afterok:2.covey,afternotok:1.covey")
	s.must("qrls " + held)
	s.awaitState(begun, "C")
	s.awaitState(never, "C")
	s.shows(rescue, "job_state", "H")
	s.must("qrls '" + array + "'")

	for id, status := range map[string]string{
		held: "3", never: "-1", rescue: "0", begun: "0",
		s.must("echo 'kill -KILL $$' | qsub"):                     "265",
		s.must("echo 'sleep 600' | qsub -l walltime=1"):           "-11",
		s.must("echo 'while :; do :; done' | qsub -l cput=00:01"): "-12",
	} {
		s.awaitState(id, "C")
		s.shows(id, "exit_status", status)
	}
	s.shows(s.must("echo true | qsub -a 209901020304"), "job_state", "W", "Execution_Time", "Fri Jan  2 03:04:00 2099")

	s.Write("trap.sh", "trap 'echo term; exit 0' TERM; echo $PBS_JOBID > $PBS_O_WORKDIR/begun; sleep 600 & wait\n")
	blocked := s.shell("exec qsub -W block=true -o trap.out trap.sh")
	testcluster.Check(t, blocked.Start())
	id := s.AwaitLines("begun", 1)[0]
	testcluster.Check(t, blocked.Process.Signal(syscall.SIGTERM))
	s.Nodes[0].Expect(blocked, 143, "cancelled")
	s.has("trap.out", "term")
	s.shows(id, "exit_status", "271")
}
