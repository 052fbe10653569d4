//go:build linux

package faults

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/covey-sched/covey/node/api"
)

// fault strikes one node, and returns how to undo that.
type fault struct {
	name   string
	strike func(t *trial, node int) (heal func())
}

var (
	killNode = fault{"kill -9 of a node's process", func(t *trial, node int) func() {
		t.Nodes[node].Kill()
		return func() { t.Nodes[node].Start() }
	}}
	isolate = fault{"full partition", func(t *trial, node int) func() {
		return t.withOthers(node, func(other int) []func() { return []func(){t.net.Cut(node, other), t.net.Cut(other, node)} })
	}}
)

var allFaults = []fault{
	killNode,
	{"kill -9 of a keeper", func(t *trial, node int) func() { return t.signalKeeper(node, syscall.SIGKILL) }},
	{"kill -9 of a machine", func(t *trial, node int) func() {
		t.Nodes[node].PowerOff()
		_ = os.Remove(filepath.Join(t.Nodes[node].Dir, "keeper.state")) // as after a reboot, it can vouch for nothing
		return func() { t.Nodes[node].Start() }
	}},
	{"SIGSTOP of a node's process", func(t *trial, node int) func() {
		t.Nodes[node].Signal(syscall.SIGSTOP)
		return func() { t.Nodes[node].Signal(syscall.SIGCONT) }
	}},
	{"SIGSTOP of a keeper", func(t *trial, node int) func() { return t.signalKeeper(node, syscall.SIGSTOP) }},
	isolate,
	{"one-way partition", func(t *trial, node int) func() {
		deaf := t.random.IntN(2) == 0
		return t.withOthers(node, func(other int) []func() {
			if deaf {
				return []func(){t.net.Cut(other, node)}
			}
			return []func(){t.net.Cut(node, other)}
		})
	}},
	{"partition from the leader only", func(t *trial, node int) func() {
		leader := t.leader()
		if leader == node {
			node = (node + 1) % nodes
		}
		return all(t.net.Cut(node, leader), t.net.Cut(leader, node))
	}},
	{"packet loss", func(t *trial, node int) func() {
		return t.net.Drop(node, fmt.Sprint("numgen random mod 100 < ", 10+t.random.IntN(50)))
	}},
	{"full disk", func(t *trial, node int) func() {
		ctx, stop := context.WithCancel(context.Background())
		stopped := make(chan func())
		go func() { // again and again, so that the log's reserve goes too
			free := t.Nodes[node].FillDisk()
			for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
				t.Nodes[node].FillDisk()
			}
			stopped <- free
		}()
		return func() { stop(); (<-stopped)() }
	}},
	{"change of lease", func(t *trial, node int) func() {
		lease := fmt.Sprint(2+t.random.IntN(3), "s")
		t.background.Go(func() { _, _ = t.Nodes[node].Client().Apply(context.Background(), api.Settings{Lease: &lease}) })
		return func() {}
	}},
}

func all(heals ...func()) func() {
	return func() {
		for _, heal := range heals {
			heal()
		}
	}
}

func (t *trial) withOthers(node int, strike func(other int) []func()) func() {
	var heals []func()
	for other := range nodes {
		if other != node {
			heals = append(heals, strike(other)...)
		}
	}
	return all(heals...)
}

func (t *trial) signalKeeper(node int, signal syscall.Signal) func() {
	var keeper int
	t.Eventually("a keeper", func() bool { keeper = t.Nodes[node].KeeperPID(); return keeper != 0 })
	process, _ := os.FindProcess(keeper) // holds a pidfd, so a later process with that number is safe
	_ = process.Signal(signal)
	return func() { _ = process.Signal(syscall.SIGCONT) }
}

// leader returns who led when a node last said so.
func (t *trial) leader() int { return int(t.lastLeader.Load()) }

func (t *trial) watchLeader(ctx context.Context) {
	for i := 0; ctx.Err() == nil; i++ {
		asking, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
		members, _ := t.Nodes[i%nodes].Client().Nodes(asking)
		if at := slices.IndexFunc(members, func(m api.Node) bool { return m.Leader }); at >= 0 {
			t.lastLeader.Store(int32(at))
		}
		<-asking.Done()
		cancel()
	}
}

// activeFault is one that has yet to heal.
type activeFault struct {
	node   int
	healAt time.Time
	heal   func()
}

// inject keeps up to plan.overlap faults going, on different nodes: the promises need one of a node's two processes to run.
func (t *trial) inject() {
	var active []activeFault
	healNext := func() {
		slices.SortFunc(active, func(a, b activeFault) int { return a.healAt.Compare(b.healAt) })
		time.Sleep(time.Until(active[0].healAt))
		active[0].heal()
		active = active[1:]
	}
	for range t.count {
		if len(active) == t.overlap {
			healNext()
		}
		time.Sleep(time.Duration(100+t.random.IntN(500)) * time.Millisecond)
		chosen, node := t.faults[t.random.IntN(len(t.faults))], t.random.IntN(nodes)
		if t.random.Float64() < t.leaderShare {
			node = t.leader()
		}
		for slices.ContainsFunc(active, func(a activeFault) bool { return a.node == node }) {
			node = (node + 1) % nodes
		}
		length := t.shortest + time.Duration(t.random.Int64N(int64(t.longest-t.shortest)))
		t.diary = append(t.diary, fmt.Sprintf("%s %s: %s for %s", time.Now().Format("15:04:05.000"), t.Nodes[node].Name, chosen.name, length.Round(time.Millisecond)))
		t.tally.add(chosen.name, 1)
		active = append(active, activeFault{node, time.Now().Add(length), chosen.strike(t, node)})
	}
	for len(active) > 0 {
		healNext()
	}
}
