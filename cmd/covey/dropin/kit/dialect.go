// Package kit is what the translations of other schedulers' commands share: a call, its options, and the site's names.
package kit

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/covey-sched/covey/cmd/covey/cli"
	"github.com/covey-sched/covey/cmd/covey/script"
	"github.com/covey-sched/covey/node/client"
)

// Dialect is the ways of one other scheduler.
type Dialect struct {
	// Name is as in COVEY_DIALECT, and Prefix starts its lines in a script.
	Name, Prefix string
	// JobVariable is set in its jobs.
	JobVariable string
	// Commands are by their names. An error gives exit code 1, unless it is of Fail.
	Commands map[string]func(*Call) error
	// Evidence returns a word of a call that only this dialect would have, if any. For qsub it also returns the script as it would
	// take it: a path, Stdin, or nothing if there is none to read. It does not fail, ask the cluster or read a file.
	Evidence func(command string, args []string) (word, script string)
	// HasDirectives reports whether a script has lines that are meant for it.
	HasDirectives func(*script.Script) bool
	// Unread returns the number of a line that looks like one of those but does not count, or zero.
	Unread func(script.Foreign) int
	// Translate reads those lines for `covey submit`. Call.Args holds the script's path.
	Translate func(*Call, *script.Script) (cli.Translation, error)
}

// Stdin is the path of a script that comes on standard input.
const Stdin = "-"

// Call is one run of a command.
type Call struct {
	*Site
	Command string
	Args    []string
	scripts map[string]*script.Script
	ignored []string
}

// NewCall reaches the cluster through c.
func NewCall(c *client.Client, command string, args []string) *Call {
	return &Call{Site: newSite(context.Background(), c), Command: command, Args: args, scripts: map[string]*script.Script{}}
}

// Script reads a job script once, however often it is asked for. Its text has Unix line ends.
func (c *Call) Script(path string) (read *script.Script, err error) {
	if read = c.scripts[path]; read != nil {
		return read, nil
	}
	file := os.Stdin
	if path != Stdin {
		if file, err = os.Open(path); err != nil {
			return nil, err
		}
		defer file.Close()
	}
	if read, err = script.Read(file); err != nil {
		return nil, fmt.Errorf("%s: %w", file.Name(), err)
	}
	c.scripts[path] = read
	return read, nil
}

// ScriptsRead returns those that Script has.
func (c *Call) ScriptsRead() iter.Seq[*script.Script] { return maps.Values(c.scripts) }

// Sayf writes a line for the user to standard error, after the command's name.
func (c *Call) Sayf(format string, args ...any) {
	fmt.Fprintln(os.Stderr, c.Command+": "+cli.Printable(fmt.Sprintf(format, args...)))
}

// NoEffect tells the user, once, that something changes nothing here.
func (c *Call) NoEffect(what, why string) {
	if !slices.Contains(c.ignored, why) {
		c.ignored = append(c.ignored, why)
		c.Sayf("%s has no effect: %s", what, why)
	}
}

// Failure ends a command with an exit code. Its text goes to standard error as it is, since clients look for the original's words.
type Failure struct {
	Code int
	Text string
}

func (f Failure) Error() string { return f.Text }

// Fail returns a Failure. One with no text says nothing.
func Fail(code int, format string, args ...any) error {
	return Failure{code, fmt.Sprintf(format, args...)}
}

// LinkDir returns the folder of the link by which this program was called.
func LinkDir() (string, error) {
	link, err := exec.LookPath(os.Args[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return "", err
	}
	return filepath.Abs(filepath.Dir(link))
}
