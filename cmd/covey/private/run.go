package private

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/covey-sched/covey/cmd/covey/cli"
	"github.com/covey-sched/covey/cmd/covey/private/recipe"
	"github.com/covey-sched/covey/node/client"
	"github.com/covey-sched/covey/sched/model"
)

func runCommand() *cobra.Command {
	return &cobra.Command{
		Use: "run ID -- COMMAND [ARG...]", Short: "Run a client of a cluster here, and exit with its code",
		RunE: cli.Connected(func(command *cobra.Command, c *client.Client, args []string) error {
			if command.ArgsLenAtDash() != 1 || len(args) < 2 {
				return cli.Usagef("give a cluster's id, and a command after --; usage: %s", command.UseLine())
			}
			ctx := command.Context()
			job, err := find(ctx, c, args[0])
			if err != nil {
				return err
			}
			if job.State.Ended() {
				return fmt.Errorf("cluster %d has ended%s", job.ID, fate(job))
			}
			if err := checkOwner(ctx, c, job); err != nil {
				return err
			}
			signals := catchSignals()
			way, err := awaitReady(ctx, c, job.ID, signals, func(string) {})
			if err != nil {
				return err
			}
			return use(ctx, c, job.ID, way, args[1:], signals)
		}),
	}
}

// use runs a program with the cluster's settings. If the cluster ends first it stops the program,
// since frameworks' clients tend to retry for ever.
func use(ctx context.Context, c *client.Client, id model.JobID, way contact, program []string, signals <-chan os.Signal) error {
	var k kit
	conn, err := way.visit(ctx, knock{Stay: true}, &k)
	if err != nil {
		return fmt.Errorf("cluster %d does not answer (%w); a client must be able to reach the nodes' ports", id, err)
	}
	defer conn.Close()
	dir, err := newFolder()
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	// This machine's address as the nodes see it, for frameworks that call their clients back.
	address, _, _ := net.SplitHostPort(conn.LocalAddr().String())
	here, err := k.unpack(dir, recipe.Values{"address": address})
	if err != nil {
		return err
	}

	lost, lose := context.WithCancel(ctx)
	defer lose()
	go func() { _, _ = io.Copy(io.Discard, conn); lose() }()
	code, err := runClient(lost, here.env, program, signals)
	switch {
	case lost.Err() == nil && code != 0:
		return cli.Exit(code, nil)
	case lost.Err() == nil:
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, doorPatience)
	defer cancel()
	if job, err := c.Wait(ctx, id, 0, nil); err == nil {
		return fmt.Errorf("%s was stopped because cluster %d has ended%s", filepath.Base(program[0]), id, fate(job))
	}
	return fmt.Errorf("%s was stopped because cluster %d no longer answers", filepath.Base(program[0]), id)
}

// runClient returns the program's exit code as a shell would.
func runClient(ctx context.Context, env, program []string, signals <-chan os.Signal) (int, error) {
	// The shell looks the program up on the PATH that the recipe may have set.
	command := exec.CommandContext(ctx, "/bin/sh", append([]string{"-c", `exec "$@"`, "covey"}, program...)...)
	command.Env, command.Stdin, command.Stdout, command.Stderr = env, os.Stdin, os.Stdout, os.Stderr
	command.Cancel, command.WaitDelay = func() error { return command.Process.Signal(syscall.SIGTERM) }, stopPatience
	if err := command.Start(); err != nil {
		return 0, err
	}
	exited := make(chan struct{})
	go func() { _ = command.Wait(); close(exited) }()
	for {
		select {
		case s := <-signals:
			if s != syscall.SIGINT || !inForeground() { // else the terminal has sent it one too
				_ = command.Process.Signal(s)
			}
		case <-exited:
			if status := command.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
				return 128 + int(status.Signal()), nil
			}
			return command.ProcessState.ExitCode(), nil
		}
	}
}
