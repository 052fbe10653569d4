//go:build linux

package main_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/covey-sched/covey/agent/stream"
	"github.com/covey-sched/covey/cmd/covey/testcluster"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/client"
	"github.com/covey-sched/covey/sched/model"
)

// startPiped starts a command whose input is a pipe that holds first, and returns the writing end.
func startPiped(t testing.TB, command *testcluster.Command, first string) *os.File {
	reading, writing, err := os.Pipe()
	testcluster.Check(t, err)
	t.Cleanup(func() { _ = writing.Close() })
	_, err = writing.WriteString(first)
	testcluster.Check(t, err)
	command.Stdin = reading
	testcluster.Check(t, command.Start())
	testcluster.Check(t, reading.Close())
	return writing
}

func noise(size model.Bytes) io.Reader {
	return io.LimitReader(rand.NewChaCha8([32]byte{}), int64(size))
}

func sumOfNoise(size model.Bytes) string {
	sum := sha256.New()
	_, _ = io.Copy(sum, noise(size))
	return fmt.Sprintf("%x  -", sum.Sum(nil))
}

func TestInputResumesAcrossRestarts(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 3)
	c.Settle(3)
	near, host := c.Nodes[1], c.Nodes[2]
	// It reads nothing at first, so that the first restart finds every buffer full.
	run := near.Covey(args("run --require name=='n3'", shell("echo $COVEY_ATTEMPT >>started; "+awaitFile("go")+"; sha256sum")...)...)
	pipe := startPiped(t, run, "")
	restarts := []*testcluster.Node{host, c.Nodes[0], near, host}
	const part = 8 * model.MiB
	data := noise(part * model.Bytes(len(restarts)))
	c.AwaitLines("started", 1)
	for i, n := range restarts {
		_, err := io.CopyN(pipe, data, int64(model.MiB))
		testcluster.Check(t, err)
		written := make(chan error)
		go func() { _, err := io.CopyN(pipe, data, int64(part-model.MiB)); written <- err }()
		[]func(){n.Kill, n.Stop}[i/3]()
		c.Write("go", "")
		n.Start()
		testcluster.Check(t, <-written)
	}
	testcluster.Check(t, pipe.Close())
	expectEqual(t, "what the task read", near.Expect(run, 0, ""), sumOfNoise(part*model.Bytes(len(restarts))))
	expectEqual(t, "attempts", fmt.Sprint(c.Lines("started")), "[1]")
}

func TestAnotherAttemptGetsTheWholeInputOrFails(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 2)
	n, spare := c.Nodes[0], c.Add("--resource", "here=4")
	c.Settle(3)
	n.Apply("lease: 3s")
	n.Must("drain", spare.Name)
	doomed := c.Add("--resource", "here=4")
	const small, large = 3 * model.MiB, 17 * model.MiB
	run := func(read string) *testcluster.Command {
		return n.Covey(args("run --cpus 0.1 --resource here=1", shell(`sum=$(`+read+`); echo up >>read; [ $COVEY_ATTEMPT = 2 ] || sleep 600; echo "$sum"`)...)...)
	}
	kept, tooLong, seekable, idle := run("sha256sum"), run("sha256sum"), run("sha256sum"), run("echo unread")
	text, _ := io.ReadAll(noise(large))
	file, err := os.Open(c.Write("large", string(text)))
	testcluster.Check(t, err)
	defer file.Close()
	kept.Stdin, tooLong.Stdin, seekable.Stdin = noise(small), noise(large), file
	for _, each := range []*testcluster.Command{kept, tooLong, seekable} {
		testcluster.Check(t, each.Start())
	}
	startPiped(t, idle, "")
	c.AwaitLines("read", 4)

	// A node that hangs closes none of its connections.
	doomed.Signal(syscall.SIGSTOP)
	n.Must("resume", spare.Name)
	expectEqual(t, "from a short pipe", n.Expect(kept, 0, "starts again"), sumOfNoise(small))
	expectEqual(t, "from a file", n.Expect(seekable, 0, ""), sumOfNoise(large))
	expectEqual(t, "with an idle pipe", n.Expect(idle, 0, ""), "unread")
	expectEqual(t, "from a long pipe", n.Expect(tooLong, 143, "input lost: the task started again after 17M of piped input"), "")
}

