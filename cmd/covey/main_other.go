//go:build !linux

// Covey is a peer-to-peer cluster scheduler. Nodes run on Linux; elsewhere this binary is the client.
package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/covey-sched/covey/cmd/covey/cli"
	"github.com/covey-sched/covey/cmd/covey/dropin"
	"github.com/covey-sched/covey/cmd/covey/private"
	"github.com/covey-sched/covey/cmd/covey/simulate"
)

func main() {
	if dropin.IsCalled() {
		os.Exit(dropin.Main())
	}
	commands := func() []*cobra.Command { return append(private.Commands(), dropin.LinkCommand(), simulate.Command()) }
	os.Exit(cli.Main(cli.Host{Commands: commands, Translate: dropin.Translate, StartLocal: func(int) (string, func(), error) {
		return "", nil, errors.New("nodes run only on Linux; set COVEY_ADDR and COVEY_TOKEN to use a cluster from here")
	}}))
}
