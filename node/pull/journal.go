package pull

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/covey-sched/covey/agent/hook"
	"github.com/covey-sched/covey/sched/model"
)

// journal is a file with a heading and then the output of one fetch. It lasts until the source has had its reply.
type journal struct{ *os.File }

type heading struct {
	Fetch string     `json:"fetch"`
	Clock uint64     `json:"clock"`
	Owner model.User `json:"owner"`
}

func appendLine(lines []byte, value any) []byte {
	line, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("encoding %T: %v", value, err))
	}
	return append(append(lines, line...), '\n')
}

// newJournal fails if there is one, whose tasks it would lose.
func newJournal(path string, head heading) (*journal, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	j := &journal{file}
	_, err = j.Write(appendLine(nil, head))
	if err = errors.Join(err, j.lock()); err != nil {
		j.discard()
		return nil, errors.Join(err, j.Close())
	}
	return j, nil
}

func openJournal(path string) (*journal, error) {
	file, err := os.Open(path)
	return &journal{file}, err
}

func (j *journal) lock() error { return syscall.Flock(int(j.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) }

// discard leaves a journal that cannot be removed to the next process, for which settling it again changes nothing.
func (j *journal) discard() { _ = os.Remove(j.Name()) }

// record runs a command into the journal. A process of its own copies the output, and
// holds the lock meanwhile, so that what is popped arrives even if the node crashes.
func (j *journal) record(ctx context.Context, command hook.Command) error {
	const block = 512 // ulimit's unit
	const copying = 2 * time.Second
	reader, writer, err := hook.Pipe(command.User)
	if err != nil {
		return err
	}
	scribe := exec.Command("/bin/sh", "-c", fmt.Sprintf("trap '' XFSZ; ulimit -f %d && command -p cat", hook.MaxOutput/block))
	scribe.Stdin, scribe.Stdout, scribe.SysProcAttr = reader, j.File, &syscall.SysProcAttr{Setsid: true}
	err = scribe.Start()
	if _ = reader.Close(); err != nil {
		return errors.Join(err, writer.Close())
	}
	command.Output = writer
	err = errors.Join(command.Run(ctx), writer.Close())
	// A process that left the command's group may hold the pipe open.
	impatience := time.AfterFunc(copying, func() { _ = syscall.Kill(-scribe.Process.Pid, syscall.SIGKILL) })
	copyErr := scribe.Wait()
	if !impatience.Stop() || copyErr == nil {
		return err
	}
	if info, _ := j.Stat(); info != nil && info.Size() >= int64(hook.MaxOutput) {
		return hook.ErrFlood
	}
	return fmt.Errorf("its output could not be stored in %s: %w", j.Name(), copyErr)
}

// awaitWriter gives a fetch that has outlived its node the time to end.
func (j *journal) awaitWriter(ctx context.Context, patience time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for j.lock() != nil {
		if !sleep(ctx, 20*time.Millisecond) {
			return
		}
	}
}

func (j *journal) read() (head heading, output []byte, err error) {
	data, err := io.ReadAll(io.NewSectionReader(j, 0, int64(hook.MaxOutput)))
	first, output, _ := bytes.Cut(data, []byte("\n"))
	if json.Unmarshal(first, &head) != nil {
		output = nil // the power failed before it was on the disk
	}
	return head, output, err
}
