// Covey is a peer-to-peer cluster scheduler. This one binary is the node, its keeper and the client.
package main

import (
	"log"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/covey-sched/covey/agent"
	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/cmd/covey/cli"
	"github.com/covey-sched/covey/cmd/covey/dropin"
	"github.com/covey-sched/covey/cmd/covey/gang"
	"github.com/covey-sched/covey/cmd/covey/host"
	"github.com/covey-sched/covey/cmd/covey/private"
	"github.com/covey-sched/covey/cmd/covey/simulate"
)

func main() {
	switch {
	case filepath.Base(os.Args[0]) == gang.RemoteShell:
		exit(gang.RunRemoteShell(os.Args[1:]))
	case dropin.IsCalled():
		os.Exit(dropin.Main())
	case len(os.Args) > 1 && os.Args[1] == wire.StewardCommand:
		exit(gang.RunSteward())
	case len(os.Args) > 1 && os.Args[1] == agent.KeeperCommand:
		if err := agent.RunKeeper(os.Args[2:]); err != nil {
			log.Fatal(err)
		}
	case len(os.Args) == 3 && os.Args[1] == wire.ImageCommand:
		if err := agent.RunImageStep(os.Args[2]); err != nil {
			exit(1, err)
		}
	default:
		os.Exit(cli.Main(cli.Host{StartLocal: host.StartLocal, Translate: dropin.Translate, Commands: func() []*cobra.Command {
			return append(slices.Concat(gang.Commands(), private.Commands(), host.Commands()), dropin.LinkCommand(), simulate.Command())
		}}))
	}
}

func exit(code int, err error) {
	if err != nil {
		cli.Sayf("%v", err)
	}
	os.Exit(code)
}
