//go:build linux

package testcluster

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/covey-sched/covey/agent"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

// Patience bounds every wait. It is no target: only a test that fails waits this long.
const Patience = 90 * time.Second

// Cluster is node processes that end with the test.
type Cluster struct {
	T testing.TB
	// Dir holds the data folders, and is where commands and jobs run.
	Dir   string
	Nodes []*Node
	// User runs the nodes and commands; empty is this process's.
	User string

	afterwards []func()
}

// New returns a cluster without nodes.
func New(t testing.TB) *Cluster {
	dir, err := publicTempDir()
	Check(t, err)
	c := &Cluster{T: t, Dir: dir}
	t.Cleanup(c.tearDown)
	return c
}

// Start returns a cluster of nodes with two CPUs each.
func Start(t testing.TB, nodes int) *Cluster {
	c := New(t)
	for range nodes {
		c.Add()
	}
	return c
}

// Check ends the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var addresses atomic.Uint32

// NewAddress returns a loopback address of its own, so that a node can come back to the same port.
func NewAddress() string {
	serial := addresses.Add(1)
	return fmt.Sprintf("127.%d.%d.%d:%d", 1+os.Getpid()%250, serial/250, 1+serial%250, 10_000+os.Getpid()/250%20_000)
}

// NewNode returns a node that has not been started.
func (c *Cluster) NewNode() *Node {
	name := fmt.Sprint("n", len(c.Nodes)+1)
	n := &Node{cluster: c, Name: name, Dir: filepath.Join(c.Dir, name), Address: NewAddress(), Binary: Binary}
	c.Nodes = append(c.Nodes, n)
	return n
}

// Add starts a node, which founds the cluster or joins it.
func (c *Cluster) Add(flags ...string) *Node {
	c.T.Helper()
	n := c.NewNode()
	n.Enter(flags...)
	return n
}

// Running returns the nodes whose processes are there.
func (c *Cluster) Running() []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return !n.IsRunning() })
}

// Named returns the latest node of that name.
func (c *Cluster) Named(name string) *Node {
	for _, n := range slices.Backward(c.Nodes) {
		if n.Name == name {
			return n
		}
	}
	c.T.Fatalf("there is no node %q", name)
	return nil
}

// Members returns what `covey nodes` says once it satisfies wanted and there is a leader.
func (c *Cluster) Members(what string, wanted func([]api.Node) bool) (members []api.Node) {
	c.T.Helper()
	c.Eventually(what, func() bool {
		members, _ = c.Running()[0].Client().Nodes(context.Background())
		return slices.ContainsFunc(members, func(m api.Node) bool { return m.Leader }) && wanted(members)
	})
	return members
}

// Settle waits until just the running nodes are ready, and so many of them, and no others, vote.
func (c *Cluster) Settle(voters int) []api.Node {
	c.T.Helper()
	return c.Members(fmt.Sprint(voters, " voters and all nodes ready"), func(members []api.Node) bool {
		ready, voting := 0, 0
		for _, m := range members {
			isReady := m.State == model.NodeReady.String()
			if isReady {
				ready++
			}
			if m.Voter && !isReady {
				return false
			} else if m.Voter {
				voting++
			}
		}
		return ready == len(c.Running()) && voting == voters
	})
}

// Leader returns the leader, and another running node if there is one.
func (c *Cluster) Leader() (leader, other *Node) {
	c.T.Helper()
	for _, m := range c.Members("a leader", func([]api.Node) bool { return true }) {
		if m.Leader {
			leader = c.Named(m.Name)
		}
	}
	for _, n := range c.Running() {
		if n != leader {
			other = n
		}
	}
	return leader, other
}

// Eventually waits for a condition.
func (c *Cluster) Eventually(what string, holds func() bool) {
	c.T.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.T.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Lines returns those of a file in Dir, or none if it is not there.
func (c *Cluster) Lines(name string) []string {
	text, _ := os.ReadFile(filepath.Join(c.Dir, name))
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}

// AwaitLines waits until a file in Dir has at least so many lines.
func (c *Cluster) AwaitLines(name string, count int) []string {
	c.T.Helper()
	c.Eventually(fmt.Sprint(count, " lines in ", name), func() bool { return len(c.Lines(name)) >= count })
	return c.Lines(name)
}

// Write makes a file in Dir, and returns its path.
func (c *Cluster) Write(name, text string) string {
	path := filepath.Join(c.Dir, name)
	Check(c.T, os.WriteFile(path, []byte(text), 0o644))
	return path
}

// Tasks returns the living processes that run in Dir: the tasks, and any command that is under way.
func (c *Cluster) Tasks() (pids []int) {
	processes, _ := procfs.AllProcs()
	for _, process := range processes {
		if cwd, _ := process.Cwd(); cwd == c.Dir {
			pids = append(pids, process.PID)
		}
	}
	return pids
}

// MountDisk gives a node that has not been started a small disk of its own.
func (c *Cluster) MountDisk(n *Node, size model.Bytes) {
	NeedRoot(c.T)
	Check(c.T, os.Mkdir(n.Dir, 0o700))
	Need(c.T, syscall.Mount("tmpfs", n.Dir, "tmpfs", 0, fmt.Sprint("mode=700,size=", int64(size))), "the right to mount")
	c.afterwards = append(c.afterwards, func() { _ = syscall.Unmount(n.Dir, syscall.MNT_DETACH) })
}

func (c *Cluster) tearDown() {
	var ending sync.WaitGroup
	for _, n := range c.Nodes {
		ending.Go(func() {
			n.PowerOff()
			log := n.Log()
			if strings.Contains(log, "panic") || strings.Contains(log, "fatal error") {
				c.T.Errorf("%s crashed", n.Name)
			}
			if c.T.Failed() {
				c.T.Logf("--- %s said:\n%s", n.Name, log[max(0, len(log)-6000):])
			}
		})
	}
	ending.Wait()
	for _, undo := range c.afterwards {
		undo()
	}
	_ = os.RemoveAll(c.Dir)
}

// PowerOff kills the node's two processes and its containers.
func (n *Node) PowerOff() {
	n.Signal(syscall.SIGSTOP) // or it would start another keeper
	for keeper := n.KeeperPID(); keeper != 0; keeper = n.KeeperPID() {
		_ = syscall.Kill(keeper, syscall.SIGKILL)
		time.Sleep(time.Millisecond)
	}
	n.Kill()
	if _, err := agent.DownOrphan(n.Dir); err != nil {
		n.cluster.T.Errorf("ending the containers of %s: %v", n.Name, err)
	}
}
