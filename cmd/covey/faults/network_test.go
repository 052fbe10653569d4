//go:build linux

package faults

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/covey-sched/covey/cmd/covey/testcluster"
)

// network is a namespace for each node, and one more that holds their bridge. It has no route out.
type network struct {
	t      *testing.T
	prefix string
}

var networks atomic.Int32

func newNetwork(t *testing.T, nodes int) *network {
	testcluster.NeedRoot(t)
	for _, program := range []string{"ip", "nft", "nsenter"} {
		_, err := exec.LookPath(program)
		testcluster.Need(t, err, program)
	}
	n := &network{t: t, prefix: fmt.Sprintf("covey-%d-%d", os.Getpid(), networks.Add(1))}
	add := func(name string) error {
		t.Cleanup(func() { _ = run("", "ip", "netns", "delete", name) })
		return run("", "ip", "netns", "add", name)
	}
	hub := n.prefix + "-hub"
	testcluster.Need(t, add(hub), "network namespaces")
	testcluster.Check(t, run("link add hub up type bridge", "ip", "-n", hub, "-batch", "-"))
	for i := range nodes {
		testcluster.Check(t, add(n.namespace(i)))
		testcluster.Check(t, run(fmt.Sprintf("link add v%d up master hub type veth peer name eth0 netns %s", i, n.namespace(i)), "ip", "-n", hub, "-batch", "-"))
		testcluster.Check(t, run("link set lo up\nlink set eth0 up\naddress add "+ipOf(i)+"/24 dev eth0", "ip", "-n", n.namespace(i), "-batch", "-"))
	}
	return n
}

func run(input string, words ...string) error {
	command := exec.Command(words[0], words[1:]...)
	command.Stdin = strings.NewReader(input + "\n")
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w: %s", words, err, output)
	}
	return nil
}

func ipOf(node int) string { return fmt.Sprint("10.77.0.", node+1) }

func (n *network) namespace(node int) string { return fmt.Sprint(n.prefix, "-", node) }

// enter is not `ip netns exec`, which would hide the cgroup mounts.
func (n *network) enter(node int) []string {
	return []string{"nsenter", "--net=/run/netns/" + n.namespace(node)}
}

var tables atomic.Int32

// drop discards the packets that arrive at a node and match an nftables expression, until heal is called.
func (n *network) drop(node int, match string) (heal func()) {
	table := fmt.Sprint("ip fault", tables.Add(1))
	nft := func(script string) { testcluster.Check(n.t, run(script, append(n.enter(node), "nft", "-f", "-")...)) }
	nft(fmt.Sprintf("table %s { chain in { type filter hook input priority 0; iifname eth0 %s drop; }; }", table, match))
	return func() { nft("delete table " + table) }
}

// cut stops packets in one direction.
func (n *network) cut(from, to int) (heal func()) { return n.drop(to, "ip saddr "+ipOf(from)) }
