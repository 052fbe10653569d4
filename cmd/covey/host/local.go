package host

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/cobra"

	"github.com/covey-sched/covey/cmd/covey/cli"
	"github.com/covey-sched/covey/node"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/client"
	"github.com/covey-sched/covey/sched/model"
)

const maxLocalNodes = 64

// StartLocal implements cli.Host.
func StartLocal(nodes int) (dataDir string, stop func(), err error) {
	return startLocal(nodes, node.Options{})
}

// startLocal starts temporary node processes on loopback, named n1 and up.
func startLocal(nodes int, options node.Options) (dataDir string, stop func(), err error) {
	if nodes < 1 || nodes > maxLocalNodes {
		return "", nil, cli.Usagef("a cluster on one machine may have 1 to %d nodes", maxLocalNodes)
	}
	base, err := os.MkdirTemp("", "covey-")
	if err == nil {
		base, err = filepath.Abs(base)
	}
	if err != nil {
		return "", nil, err
	}
	children, failures := make([]*child, nodes), make([]error, nodes)
	stop = func() {
		var stopping sync.WaitGroup
		for _, c := range children {
			if c != nil {
				stopping.Go(func() { _, _ = c.lifeline.Close(), c.Wait() })
			}
		}
		stopping.Wait()
		_ = os.RemoveAll(base)
	}
	start := func(i int, join string) {
		config := node.Config{Options: options, Join: join, Temporary: true}
		config.Options.Name, config.Options.Listen = fmt.Sprint("n", i+1), "127.0.0.1:0"
		config.DataDir = filepath.Join(base, config.Options.Name)
		if i > 0 { // or containers on two nodes would be given the same one
			config.Options.Resources = map[string]string{model.GPU: node.NoGPUs}
		}
		children[i], _, failures[i] = spawn(config)
	}
	dataDir = filepath.Join(base, "n1")
	if err = os.Chmod(base, 0o711); err == nil {
		start(0, "")
	}
	if children[0] != nil && nodes > 1 {
		var invitation api.TokenInfo
		invitation, err = client.Local(dataDir, "").Invite(context.Background(), api.TokenRequest{Uses: nodes - 1})
		var joining sync.WaitGroup
		for i := 1; i < nodes && err == nil; i++ {
			joining.Go(func() { start(i, invitation.Token) })
		}
		joining.Wait()
	}
	if err = cmp.Or(err, cmp.Or(failures...)); err != nil {
		stop()
	}
	return dataDir, stop, err
}

func devCommand() *cobra.Command {
	command := &cobra.Command{Use: "dev", Short: "Run a temporary cluster on this machine until Ctrl-C", Args: cli.Arguments(0, 0)}
	var options node.Options
	nodes := command.Flags().Int("nodes", 3, "the `number` of nodes")
	command.Flags().StringVar(&options.CPUs, "cpus", "", "the `number` of CPUs that each offers (default: all of the machine's)")
	command.Flags().StringVar(&options.Memory, "memory", "", "the `size` of memory that each offers (default: all of the machine's)")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if cli.DataDir(command) != "" {
			return cli.Usagef("`covey dev` keeps its nodes in a temporary folder, so it takes no --data-dir; TMPDIR says where")
		}
		ctx, release := signal.NotifyContext(command.Context(), syscall.SIGINT, syscall.SIGTERM)
		defer release()
		dataDir, stop, err := startLocal(*nodes, options)
		if err != nil {
			return err
		}
		defer stop()
		cli.Sayf("%s up on loopback, until Ctrl-C removes all; to use the cluster from another shell:", cli.Count(*nodes, "node"))
		fmt.Println("export COVEY_DIR=" + shellquote.Join(dataDir))
		<-ctx.Done()
		return nil
	}
	return command
}
