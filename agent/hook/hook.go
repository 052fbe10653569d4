// Package hook runs the shell commands that a node's owner has set, so that none can hang or flood its caller.
package hook

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"
	"unicode"

	"golang.org/x/sys/unix"

	"github.com/covey-sched/covey/agent/account"
	"github.com/covey-sched/covey/sched/model"
)

const (
	// MaxOutput bounds what a command may print on one stream.
	MaxOutput = 4 * model.MiB
	// lingering is how long a pipe is read once its command has ended, since a process that left the group may hold it open.
	lingering = 500 * time.Millisecond
)

// Command is a script for /bin/sh. It runs in /, in a process group that ends with it.
type Command struct {
	Script string
	Env    []string
	// User is nil for that of this process.
	User    *account.Account
	Timeout time.Duration
	Input   []byte
	// Output takes standard output, and if it is a file, without a bound. If it is nil, that is treated like standard error.
	Output io.Writer
	// Fork is for a process that reaps its children in one place. wait is called once.
	Fork func(path string, argv []string, attributes *syscall.ProcAttr) (pid int, wait func() syscall.WaitStatus, err error)
}

// ParseInterval reads a setting that says how often, or for how long, a command runs.
func ParseInterval(key, text string) (time.Duration, error) {
	const least = 100 * time.Millisecond
	interval, err := model.ParseDuration(text)
	if err == nil && interval < least {
		err = model.Errorf(model.Invalid, "it must be at least %s", least)
	}
	return interval, model.In(key, err)
}

// Environment returns what a command gets that should see nothing else of this process's.
func Environment(user *account.Account, more ...string) []string {
	return append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + user.Home, "USER=" + user.Name, "LOGNAME=" + user.Name}, more...)
}

// Run returns when the command has ended. Its error is one short line, which ends in the command's last words.
func (c Command) Run(ctx context.Context) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	timer := time.AfterFunc(c.Timeout, func() { fail(fmt.Errorf("it did not end within %s", model.FormatDuration(c.Timeout))) })
	defer timer.Stop()

	var said tail
	s := streams{user: c.User, fail: fail}
	files := []*os.File{s.feed(c.Input), nil, s.drain(&said)}
	if file, isFile := c.Output.(*os.File); isFile {
		files[1] = file
	} else if files[1] = files[2]; c.Output != nil {
		files[1] = s.drain(c.Output)
	}
	var err error
	if ctx.Err() == nil {
		err = c.execute(ctx, files)
	}
	timer.Stop()
	if s.close(); ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if words := said.lastWords(); err != nil && words != "" {
		return fmt.Errorf("%w: %s", err, words)
	}
	return err
}

func (c Command) execute(ctx context.Context, files []*os.File) error {
	attributes := &syscall.ProcAttr{Dir: "/", Env: c.Env, Sys: &syscall.SysProcAttr{Setsid: true}}
	for _, file := range files {
		attributes.Files = append(attributes.Files, file.Fd())
	}
	if isOther(c.User) {
		attributes.Sys.Credential = &syscall.Credential{Uid: c.User.UID, Gid: c.User.GID, Groups: c.User.Groups}
	}
	if c.Fork == nil {
		c.Fork = fork
	}
	pid, wait, err := c.Fork("/bin/sh", []string{"sh", "-c", c.Script}, attributes)
	if err != nil {
		return fmt.Errorf("it could not be started: %w", err)
	}
	defer syscall.Kill(-pid, syscall.SIGKILL) //nolint:errcheck // most leave nothing
	ended := make(chan syscall.WaitStatus, 1)
	go func() { ended <- wait() }()
	select {
	case <-ctx.Done(): // without waiting for its death, which a hung mount puts off
		return ctx.Err()
	case status := <-ended:
		if status.Signaled() {
			return fmt.Errorf("signal %s", unix.SignalName(status.Signal()))
		}
		if status.ExitStatus() != 0 {
			return fmt.Errorf("exit code %d", status.ExitStatus())
		}
		return nil
	}
}

func isOther(user *account.Account) bool { return user != nil && int(user.UID) != os.Geteuid() }

func fork(path string, argv []string, attributes *syscall.ProcAttr) (int, func() syscall.WaitStatus, error) {
	pid, err := syscall.ForkExec(path, argv, attributes)
	return pid, func() (status syscall.WaitStatus) {
		for {
			if _, err := syscall.Wait4(pid, &status, 0, nil); !errors.Is(err, syscall.EINTR) {
				return status
			}
		}
	}, err
}

// Pipe returns one that user may open again, as /dev/stdout for instance.
func Pipe(user *account.Account) (reader, writer *os.File, err error) {
	if reader, writer, err = os.Pipe(); err == nil && isOther(user) {
		_ = reader.Chown(int(user.UID), int(user.GID)) // the descriptors work without
	}
	return reader, writer, err
}

// streams is the pipes of one run, which fails if one cannot be made or is flooded.
type streams struct {
	user         *account.Account
	fail         context.CancelCauseFunc
	theirs, ours []*os.File
	copying      sync.WaitGroup
}

func (s *streams) feed(input []byte) *os.File {
	reader, writer, err := Pipe(s.user)
	if err != nil {
		s.fail(err)
		return nil
	}
	s.theirs = append(s.theirs, reader, writer) // closing the writer ends a write that nobody reads
	s.copying.Go(func() { _, _ = writer.Write(input); _ = writer.Close() })
	return reader
}

func (s *streams) drain(into io.Writer) *os.File {
	reader, writer, err := Pipe(s.user)
	if err != nil {
		s.fail(err)
		return nil
	}
	s.theirs, s.ours = append(s.theirs, writer), append(s.ours, reader)
	s.copying.Go(func() {
		if _, err := io.CopyN(into, reader, int64(MaxOutput)+1); err == nil {
			s.fail(ErrFlood)
		}
	})
	return writer
}

// ErrFlood fails a command that prints too much.
var ErrFlood = fmt.Errorf("it printed more than %s", MaxOutput)

func (s *streams) close() {
	for _, file := range s.theirs {
		_ = file.Close()
	}
	for _, file := range s.ours {
		_ = file.SetReadDeadline(time.Now().Add(lingering))
		defer file.Close()
	}
	s.copying.Wait()
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(data []byte) (int, error) {
	const kept = 300
	*t = append(*t, data[max(len(data)-kept, 0):]...)
	*t = (*t)[max(len(*t)-kept, 0):]
	return len(data), nil
}

func (t tail) lastWords() string {
	return strings.Join(strings.FieldsFunc(strings.ToValidUTF8(string(t), ""), func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }), " ")
}