func TestInputThatIsCutShortHasNoEnd(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 2)
	n := c.Nodes[1]
	n.Apply("lease: 3s")
	const readAll = "cat >/dev/null; echo $COVEY_JOB >>ended"
	cases := []struct {
		first, script string
		signal        syscall.Signal
		reason        string
	}{
		{"part\n", "read line; up; " + readAll, syscall.SIGKILL, "went away after 5B of the task's standard input"},
		{"", "up; " + readAll, syscall.SIGHUP, "waits for standard input from a `covey run` that has gone"},
		{"", "up; " + awaitFile("go"), syscall.SIGHUP, ""},
		{"one\nunread\n", "read line; up; " + awaitFile("go"), syscall.SIGKILL, ""},
		{"", "up; covey each -- sh -c '" + awaitFile("go") + "'", syscall.SIGHUP, ""},
	}
	for i, each := range cases {
		flags := "run --cpus 0.1 --require name=='n1'"
		if strings.Contains(each.script, "covey each") {
			flags += " --slots 1"
		}
		run := n.Covey(args(flags, shell("up() { echo >>up $COVEY_JOB; }; "+each.script)...)...)
		startPiped(t, run, each.first)
		c.AwaitLines("up", i+1)
		testcluster.Check(t, run.Process.Signal(each.signal))
		run.Code()
	}
	// This one's client is gone before it starts. It fails last, so the others have outlasted the keeper's patience.
	late := n.Covey(args("run --cpus 0.1 --hold", shell(readAll)...)...)
	startPiped(t, late, "data")
	id := fmt.Sprint(len(cases) + 1)
	c.Eventually("the submission", func() bool { return n.Covey("show", id).Code() == 0 })
	testcluster.Check(t, late.Process.Kill())
	n.Must("release", id)
	n.Expect(n.Covey("wait", id), 1, "input lost: the `covey run` that had its standard input has gone")

	for i, each := range cases {
		if each.reason != "" {
			n.Expect(n.Covey("wait", fmt.Sprint(i+1)), 1, each.reason)
		}
	}
	c.Write("go", "")
	n.Must("wait", "3", "4", "5")

	// Ctrl-C ends a pipeline's writer too.
	run := n.Covey(args("run", shell("read line; echo >>up $COVEY_JOB; "+readAll)...)...)
	run.SysProcAttr.Setpgid = true
	pipe := startPiped(t, run, "part\n")
	writer := exec.Command("sleep", "600")
	writer.Stdout, writer.SysProcAttr = pipe, &syscall.SysProcAttr{Setpgid: true, Pgid: run.Process.Pid}
	testcluster.Check(t, writer.Start())
	testcluster.Check(t, pipe.Close())
	c.AwaitLines("up", len(cases)+1)
	testcluster.Check(t, syscall.Kill(-run.Process.Pid, syscall.SIGINT))
	_ = writer.Wait()
	n.Expect(run, 130, "cancelled")
	expectEqual(t, "the jobs that saw an end", fmt.Sprint(c.Lines("ended")), "[]")
}

func TestInputIsTheOwners(t *testing.T) {
	t.Parallel()
	testcluster.NeedRoot(t)
	c := testcluster.Start(t, 2)
	n := c.Nodes[1]
	run := n.As(alice, args("run --require name=='n1'", shell("read line; echo $COVEY_TOKEN >token; id -un; cat /dev/stdin")...)...)
	pipe := startPiped(t, run, "first\n")
	token := c.AwaitLines("token", 1)[0]
	attach := func(token string) (io.ReadWriteCloser, error) {
		return client.Local(n.Dir, token).AttachStdin(t.Context(), 1, "")
	}
	for who, token := range map[string]string{"another user": n.Expect(n.As(bob, "token", "create"), 0, ""), "an admin": ""} {
		_, err := attach(token)
		expectEqual(t, who, model.CodeOf(err), model.Forbidden)
	}
	conn, err := attach(token)
	testcluster.Check(t, err)
	defer conn.Close()
	var welcome stream.Welcome
	testcluster.Check(t, model.NewFrameReader(conn).Read(&welcome))
	expectEqual(t, "a second client of the owner's is turned away", welcome.Taken, true)

	_, _ = pipe.WriteString("second")
	testcluster.Check(t, pipe.Close())
	expectEqual(t, "output", n.Expect(run, 0, ""), alice+"\nsecond")
}

