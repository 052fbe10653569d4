//go:build linux

package main_test

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/covey-sched/covey/cmd/covey/testcluster"
)

// screen is a user's terminal with a command on it.
type screen struct {
	t             testing.TB
	command       *testcluster.Command
	master, slave *os.File
	modes         unix.Termios
	// unseen is the output after the last that was awaited.
	unseen []byte
}

func onScreen(t testing.TB, command *testcluster.Command) *screen {
	s := &screen{t: t, command: command}
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	testcluster.Need(t, err, "terminals")
	s.master = os.NewFile(uintptr(fd), "master")
	testcluster.Check(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	testcluster.Check(t, err)
	fd, err = unix.Open(fmt.Sprint("/dev/pts/", number), unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	testcluster.Check(t, err)
	s.slave = os.NewFile(uintptr(fd), "slave")
	t.Cleanup(func() { _, _ = s.master.Close(), s.slave.Close() })
	s.modes = s.currentModes()
	s.resize(24, 80)
	command.Stdin, command.Stdout, command.Stderr = s.slave, s.slave, s.slave
	command.Env = append(command.Env, "TERM=vt100", "SHELL=/bin/bash", "HISTFILE=", "HOME=/nonexistent")
	command.SysProcAttr.Setsid, command.SysProcAttr.Setctty = true, true
	testcluster.Check(t, command.Start())
	return s
}

func (s *screen) currentModes() unix.Termios {
	modes, err := unix.IoctlGetTermios(int(s.slave.Fd()), unix.TCGETS)
	testcluster.Check(s.t, err)
	return *modes
}

func (s *screen) resize(rows, columns uint16) {
	testcluster.Check(s.t, unix.IoctlSetWinsize(int(s.slave.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: columns}))
}

// ask types keys, and returns the output up to the end of what a pattern matches.
func (s *screen) ask(keys, pattern string) string {
	s.t.Helper()
	_, err := s.master.WriteString(keys)
	wanted, buffer := regexp.MustCompile(pattern), make([]byte, 64<<10)
	for _ = s.master.SetReadDeadline(time.Now().Add(testcluster.Patience)); err == nil; {
		if at := wanted.FindIndex(s.unseen); at != nil {
			defer func() { s.unseen = s.unseen[at[1]:] }()
			return string(s.unseen[:at[1]])
		}
		var size int
		size, err = s.master.Read(buffer)
		s.unseen = append(s.unseen, buffer[:size]...)
	}
	s.t.Fatalf("after %q, no %q in %q: %v", keys, pattern, s.unseen[max(0, len(s.unseen)-2000):], err)
	return ""
}

const shellPrompt = `[#$] $`

func (s *screen) expectExit(code int) {
	s.t.Helper()
	if got := s.command.Code(); got != code {
		s.t.Errorf("exit code %d, want %d", got, code)
	}
	if s.currentModes() != s.modes {
		s.t.Error("the terminal's modes were not restored")
	}
}

func TestAnInteractiveShell(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 2)
	n, user := c.Nodes[1], ""
	if os.Geteuid() == 0 {
		user = alice
	}
	s := onScreen(t, n.As(user, args("run --pty --export SHELL --require name=='n1'")...))
	s.ask("", shellPrompt)
	s.ask(`[ -O $(tty) ] && echo $0 $TERM $COVEY_NODE $(stty size </dev/tty)`+"\r", `/bin/bash vt100 n1 24 80\r\n`)

	s.ask(`sh -c 'trap "stty size; exit" WINCH; echo wait""ing; while sleep 0.05; do :; done'`+"\r", "waiting")
	s.resize(50, 132)
	s.ask("", `(?s)50 132.*`+shellPrompt)

	s.ask(`sh -c 'echo sleep""ing; exec sleep 600'`+"\r", "sleeping")
	s.ask("\x1a", `(?s)Stopped.*`+shellPrompt)
	s.ask("bg; jobs\r", `(?s)Running.*`+shellPrompt)
	s.ask(`sh -c 'echo sleep""ing; exec cat'`+"\r", "sleeping")
	s.ask("\x03", shellPrompt)
	s.ask("echo code $?\r", "code 130")

	for _, restarted := range c.Nodes {
		restarted.Kill()
		_, _ = s.master.WriteString("x=$x.\r")
		restarted.Start()
	}
	s.ask("echo $x$x\r", `[\r\n]\.{4}\r\n`)
	s.ask("exit 7\r", "exit")
	s.expectExit(7)
	expectEqual(t, "the log", n.Must("logs", "1"), "")
	expectEqual(t, "not to be requeued", n.Job("1").NoRequeue, true)
}

func TestCommandsOnATerminal(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 2)
	n := c.Nodes[1]
	var counted []byte
	for i := range 50_000 {
		counted = fmt.Appendf(counted, "%d\r\n", i+1)
	}
	s := onScreen(t, n.Covey(args("run --pty -- seq 50000")...))
	expectEqual(t, "all of the output has come", s.ask("", "50000\r\n") == string(counted), true)
	s.expectExit(0)

	s = onScreen(t, n.Covey(args("run --pty -- absent")...))
	s.ask("", "command not found: absent\r\n")
	s.expectExit(127)

	remote := n.Covey("run", "--pty")
	remote.Env = append(remote.Env, "COVEY_DIR=", "COVEY_ADDR="+n.Address, "COVEY_TOKEN="+n.Must("token", "create"))
	for _, command := range []*testcluster.Command{remote, n.Covey(args("run --pty --local")...)} {
		s = onScreen(t, command)
		s.ask("", shellPrompt)
		s.ask("echo is $TERM; exit 3\r", "is vt100")
		s.expectExit(3)
	}

	s = onScreen(t, n.Covey(args("run --pty --slots 2 --spread 1", shell("covey each -- echo copy; echo ready >/dev/tty; exec sleep 600")...)...))
	s.ask("", "copy\r\ncopy\r\nready")
	s.ask("\x03", "signal SIGINT")
	s.expectExit(130)

	// Without --pty, a terminal is not passed on.
	s = onScreen(t, n.Covey(args("run -- readlink /proc/self/fd/0")...))
	s.ask("", "/dev/null")
	s.expectExit(0)
}

