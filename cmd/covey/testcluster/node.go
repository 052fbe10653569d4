//go:build linux

package testcluster

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/covey-sched/covey/agent/account"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/client"
)

// Node is a data folder, and the process that runs in it.
type Node struct {
	Name, Dir, Address, Binary string
	// Wrapper is a command, such as nsenter, that the node's process is started through.
	Wrapper []string

	cluster *Cluster
	mu      sync.Mutex
	process *os.Process
	exited  chan struct{}
	client  *client.Client
}

// Enter starts the node for the first time: it founds the cluster, or joins through a running node.
func (n *Node) Enter(flags ...string) {
	n.cluster.T.Helper()
	if running := n.cluster.Running(); len(running) > 0 {
		flags = append([]string{"--join", running[0].Must("invite")}, flags...)
	}
	n.Start(append([]string{"--cpus", "2"}, flags...)...)
}

// Start runs `covey up`, and returns when the node is up.
func (n *Node) Start(flags ...string) {
	n.cluster.T.Helper()
	if said, up := n.Try(append([]string{"up"}, flags...)...); !up {
		n.cluster.T.Fatalf("%s did not start:\n%s", n.Name, said)
	}
}

// Try runs a command that starts a node, and returns what it said and whether it came up.
func (n *Node) Try(args ...string) (said string, up bool) {
	c := n.cluster
	before := len(n.ownLog())
	log, err := os.OpenFile(n.Dir+".log", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	Check(c.T, err)
	defer log.Close()
	words := slices.Concat(n.Wrapper, []string{n.Binary, args[0], "--data-dir", n.Dir, "--name", n.Name, "--listen", n.Address}, args[1:])
	command := c.command(context.Background(), c.User, words)
	command.Dir, command.Stderr, command.SysProcAttr.Setpgid = "/", log, true
	Check(c.T, command.Start())
	exited := make(chan struct{})
	go func() { _ = command.Wait(); close(exited) }()
	n.mu.Lock()
	n.process, n.exited = command.Process, exited
	n.mu.Unlock()
	c.Eventually(n.Name+" to start", func() bool {
		running := n.IsRunning()
		said = n.ownLog()[before:]
		up = strings.Contains(said, " its cluster, at ")
		return up || !running
	})
	return said, up
}

func (n *Node) ownLog() string {
	text, _ := os.ReadFile(n.Dir + ".log")
	return string(text)
}

// Log returns what the node's processes have said.
func (n *Node) Log() string {
	keeper, _ := os.ReadFile(filepath.Join(n.Dir, "keeper.log"))
	return string(keeper) + n.ownLog()
}

// IsRunning reports whether the node's process is there.
func (n *Node) IsRunning() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	select {
	case <-n.exited:
		return false
	default:
		return n.process != nil
	}
}

// PID returns that of the node's latest process.
func (n *Node) PID() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.process.Pid
}

// KeeperPID returns zero if the node has no keeper.
func (n *Node) KeeperPID() int {
	processes, _ := procfs.AllProcs()
	for _, process := range processes {
		// A child between fork and exec has the same arguments, but not the same name.
		if words, _ := process.CmdLine(); len(words) > 2 && words[1] == "keeper" && words[2] == n.Dir {
			if name, _ := process.Comm(); name == "covey-keeper" {
				return process.PID
			}
		}
	}
	return 0
}

// Signal sends one to the node's process, if it is there.
func (n *Node) Signal(signal syscall.Signal) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.process != nil {
		_ = n.process.Signal(signal)
	}
}

// AwaitExit returns when the node's process has ended.
func (n *Node) AwaitExit() {
	n.cluster.T.Helper()
	n.cluster.Eventually(n.Name+" to end", func() bool { return !n.IsRunning() })
}

// Kill is kill -9 of the node's process alone.
func (n *Node) Kill() {
	n.Signal(syscall.SIGKILL)
	n.AwaitExit()
}

