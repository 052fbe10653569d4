package private

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/covey-sched/covey/cmd/covey/cli"
	"github.com/covey-sched/covey/cmd/covey/private/recipe"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/client"
	"github.com/covey-sched/covey/sched/model"
)

const (
	// oneShotIdle is how long a one-shot cluster waits for its client, which may have been killed meanwhile.
	oneShotIdle = 2 * time.Minute
	// cancelPatience outlasts an election.
	cancelPatience = 30 * time.Second
)

type upFlags struct {
	nodes   int
	set     []string
	idle    string
	trusted bool
	job     func(program []string, remote bool) (*api.Submission, error)
}

func upCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "up RECIPE --nodes N [flags] [-- COMMAND [ARG...]]", Short: "Start a cluster, wait until it is ready and print its id",
		Long: "Start a cluster, wait until it is ready and print its id. RECIPE is a file, or one that `covey cluster recipe` lists.\n" +
			"With a command, run that as a client instead, take the cluster down, and exit with the command's code.",
	}
	var f upFlags
	flags := command.Flags()
	flags.SortFlags = false
	flags.IntVar(&f.nodes, "nodes", 0, "the `number` of nodes")
	flags.StringArrayVar(&f.set, "set", nil, "give a parameter of the recipe, as `NAME=VALUE`; may be repeated")
	flags.StringVar(&f.idle, "idle", "1h", "release the cluster when it has not been used for this `time`")
	flags.BoolVar(&f.trusted, "trusted-network", false, "state that all who can reach the nodes may act as you; a recipe without authentication needs it")
	f.job = cli.JobFlags(command, "cpus", "memory", "resource", "time", "name", "queue", "priority", "require", "rank", "env", "export", "workdir", "scratch", "wait-for-nodes")
	flags.Lookup("cpus").Usage, flags.Lookup("cpus").DefValue = "the `number` of CPUs to book on each node (default: the recipe's, or 1)", ""
	flags.Lookup("memory").Usage = "the `size` of memory to book and enforce on each node (default: the recipe's)"
	flags.Lookup("resource").Usage = "a named resource on each node, as `NAME=N`; may be repeated"
	flags.Lookup("time").Usage = "the `time` after which the cluster is stopped, even if it is in use"
	flags.Lookup("name").Usage = "the job's `name` (default: the recipe's)"
	command.RunE = cli.Connected(func(command *cobra.Command, c *client.Client, args []string) error {
		if dash := command.ArgsLenAtDash(); dash < 0 && len(args) != 1 || dash >= 0 && (dash != 1 || len(args) == 1) {
			return cli.Usagef("give one recipe, and any command after --; usage: %s", command.UseLine())
		}
		submission, err := f.submission(command, args[0], len(args) > 1, c.IsRemote())
		if err != nil {
			return err
		}
		return up(command, c, submission, args[1:])
	})
	return cli.Reports(command)
}

func (f *upFlags) submission(command *cobra.Command, name string, oneShot, remote bool) (*api.Submission, error) {
	r, err := recipe.Load(name)
	if err != nil {
		return nil, err
	}
	p := plan{Recipe: r, OneShot: oneShot, Idle: oneShotIdle}
	typed, err := cli.Pairs("set", f.set)
	if err == nil {
		p.Given, err = r.Accept(typed)
	}
	switch {
	case err != nil:
		return nil, err
	case f.nodes < 1:
		return nil, cli.Usagef("say on how many nodes, as in --nodes 3")
	case r.Unauthenticated && !f.trusted:
		return nil, cli.Usagef("%s has no authentication, so whoever can reach these nodes, or log in to one, could run programs as you; if you trust them all, add --trusted-network", name)
	case oneShot && command.Flags().Changed("idle"):
		return nil, cli.Usagef("--idle has no use with a command, at whose end the cluster goes down")
	case !oneShot:
		if p.Idle, err = model.ParseDuration(f.idle); err != nil {
			return nil, model.In("--idle", err)
		}
	}
	name = strings.TrimSuffix(filepath.Base(name), filepath.Ext(name))
	s, err := f.job(append(slices.Clone(coordinatorCommand), name), remote)
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(p)
	if err != nil {
		return nil, err
	}
	if limit := model.MaxString - 1*model.KiB; model.Bytes(len(encoded)) > limit {
		return nil, cli.Usagef("the recipe with its parameters is larger than the limit of %s", limit)
	}
	if r.CPUs != 0 && !command.Flags().Changed("cpus") {
		s.CPUs = &r.CPUs
	}
	s.Name, s.Memory, s.Env[planVariable] = cmp.Or(s.Name, name), cmp.Or(s.Memory, r.Memory), string(encoded)
	// A second attempt would have other addresses and secrets, and none of the first one's data.
	s.Slots, s.Spread, s.NoRequeue = fmt.Sprint(f.nodes), "1", true
	return s, nil
}

func up(command *cobra.Command, c *client.Client, submission *api.Submission, program []string) error {
	ctx := command.Context()
	// From before the submission, so that no job is left behind by a Ctrl-C that comes with it.
	signals := catchSignals()
	id, err := c.Submit(ctx, submission)
	if err != nil {
		return err
	}
	way, err := awaitReady(ctx, c, id, signals, func(line string) { cli.Sayf("%s", line) })
	switch {
	case err == nil && len(program) == 0:
		cli.Sayf("cluster %d is ready; `covey cluster run %[1]d -- COMMAND` uses it, and `covey cluster down %[1]d` ends it", id)
		return cli.Report(command, api.Submitted{ID: id}, func(row func(...any)) { row(id) })
	case err == nil:
		err = use(ctx, c, id, way, program, signals)
	}
	return cmp.Or(err, leave(ctx, c, id, signals))
}

// leave takes a cluster down. A signal cuts short the wait but not the request, since timeout(1) and others send two.
func leave(ctx context.Context, c *client.Client, id model.JobID, signals <-chan os.Signal) error {
	asking, cancel := context.WithTimeout(ctx, cancelPatience)
	defer cancel()
	if _, err := c.Cancel(asking, api.Target{Job: id}); err != nil {
		cli.Sayf("cluster %d may still be up; `covey cluster down %[1]d` ends it", id)
		return err
	}
	if len(signals) > 0 {
		<-signals
	}
	ctx, release := untilSignal(ctx, signals)
	defer release()
	_, err := c.Wait(ctx, id, 0, nil)
	return err
}
