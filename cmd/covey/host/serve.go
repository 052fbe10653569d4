package host

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/covey-sched/covey/cmd/covey/cli"
	"github.com/covey-sched/covey/node"
	"github.com/covey-sched/covey/sched/model"
)

// serve runs a node in this process until a signal or `covey down` stops it.
func serve(ctx context.Context, config node.Config, started func(node.Started)) error {
	withholdDescriptors()
	signal.Ignore(syscall.SIGPIPE) // a reader of the log that leaves must not take the node with it
	stopSignals := []os.Signal{syscall.SIGINT, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		stopSignals = append(stopSignals, syscall.SIGHUP)
	}
	signalled, stop := signal.NotifyContext(context.Background(), stopSignals...)
	defer stop()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(signalled, func() { stop(); cancel() }) // a second signal ends the process at once

	go paceCollector(ctx)

	var level slog.Level
	_ = level.UnmarshalText([]byte(os.Getenv("COVEY_LOG"))) // anything but a level leaves it at info
	config.Logger, config.Started = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level})), started
	stopped, err := node.Run(ctx, config)
	if stopped.Running > 0 {
		cli.Sayf("the node has stopped, and leaves %s running; `covey up` takes them over, `covey down` stops them, and they are frozen if the lease runs out first",
			cli.Count(stopped.Running, "container"))
	} else if err == nil {
		cli.Sayf("the node has stopped, and leaves no containers running")
	}
	return err
}

// withholdDescriptors keeps those that the shell left open from reaching the processes that this one starts.
func withholdDescriptors() {
	open, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range open {
		if fd, _ := strconv.Atoi(entry.Name()); fd > syscall.Stderr {
			syscall.CloseOnExec(fd)
		}
	}
}

// childFlag marks a node process that spawn started. It reads its configuration
// from standard input, which keeps the invitation out of its arguments, and answers on descriptor 3.
const childFlag = "child"

type childAnswer struct {
	Started node.Started
	Error   *model.Error
}

// child is a node process. A temporary one goes down when its lifeline is closed, even by the parent's death.
type child struct {
	*exec.Cmd
	lifeline io.Closer
}

// spawn starts a node in the background, and returns once it is up.
func spawn(config node.Config) (*child, node.Started, error) {
	withholdDescriptors()
	program, err := os.Executable()
	if err != nil {
		return nil, node.Started{}, err
	}
	answers, answerEnd, err := os.Pipe()
	if err != nil {
		return nil, node.Started{}, err
	}
	defer answers.Close()
	command := exec.Command(program, "up", "--data-dir", config.DataDir, "--"+childFlag)
	command.Dir, command.ExtraFiles, command.SysProcAttr = "/", []*os.File{answerEnd}, &syscall.SysProcAttr{Setsid: true}
	lifeline, err := command.StdinPipe()
	if err == nil {
		err = command.Start()
	}
	if err := errors.Join(err, answerEnd.Close()); err != nil {
		return nil, node.Started{}, err
	}
	var answer childAnswer
	if err = json.NewEncoder(lifeline).Encode(config); err == nil {
		err = json.NewDecoder(answers).Decode(&answer)
	}
	if err == nil && answer.Error == nil {
		return &child{command, lifeline}, answer.Started, nil
	}
	if waitErr := command.Wait(); err != nil {
		return nil, node.Started{}, fmt.Errorf("the node ended while starting (%w); run it without --detach to see why", waitErr)
	}
	return nil, node.Started{}, answer.Error
}

func runChild(ctx context.Context) error {
	var config node.Config
	if err := json.NewDecoder(os.Stdin).Decode(&config); err != nil {
		return err
	}
	parent := os.NewFile(3, "answer")
	answer := func(answer childAnswer) { _, _ = json.NewEncoder(parent).Encode(answer), parent.Close() }
	config.Opened = func() {
		if log, err := os.OpenFile(filepath.Join(config.DataDir, "covey.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err == nil {
			_, _ = unix.Dup3(int(log.Fd()), syscall.Stderr, 0), log.Close()
		}
	}
	if config.Temporary {
		var goDown context.CancelCauseFunc
		ctx, goDown = context.WithCancelCause(ctx)
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			goDown(node.ErrDown)
		}()
		defer os.Remove(filepath.Dir(config.DataDir)) // the last node to end finds it empty
		defer os.RemoveAll(config.DataDir)
	}
	err := serve(ctx, config, func(started node.Started) { answer(childAnswer{Started: started}) })
	if err != nil {
		answer(childAnswer{Error: &model.Error{Code: model.CodeOf(err), Message: err.Error()}})
	}
	return err
}
