// Package host is the commands that run nodes on this machine.
package host

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/cobra"

	"github.com/covey-sched/covey/cmd/covey/cli"
	"github.com/covey-sched/covey/cmd/covey/yamlfile"
	"github.com/covey-sched/covey/node"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/client"
	"github.com/covey-sched/covey/node/pull"
)

// Commands returns the package's commands.
func Commands() []*cobra.Command {
	up := &cobra.Command{
		Use: "up", Short: "Run a node: found a cluster, join one, or resume", Args: cli.Arguments(0, 0),
		Long: "Run a node: found a cluster, join one, or resume the one in the data folder.\n" +
			"A node remembers its flags; `auto` brings a default back, and an empty value drops a label or resource.\n" +
			"A signal stops the node and leaves its containers running; `covey down` stops both.",
		Example: "  covey up --detach\n  covey up --detach --join TOKEN --rack r2",
	}
	restore := &cobra.Command{
		Use: "restore FILE", Short: "Found a cluster from a backup, and run its first node", Args: cli.Arguments(1, 1),
		Long: "Found a cluster from a backup, and run its first node as `covey up` does.\nUnfinished jobs come back held, and job ids skip ahead.",
	}
	commands := []*cobra.Command{runsNode(up, true), downCommand(), devCommand(), runsNode(restore, false)}
	for _, command := range commands {
		command.GroupID = cli.ClusterGroup
	}
	return commands
}

// nodeFile is what --config holds.
type nodeFile struct {
	node.Options `yaml:",inline"`
	Terms        node.Policy `yaml:",inline"`
	DataDir      string      `yaml:"data_dir"`
	Join         string      `yaml:"join"`
}

type upFlags struct {
	nodeFile
	labels, resources []string
	config            string
	detach, child     bool
}

func runsNode(command *cobra.Command, joins bool) *cobra.Command {
	var f upFlags
	set := command.Flags()
	set.SortFlags = false
	set.BoolVarP(&f.detach, "detach", "d", false, "run in the background, logging to covey.log in the data folder")
	if joins {
		set.StringVar(&f.Join, "join", "", "an `invitation`, - to read one from standard input, or HOST:PORT of a peer that has moved")
	}
	set.StringVar(&f.Name, "name", "", "the node's `name` (default: the host's)")
	set.StringVar(&f.Rack, "rack", "", "the node's `rack`")
	set.StringVar(&f.Listen, "listen", "", "the `HOST:PORT` to listen on, for TCP and UDP (default: all addresses, port "+api.DefaultPort+")")
	set.StringVar(&f.Advertise, "advertise", "", "the `HOST[:PORT]` at which peers reach this node (default: detected)")
	set.StringVar(&f.CPUs, "cpus", "", "the `number` of CPUs to offer (default: detected)")
	set.StringVar(&f.Memory, "memory", "", "the `size` of memory to offer (default: detected)")
	set.StringArrayVar(&f.resources, "resource", nil, "offer a count, as `NAME=N`, or devices, as NAME=A,B; may be repeated (default: the GPUs detected; gpu=none offers none)")
	set.StringArrayVar(&f.labels, "label", nil, "a label, as `KEY=VALUE`; may be repeated")
	set.StringVar(&f.config, "config", "", "a YAML `file` with these flags as keys, the owner's policy, and sources of work")
	set.BoolVar(&f.child, childFlag, false, "")
	set.Lookup(childFlag).Hidden = true
	command.RunE = func(command *cobra.Command, args []string) error {
		relaxTimers()
		if f.child {
			return runChild(command.Context())
		}
		config, err := f.nodeConfig(command, args)
		if err != nil {
			return err
		}
		if !f.detach {
			return serve(command.Context(), config, func(started node.Started) { greet(command.Context(), config.DataDir, started) })
		}
		_, started, err := spawn(config)
		if err == nil {
			greet(command.Context(), config.DataDir, started)
		}
		return err
	}
	return command
}

func (f *upFlags) nodeConfig(command *cobra.Command, args []string) (config node.Config, err error) {
	var file nodeFile
	if f.config != "" {
		if err := yamlfile.Read(f.config, &file); err != nil {
			return config, err
		}
		file.Policy = &file.Terms
	}
	var labelErr, resourceErr, dirErr error
	f.Labels, labelErr = cli.Pairs("label", f.labels)
	f.Resources, resourceErr = cli.Pairs("resource", f.resources)
	config = node.Config{Options: f.Over(file.Options), Join: cmp.Or(f.Join, file.Join)}
	config.DataDir, dirErr = filepath.Abs(cmp.Or(cli.DataDir(command), file.DataDir, os.Getenv("COVEY_DIR"), client.DefaultDir()))
	if len(args) > 0 {
		config.Join = ""
		config.Restore, err = filepath.Abs(args[0])
	}
	if config.Join == "-" {
		if config.Join, err = bufio.NewReader(io.LimitReader(os.Stdin, 4096)).ReadString('\n'); errors.Is(err, io.EOF) {
			err = nil
		}
	}
	// `--join "$(covey invite)"` with a failed invite must not found a second cluster.
	if config.Join = strings.TrimSpace(config.Join); config.Join == "" && (command.Flags().Changed("join") || file.Join != "" && len(args) == 0) {
		err = cli.Usagef("--join has an empty value; `covey invite` on a member prints an invitation")
	}
	return config, cmp.Or(err, labelErr, resourceErr, dirErr, config.Options.Check(), pull.CheckAccounts(file.Terms.Sources))
}

// greet says what the node has become and, on a terminal, how to add the next machine.
func greet(ctx context.Context, dataDir string, started node.Started) {
	offer := &started.Offer
	cli.Sayf("node %s has %s its cluster, at %s, with %s CPUs and %s of memory", offer.Name, started.Origin, offer.Address, offer.Capacity.CPU, offer.Capacity.Memory)
	if !started.Linked {
		cli.Sayf("it has found no leader yet, and goes on looking; a majority of the voters must be up")
	}
	if !cli.IsTerminal(os.Stderr) {
		return
	}
	if found, _ := filepath.Abs(client.FindDir()); found != dataDir {
		cli.Sayf("to use it from this shell:\nexport COVEY_DIR=%s", shellquote.Join(dataDir))
	}
	if started.Linked {
		if invitation, err := client.Local(dataDir, "").Invite(ctx, api.TokenRequest{}); err == nil {
			cli.Sayf("to add a machine, run this on it within an hour:\ncovey up --detach --join %s", invitation.Token)
		}
	}
}
