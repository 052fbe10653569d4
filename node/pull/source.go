// Package pull fetches tasks from the sources that a node's owner has set, and tells them how each has ended.
package pull

import (
	"cmp"
	"context"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/covey-sched/covey/agent/account"
	"github.com/covey-sched/covey/agent/hook"
	"github.com/covey-sched/covey/sched/model"
)

const (
	maxSources = 64
	firstPause = 100 * time.Millisecond
)

// Source is an entry of a node's --config. Those with one name, on whatever nodes, are the same source.
type Source struct {
	Name string `json:"name" yaml:"name"`
	// Fetch, Reply and Exit are shell commands.
	Fetch string `json:"fetch"           yaml:"fetch"`
	Reply string `json:"reply,omitempty" yaml:"reply"`
	Exit  string `json:"exit,omitempty"  yaml:"exit"`
	// User owns the jobs, and runs the commands unless there is a HookUser.
	User     string `json:"user,omitempty"      yaml:"user"`
	HookUser string `json:"hook_user,omitempty" yaml:"hook_user"`
	Queue    string `json:"queue,omitempty"     yaml:"queue"`
	// Poll is the longest pause between calls, on average, and Timeout the limit of each.
	Poll    string `json:"poll,omitempty"    yaml:"poll"`
	Timeout string `json:"timeout,omitempty" yaml:"timeout"`
}

func (s *Source) times() (poll, timeout time.Duration, err error) {
	if poll, err = hook.ParseInterval("poll", cmp.Or(s.Poll, "10s")); err == nil {
		timeout, err = hook.ParseInterval("timeout", cmp.Or(s.Timeout, "30s"))
	}
	return poll, timeout, err
}

func (s *Source) queue() string { return cmp.Or(strings.ToLower(s.Queue), model.DefaultQueue) }

// Check finds what is wrong with a node's sources by themselves.
func Check(sources []Source) error {
	if len(sources) > maxSources {
		return model.Errorf(model.TooLarge, "a node may have at most %d sources", maxSources)
	}
	for i, s := range sources {
		_, _, err := s.times()
		switch {
		case s.Name == "":
			return model.Errorf(model.Invalid, "source %d has no name, by which its results find it on any node", i+1)
		case slices.ContainsFunc(sources[:i], func(other Source) bool { return other.Name == s.Name }):
			err = model.Errorf(model.Invalid, "two sources have this name")
		case strings.TrimSpace(s.Fetch) == "":
			err = model.Errorf(model.Invalid, "it has no fetch command")
		case isRoot() && s.User == "":
			err = model.Errorf(model.Invalid, "on a node that runs as root it needs a user, as whom its tasks and commands run")
		}
		err = cmp.Or(err, model.CheckText("the user", s.User), model.CheckIdentifier("the queue", s.queue()))
		if err := cmp.Or(model.CheckIdentifier("the source", s.Name), model.In("source "+s.Name, err)); err != nil {
			return err
		}
	}
	return nil
}

// CheckAccounts is apart from Check, since a node must resume while its user database is away.
func CheckAccounts(sources []Source) error {
	for _, s := range sources {
		if _, _, err := s.accounts(); err != nil {
			return model.Errorf(model.Invalid, "source %s: %v", s.Name, err)
		}
	}
	return nil
}

// isRoot says that the cluster is multi-user.
func isRoot() bool { return os.Geteuid() == 0 }

// accounts returns who owns the jobs, and who runs the commands.
func (s *Source) accounts() (owner model.User, runner account.Account, err error) {
	if !isRoot() {
		runner = account.Own()
		if s.HookUser != "" && s.HookUser != runner.Name {
			err = model.Errorf(model.Invalid, "in a personal cluster all runs as the node's user, %s, so there can be no hook_user", runner.Name)
		}
		if s.User != "" && s.User != runner.Name {
			return model.User{Name: s.User}, runner, err // like the holder of a token
		}
		return model.User{Name: runner.Name, UID: runner.UID}, runner, err
	}
	found, err := account.ByName(s.User)
	if err == nil {
		runner, err = account.ByName(cmp.Or(s.HookUser, s.User))
	}
	return model.User{Name: found.Name, UID: found.UID}, runner, err
}

// source is a Source on a running node.
type source struct {
	Source
	config        *Config
	logger        *slog.Logger
	poll, timeout time.Duration
	fetching      backoff
	warned        sync.Map
}

func (s *source) command(script string, input []byte) (hook.Command, error) {
	_, runner, err := s.accounts()
	return hook.Command{
		Script: script, Input: input, User: &runner, Timeout: s.timeout,
		Env: hook.Environment(&runner, "COVEY_NODE="+s.config.Offer.Name, "COVEY_SOURCE="+s.Name),
	}, err
}

// tell runs a command with a line of JSON for each item.
func tell[Item any](ctx context.Context, s *source, script string, items []Item) error {
	var input []byte
	for _, item := range items {
		input = appendLine(input, item)
	}
	command, err := s.command(script, input)
	if err != nil {
		return err
	}
	return command.Run(ctx)
}

// warn logs each kind of fault once a minute, unless the node is stopping.
func (s *source) warn(ctx context.Context, what string, err error) {
	if last, warned := s.warned.Load(what); err != nil && ctx.Err() == nil && (!warned || time.Since(last.(time.Time)) > time.Minute) {
		s.warned.Store(what, time.Now())
		s.logger.Warn(what, "error", err)
	}
}

// backoff paces one kind of call to a source.
type backoff struct{ pause, longest time.Duration }

func (b *backoff) reset() { b.pause = 0 }

// wait doubles the pause, and sleeps for a half to one and a half times that. It reports whether ctx is still live.
func (b *backoff) wait(ctx context.Context) bool {
	b.pause = min(max(2*b.pause, firstPause), b.longest)
	return sleep(ctx, b.pause/2+rand.N(b.pause))
}

func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}
