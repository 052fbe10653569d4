//go:build linux && outside

package images

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/covey-sched/covey/agent/account"
	"github.com/covey-sched/covey/cmd/covey/testcluster"
	"github.com/covey-sched/covey/sched/model"
)

// hasCovey reports whether the binary under test runs in an image without a C library, which one with the race detector does not.
func hasCovey(s *site) bool { return s.covey("run --image IMAGE -- covey --version").Code() == 0 }

func TestWhatATaskSees(t *testing.T) {
	everywhere(t, func(t *testing.T, s *site) {
		user, err := account.ByName(s.user)
		testcluster.Check(t, err)
		s.expect("the files", s.sh("cat /etc/release; test ! -e /etc/removed; test ! -e /usr/share"), "one")
		s.expect("the user", s.sh("echo $(id -u) $(id -g) $(whoami); touch made"), fmt.Sprint(user.UID, " ", user.GID, " ", s.user))
		made, err := os.Stat(filepath.Join(s.Dir, "made"))
		testcluster.Check(t, err)
		s.expect("the owner of a new file", made.Sys().(*syscall.Stat_t).Uid, user.UID)
		testcluster.Check(t, os.Chmod(s.Write("secret", "hush"), 0o600))
		if user.UID != 0 {
			s.expectIn(s.sh("grep CapPrm /proc/self/status"), "0000000000000000")
			s.n.Expect(s.covey("run --image IMAGE -- cat", "secret"), 1, "Permission denied")
		}
		if s.user == alice {
			testcluster.Check(t, errors.Join(os.Chown(s.Dir+"/secret", 0, team), os.Chmod(s.Dir+"/secret", 0o040)))
			s.expect("a file of the user's further group", s.sh("cat secret"), "hush")
		}

		const traits = "umask; grep -h -e SigIgn -e SigBlk /proc/self/status; ls /proc/self/fd; readlink /proc/self/ns/net; cat /etc/hosts; sed 's|[0-9]*$||' /proc/self/cgroup"
		s.expect("what a plain task has too", s.sh(traits), s.must("run -- /bin/busybox sh -ec", traits))

		s.sh("echo two >/etc/release; rm /bin/ls; mkdir /new; touch /tmp/a $TMPDIR/b")
		s.expect("the next task's files", s.sh("cat /etc/release; test -e /bin/ls -a ! -e /new"), "one")

		s.expect("the image's own command", s.must("run --image IMAGE"), "hello world from /app")
		command := s.covey("run --image IMAGE -- sh -c", `greet "$OTHER $PYTHONPATH$COVEY_TASK"; env | grep _COVEY; echo ${PATH%:*}`)
		command.Env = append(command.Env, "GREETING=inherited", "OTHER=inherited", "PYTHONPATH=/host")
		s.expect("inherited variables", s.n.Expect(command, 0, ""), "hello inherited 1 from "+s.Dir+"\n/app/bin:/bin")
		s.expectIn(s.must("run --image IMAGE --env GREETING=given --scratch -- greet you"), "given you from "+s.n.Dir+"/scratch/")
		s.expect("a system folder", s.must("run --image IMAGE --workdir /etc -- cat release"), "one")
		s.expect("a script", s.must("run", s.Write("job.sh", "#!/bin/sh\r\n#COVEY --image "+s.image+"\r\ncat /etc/release; echo $1\r\n"), "!"), "one!")
		s.expect("a file without #!", s.must("run --image IMAGE -- bare"), "no first line")
		s.expect("a mount", s.must("run --image IMAGE --scratch --mount", s.Dir, "--", "ls", s.Dir+"/made"), s.Dir+"/made")
		s.n.Expect(s.covey("run --image IMAGE --mount /no/such/data -- true"), 1, "/no/such/data cannot be mounted")
		if hasCovey(s) {
			s.expect("covey inside", s.sh("covey status $COVEY_JOB"), "running")
			s.must("run --image IMAGE --memory", model.MinImageMemory.String(), "--", "true")
		}
		left, _ := filepath.Glob(filepath.Join(s.n.Dir, "work/*/*"))
		s.expect("what tasks have left", strings.Join(left, " "), "")
	})
}

