package keeper

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/covey-sched/covey/agent/tasklog"
	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/sched/model"
)

// sharedLog is a job's log with the number of containers that write to it.
type sharedLog struct {
	*tasklog.Writer
	users int
}

func (k *keeper) useLog(j *job) *sharedLog {
	if k.logs[j.ID] == nil {
		k.logs[j.ID] = &sharedLog{Writer: tasklog.NewWriter(filepath.Join(tasklog.Dir(k.dir), tasklog.Name(j.ID, j.Submitted)))}
	}
	k.logs[j.ID].users++
	return k.logs[j.ID]
}

// releaseLog keeps the writer while more of the job may come, since a new one must read the file through.
func (k *keeper) releaseLog(id model.JobID) {
	log := k.logs[id]
	if log.users--; log.users == 0 {
		log.Rest()
		if k.jobs[id] == nil {
			delete(k.logs, id)
		}
	}
}

func (k *keeper) forget(id model.JobID) {
	delete(k.jobs, id)
	if log := k.logs[id]; log != nil && log.users == 0 {
		delete(k.logs, id)
	}
}

// output is the state of one container's captured streams.
type output struct {
	pipes   []*os.File
	copying sync.WaitGroup

	mu      sync.Mutex
	written model.Bytes
	logEnd  int64
	// cut says why output was lost, which fails the task.
	cut *model.Ending
}

type recordBuffer [tasklog.HeaderSize + tasklog.MaxData]byte

var recordBuffers = sync.Pool{New: func() any { return new(recordBuffer) }}

// capture returns the writing end of a pipe that is copied into the job's log.
func (c *container) capture(stream tasklog.Stream) (int, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return -1, os.NewSyscallError("pipe", err)
	}
	if _, err := unix.FcntlInt(uintptr(ends[0]), unix.F_SETFL, unix.O_NONBLOCK); err != nil {
		return ends[1], errors.Join(err, unix.Close(ends[0]))
	}
	pipe := os.NewFile(uintptr(ends[0]), "output")
	raw, err := pipe.SyscallConn()
	if err != nil {
		return ends[1], errors.Join(err, pipe.Close())
	}
	c.output.pipes = append(c.output.pipes, pipe)
	c.output.copying.Go(func() {
		if raw.Read(func(uintptr) bool { return c.copyWaiting(ends[0], stream) }) != nil {
			c.copyWaiting(ends[0], stream) // finishOutput has cut the wait short
		}
	})
	return ends[1], nil
}

// copyWaiting empties the pipe, and reports whether there will be no more. A quiet pipe holds no buffer.
func (c *container) copyWaiting(fd int, stream tasklog.Stream) (ended bool) {
	buffer := recordBuffers.Get().(*recordBuffer)
	defer recordBuffers.Put(buffer)
	for {
		size, err := unix.Read(fd, buffer[tasklog.HeaderSize:])
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if size <= 0 {
			return !errors.Is(err, unix.EAGAIN)
		}
		c.record(stream, buffer[:tasklog.HeaderSize+size])
	}
}

func (c *container) record(stream tasklog.Stream, buffer []byte) {
	out, limit := &c.output, c.job.Settings.LogLimit
	out.mu.Lock()
	defer out.mu.Unlock()
	if out.cut != nil {
		return
	}
	size := model.Bytes(len(buffer) - tasklog.HeaderSize)
	kept := min(size, limit-out.written)
	end, err := c.log.Append(c.Task, c.Attempt, stream, buffer[:tasklog.HeaderSize+kept])
	out.written, out.logEnd = out.written+kept, max(out.logEnd, end)
	c.keeper.locked(func() { c.keeper.report(wire.Report{Logged: c.Job}) })
	switch {
	case stream == tasklog.End:
		return
	case err != nil:
		out.cut = &model.Ending{Cause: model.CauseLogLimit, Detail: fmt.Sprintf("the node could not store its output: %v", unwrapPath(err))}
	case kept < size:
		out.cut = &model.Ending{Cause: model.CauseLogLimit, Detail: fmt.Sprintf("it wrote more than %s; send large output to a file with --output", limit)}
	default:
		return
	}
	c.stop(*out.cut)
}

// unwrapPath leaves out the log's path, which means nothing to the job's owner.
func unwrapPath(err error) error {
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno
	}
	return err
}

// finishOutput takes what is in the pipes without waiting for their end, which a process outside the container could put off.
func (c *container) finishOutput() (logEnd int64, cut *model.Ending) {
	out := &c.output
	for _, pipe := range out.pipes {
		_ = pipe.SetReadDeadline(time.Unix(0, 0))
	}
	out.copying.Wait()
	for _, pipe := range out.pipes {
		_ = pipe.Close()
	}
	if out.written > 0 {
		c.record(tasklog.End, make([]byte, tasklog.HeaderSize))
	}
	return out.logEnd, out.cut
}
