//go:build !linux

// Covey is a peer-to-peer cluster scheduler. Nodes run on Linux; elsewhere this binary is the client.
package main

import (
	"errors"
	"os"

	"github.com/covey-sched/covey/cmd/covey/cli"
	"github.com/covey-sched/covey/cmd/covey/private"
	"github.com/covey-sched/covey/cmd/covey/simulate"
)

func main() {
	os.Exit(cli.Main(cli.Host{Commands: append(private.Commands(), simulate.Command()), StartLocal: func(int) (string, func(), error) {
		return "", nil, errors.New("nodes run only on Linux; set COVEY_ADDR and COVEY_TOKEN to use a cluster from here")
	}}))
}