func TestEndings(t *testing.T) {
	everywhere(t, func(_ *testing.T, s *site) {
		for i, test := range []struct {
			flags, script string
			code          int
			reason        string
		}{
			{"-- sh -c", "echo out; echo err >&2; exit 137", 137, "exit code 137"},
			{"-- sh -c", "kill -9 $$", 137, "signal SIGKILL"},
			{"-- sh -c", "kill -TERM $$; sleep 60", 143, "signal SIGTERM"},
			{"-- sh -c", "setsid sleep 600 & exit 3", 3, "exit code 3"},
			{"--memory 64M -- sh -c", "exec dd if=/dev/zero of=/dev/null bs=150M", 137, "out of memory"},
			{"--time 1s -- sleep", "600", 143, "time limit"},
			{"--", "python3", 127, "command not found: python3"},
			{"--", "orphan", 127, "the interpreter that /app/bin/orphan names is missing"},
			{"--", "/app", 126, "cannot start"},
		} {
			s.expect(test.script, s.covey("run --image IMAGE "+test.flags, test.script).Code(), test.code)
			s.expectIn(s.n.Job(fmt.Sprint(i+1)).Reason, test.reason)
		}
		s.expect("the log", s.n.Expect(s.covey("logs 1"), 0, "err\n"), "out")
		s.expect("the log of what did not start", s.must("logs 7"), "")
		s.expect("a peak that counts the command", s.n.Job("5").PeakMemory > 50*model.MiB, true)
		s.expect("processes that are left", len(s.Tasks()), 0)

		id := s.must("submit --image IMAGE -- sh -c", "trap 'echo term >>heard' TERM; echo up >heard; until [ -e done ]; do sleep 0.05; done; echo end >>heard")
		s.AwaitLines("heard", 1)
		s.must("cancel", id)
		s.AwaitLines("heard", 2)
		s.Write("done", "")
		s.n.Expect(s.covey("wait", id), 1, "")
		s.expect("what a cancelled task heard in its grace", strings.Join(s.Lines("heard"), " "), "up term end")

		id = s.must("submit --image IMAGE --array 1-2 -- sleep 600") // it is cancelled at some point of its start
		s.must("cancel", id)
		s.covey("wait", id).Code()
		s.expect("its state", s.n.Job(id).State, model.Cancelled)
	})
}

func TestFreezingAndRestart(t *testing.T) {
	everywhere(t, func(_ *testing.T, s *site) {
		s.n.Apply("lease: 2s")
		id := s.must("submit --image IMAGE -- sh -c", "until [ -e done ]; do echo $$ >>beats; sleep 0.05; done")
		first := s.AwaitLines("beats", 1)[0]
		s.n.Kill()
		count, since := 0, time.Now()
		s.Eventually("the task to be frozen", func() bool {
			if now := len(s.Lines("beats")); now != count {
				count, since = now, time.Now()
			}
			return time.Since(since) > time.Second
		})
		s.n.Start()
		s.expect("the process after a thaw", s.AwaitLines("beats", count+1)[count], first)
		s.Write("done", "")
		s.must("wait", id)
	})
}

func TestGangs(t *testing.T) {
	t.Parallel()
	s := newSite(t, "", alice, "crun")
	s.addNode("runc")
	run := s.covey("run --image IMAGE --slots 4 -- covey each -- cat /etc/release")
	if hasCovey(s) {
		s.expect("each slot's output", strings.Count(s.n.Expect(run, 0, ""), "one"), 4)
		s.n.Expect(s.covey("run --image IMAGE --slots 4 -- python3"), 127, "command not found")
	} else {
		s.n.Expect(run, 126, "CGO_ENABLED=0")
	}
}

func TestGPUDriver(t *testing.T) {
	t.Parallel()
	s := newSite(t, "", alice, "")
	s.addNode("crun", "--resource", "gpu=0,1")
	s.Write("n2-path/libcuda.so.1", "the driver")
	const show = `cat "$LD_LIBRARY_PATH/libcuda.so.1"`
	s.expect("the driver", s.must("run --image IMAGE --resource gpu=1 -- sh -c", show), "the driver")
	s.n.Expect(s.covey("run --image IMAGE -- sh -c", show), 1, "No such file")
}

// BenchmarkLaunch gives the time of a task in an image that is cached, and of a plain one.
func BenchmarkLaunch(b *testing.B) {
	for _, runtime := range []string{"none", "crun", "runc"} {
		b.Run(runtime, func(b *testing.B) {
			const tasks = 100
			s, run := newSite(b, "", alice, strings.TrimPrefix(runtime, "none")), fmt.Sprint("run --array 1-", tasks, "%1")
			if runtime != "none" {
				run += " --image IMAGE"
			}
			s.must(run + " -- /bin/busybox true")
			for b.Loop() {
				s.must(run + " -- /bin/busybox true")
			}
			b.ReportMetric(b.Elapsed().Seconds()*1000/tasks/float64(b.N), "ms/task")
		})
	}
}