func TestHangingUpEndsATerminalsJob(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 2)
	n := c.Nodes[1]
	n.Apply("grace: 1h\nlease: 1h") // neither may be waited for
	job := 0
	start := func() *screen {
		job++
		s := onScreen(t, n.Covey(args("run --pty --require name=='n1'")...))
		s.ask("", shellPrompt)
		return s
	}
	expectReason := func(reason string) {
		t.Helper()
		n.Expect(n.Covey("wait", fmt.Sprint(job)), 1, reason)
	}
	s := start()
	testcluster.Check(t, s.master.Close())
	expectEqual(t, "exit code", s.command.Code(), 129)
	expectReason("cancelled")

	s = start()
	s.ask("~", "~")
	s.ask(".", "was cancelled")
	s.expectExit(129)

	s = start()
	testcluster.Check(t, s.command.Process.Signal(syscall.SIGTERM))
	s.expectExit(143)

	s = start()
	n.Must("cancel", fmt.Sprint(job))
	s.expectExit(143)

	s = start()
	testcluster.Check(t, s.command.Process.Kill())
	expectReason("input lost: its terminal hung up")

	// While the job waits, Ctrl-C is covey's.
	s = onScreen(t, n.Covey(args("run --pty --hold")...))
	job++
	c.Eventually("the submission", func() bool { return n.Covey("show", fmt.Sprint(job)).Code() == 0 })
	s.ask("\x03", "was cancelled")
	s.expectExit(130)
	expectEqual(t, "processes left", len(c.Tasks()), 0)
}

// BenchmarkEcho times a key's way to the task's terminal and back.
func BenchmarkEcho(b *testing.B) {
	n := testcluster.Start(b, 2).Nodes[0]
	for _, way := range [][2]string{{"same-node", "n1"}, {"other-node", "n2"}} {
		b.Run(way[0], func(b *testing.B) {
			s := onScreen(b, n.Covey(args("run --pty --require name=='"+way[1]+"'", shell("stty raw -echo; echo ready; exec cat")...)...))
			s.ask("", "ready\n")
			var times []time.Duration
			for key := []byte{'x'}; b.Loop(); {
				began := time.Now()
				_, _ = s.master.Write(key)
				_, err := s.master.Read(key)
				testcluster.Check(b, err)
				times = append(times, time.Since(began))
			}
			slices.Sort(times)
			b.ReportMetric(float64(times[len(times)/2].Microseconds()), "median-µs")
			b.ReportMetric(float64(times[len(times)*99/100].Microseconds()), "p99-µs")
			testcluster.Check(b, s.command.Process.Signal(syscall.SIGTERM))
			s.expectExit(143)
		})
	}
}
