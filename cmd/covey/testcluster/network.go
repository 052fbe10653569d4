//go:build linux

package testcluster

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/covey-sched/covey/node/api"
)

// Network is a namespace for each node, and one more that holds their bridge. It has no route out.
type Network struct {
	t      testing.TB
	prefix string
}

var networks atomic.Int32

// NewNetwork makes one for so many nodes.
func NewNetwork(t testing.TB, nodes int) *Network {
	NeedRoot(t)
	for _, program := range []string{"ip", "nft", "nsenter"} {
		_, err := exec.LookPath(program)
		Need(t, err, program)
	}
	n := &Network{t: t, prefix: fmt.Sprintf("covey-%d-%d", os.Getpid(), networks.Add(1))}
	add := func(name string) error {
		t.Cleanup(func() { _ = run("", "ip", "netns", "delete", name) })
		return run("", "ip", "netns", "add", name)
	}
	hub := n.prefix + "-hub"
	Need(t, add(hub), "network namespaces")
	Check(t, run("link add hub up type bridge", "ip", "-n", hub, "-batch", "-"))
	for i := range nodes {
		Check(t, add(n.namespace(i)))
		Check(t, run(fmt.Sprintf("link add v%d up master hub type veth peer name eth0 netns %s", i, n.namespace(i)), "ip", "-n", hub, "-batch", "-"))
		Check(t, run("link set lo up\nlink set eth0 up\naddress add "+ipOf(i)+"/24 dev eth0", "ip", "-n", n.namespace(i), "-batch", "-"))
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

func (n *Network) namespace(node int) string { return fmt.Sprint(n.prefix, "-", node) }

// enter is not `ip netns exec`, which would hide the cgroup mounts.
func (n *Network) enter(node int) []string {
	return []string{"nsenter", "--net=/run/netns/" + n.namespace(node)}
}

// Place puts a node that has not been started into a namespace.
func (n *Network) Place(node *Node, at int) {
	node.Address, node.Wrapper = ipOf(at)+":"+api.DefaultPort, n.enter(at)
}

var tables atomic.Int32

// Drop discards the packets that arrive at a node and match an nftables expression, until heal is called.
func (n *Network) Drop(node int, match string) (heal func()) {
	table := fmt.Sprint("ip fault", tables.Add(1))
	nft := func(script string) { Check(n.t, run(script, append(n.enter(node), "nft", "-f", "-")...)) }
	nft(fmt.Sprintf("table %s { chain in { type filter hook input priority 0; iifname eth0 %s drop; }; }", table, match))
	return func() { nft("delete table " + table) }
}

// Cut stops packets in one direction.
func (n *Network) Cut(from, to int) (heal func()) { return n.Drop(to, "ip saddr "+ipOf(from)) }
