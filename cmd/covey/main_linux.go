// Covey is a peer-to-peer cluster scheduler. This one binary is the node, its keeper and the client.
package main

import (
	"log"
	"os"

	"github.com/covey-sched/covey/agent"
	"github.com/covey-sched/covey/cmd/covey/cli"
	"github.com/covey-sched/covey/cmd/covey/host"
	"github.com/covey-sched/covey/cmd/covey/simulate"
)

func main() {
	if len(os.Args) > 1 && os.Args[1] == agent.KeeperCommand {
		if err := agent.RunKeeper(os.Args[2:]); err != nil {
			log.Fatal(err)
		}
		return
	}
	os.Exit(cli.Main(cli.Host{Commands: append(host.Commands(), simulate.Command()), StartLocal: host.StartLocal}))
}