func callStdin(a apiCaller) {
	job := decoded[api.Submitted](a.t, a.ok("POST /v1/jobs", `{"command": ["cat"], "stdin": "open"}`)).ID
	conn, err := a.node.Client().AttachStdin(a.t.Context(), job, "")
	testcluster.Check(a.t, err)
	testcluster.Check(a.t, conn.Close())
	delete(a.unanswered, "POST /v1/jobs/{id}/stdin")
	a.ok("POST /v1/cancel", fmt.Sprintf(`{"targets": [{"job": %d}]}`, job))
	a.ok(fmt.Sprintf("GET /v1/jobs/%d?wait=1m", job), "")
	a.fails(model.Conflict, fmt.Sprintf("POST /v1/jobs/%d/stdin", job), "")
	a.fails(model.Invalid, "POST /v1/jobs", `{"command": ["cat"], "stdin": "data", "array": "1-2"}`)
	a.fails(model.Invalid, "POST /v1/jobs", `{"command": ["cat"], "stdin": "some text"}`)
}

// BenchmarkInput passes a gigabyte, and says how large the client and the keeper have grown.
func BenchmarkInput(b *testing.B) {
	c := testcluster.Start(b, 2)
	token := c.Nodes[0].Must("token", "create")
	for _, way := range [][2]string{
		{"pipe", "wc -c"},
		{"same-node", `covey run --require 'name=="n1"' -- wc -c`},
		{"other-node", `covey run --require 'name=="n2"' -- wc -c`},
		{"remote", fmt.Sprintf(`COVEY_DIR= COVEY_ADDR=%s COVEY_TOKEN=%s covey run --require 'name=="n2"' -- wc -c`, c.Nodes[0].Address, token)},
	} {
		b.Run(way[0], func(b *testing.B) {
			b.SetBytes(int64(model.GiB))
			for b.Loop() {
				command := exec.Command("sh", "-c", "dd if=/dev/zero bs=64K count=16K status=none | "+way[1])
				command.Env = append(os.Environ(), "PATH="+filepath.Dir(testcluster.Binary)+":"+os.Getenv("PATH"), "COVEY_DIR="+c.Nodes[0].Dir)
				if counted, err := command.CombinedOutput(); string(counted) != fmt.Sprintln(int64(model.GiB)) {
					b.Fatalf("%v: %s", err, counted)
				}
				b.ReportMetric(float64(command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024, "client-MiB")
			}
			keeper, _ := procfs.NewProc(c.Nodes[0].KeeperPID())
			status, _ := keeper.NewStatus()
			b.ReportMetric(float64(status.VmHWM)/float64(model.MiB), "keeper-MiB")
		})
	}
}

// BenchmarkShortJob compares what each kind of input adds to `covey run -- true`.
func BenchmarkShortJob(b *testing.B) {
	n := testcluster.Start(b, 1).Nodes[0]
	b.Run("none", func(b *testing.B) {
		for b.Loop() {
			n.Must("run", "--", "true")
		}
	})
	for _, way := range [][3]string{{"idle-pipe", "", "true"}, {"one-line", "line\n", "head -n1"}} {
		b.Run(way[0], func(b *testing.B) {
			for b.Loop() {
				run := n.Covey(args("run -- " + way[2])...)
				pipe := startPiped(b, run, way[1])
				n.Expect(run, 0, "")
				_ = pipe.Close()
			}
		})
	}
}