// Stop is a planned stop of the node's process.
func (n *Node) Stop() {
	n.Signal(syscall.SIGTERM)
	n.AwaitExit()
}

// Client returns a Go client of the node.
func (n *Node) Client() *client.Client {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.client == nil {
		n.client = client.Local(n.Dir, "")
	}
	return n.client
}

func (c *Cluster) command(ctx context.Context, user string, words []string) *exec.Cmd {
	command := exec.CommandContext(ctx, words[0], words[1:]...)
	command.Dir, command.SysProcAttr = c.Dir, &syscall.SysProcAttr{}
	if user != "" {
		found, err := account.ByName(user)
		Need(c.T, err, "the account "+user)
		command.SysProcAttr.Credential = &syscall.Credential{Uid: found.UID, Gid: found.GID}
	}
	return command
}

// Command is a covey command against one node. Its fields may be changed before it is started.
type Command struct {
	*exec.Cmd
	Out, Err bytes.Buffer
}

// As prepares a command that user runs.
func (n *Node) As(user string, args ...string) *Command {
	ctx, cancel := context.WithTimeout(context.Background(), 2*Patience)
	n.cluster.T.Cleanup(cancel)
	command := &Command{Cmd: n.cluster.command(ctx, user, append([]string{Binary}, args...))}
	command.Env = append(os.Environ(), "COVEY_DIR="+n.Dir, "PWD="+n.cluster.Dir)
	command.Stdout, command.Stderr = &command.Out, &command.Err
	return command
}

// Covey prepares a command that the cluster's user runs.
func (n *Node) Covey(args ...string) *Command { return n.As(n.cluster.User, args...) }

// Code runs the command to its end, starting it if need be, and returns its exit code.
func (c *Command) Code() int {
	if c.Process == nil {
		_ = c.Start()
	}
	_ = c.Wait()
	return c.ProcessState.ExitCode()
}

// Expect runs a command, and checks its exit code and that it said something on standard error.
func (n *Node) Expect(command *Command, code int, complaint string) (output string) {
	n.cluster.T.Helper()
	if got := command.Code(); got != code || !strings.Contains(command.Err.String(), complaint) {
		n.cluster.T.Fatalf("%.300q on %s: exit code %d, want %d and %q\n%.2000s%.2000s", command.Args[1:], n.Name, got, code, complaint, &command.Out, &command.Err)
	}
	return strings.TrimSpace(command.Out.String())
}

// Must runs a command that should succeed, and returns its output.
func (n *Node) Must(args ...string) string {
	n.cluster.T.Helper()
	return n.Expect(n.Covey(args...), 0, "")
}

// Apply changes the cluster's settings.
func (n *Node) Apply(yaml string) {
	n.cluster.T.Helper()
	command := n.Covey("apply", "-")
	command.Stdin = strings.NewReader(yaml)
	n.Expect(command, 0, "")
	if strings.Contains(yaml, "lease") {
		// Only for speed: a leader that takes over before the old leases are known to be gone waits them out.
		time.Sleep(600 * time.Millisecond)
	}
}

// Job is `covey show` of a job.
func (n *Node) Job(id string) (job api.Job) {
	n.cluster.T.Helper()
	Check(n.cluster.T, json.Unmarshal([]byte(n.Must("show", "--json", id)), &job))
	return job
}

// Task is `covey show` of a task.
func (n *Node) Task(id string) (task api.Task) {
	n.cluster.T.Helper()
	Check(n.cluster.T, json.Unmarshal([]byte(n.Must("show", "--json", id)), &task))
	return task
}

// FillDisk takes all the room on a disk that MountDisk made, and returns how to give it back.
func (n *Node) FillDisk() (free func()) {
	path := filepath.Join(n.Dir, "filler")
	if file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err == nil {
		for chunk := make([]byte, 1<<20); err == nil; {
			_, err = file.Write(chunk)
		}
		_ = file.Close()
	}
	return func() { _ = os.Remove(path) }
}
