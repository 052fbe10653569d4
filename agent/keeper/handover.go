package keeper

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/covey-sched/covey/sched/model"
)

// handover takes a container's first process over from the runtime.
type handover struct {
	*container
	socket      int
	complaints  *os.File
	runtimeDied chan death
}

func (h *handover) close() { _, _ = unix.Close(h.socket), h.complaints.Close() }

// run returns the death of the command, or of whatever came last before it.
func (h *handover) run() death {
	last := <-h.runtimeDied
	entryDied := make(chan death, 1)
	flags := 0
	if last.status != 0 {
		flags = unix.MSG_DONTWAIT // what it left may hold the socket open until it is killed
	}
	failure, pid := h.receive(flags)
	// A SIGTERM that came before the entry did has missed it.
	if pid == 0 || failure.Cause != model.CauseUnknown || h.killAt.Load() != nil || !h.keeper.launcher.adopt(pid, entryDied) {
		h.image.failure = cmp.Or(failure, h.blameRuntime())
		h.close()
		last.status = cmp.Or(last.status, syscall.WaitStatus(syscall.SIGKILL))
		return last
	}
	h.rankForOOM([]int{pid})
	_ = unix.Send(h.socket, []byte{1}, unix.MSG_NOSIGNAL) // if it has died, that comes next
	if h.image.failure, _ = h.receive(0); h.image.failure.Cause == model.CauseUnknown {
		h.reportReady()
	}
	h.close()
	return <-entryDied
}

// receive returns a message and its sender, for which the kernel vouches. That is zero if there was none.
func (h *handover) receive(flags int) (failure model.Ending, pid int) {
	message, control := make([]byte, 4096), make([]byte, unix.CmsgSpace(unix.SizeofUcred))
	size, controlSize, _, _, err := unix.Recvmsg(h.socket, message, control, flags)
	if errors.Is(err, unix.EINTR) {
		return h.receive(flags)
	}
	if err != nil || size == 0 || model.Decode(message[:size], &failure) != nil {
		return model.Ending{}, 0
	}
	switch failure.Cause {
	case model.CauseUnknown, model.CauseNotFound, model.CausePassedOver:
	default: // the sender is the user's, and may not claim that the node is at fault
		failure.Cause = model.CauseCannotStart
	}
	if parsed, _ := unix.ParseSocketControlMessage(control[:controlSize]); len(parsed) == 1 {
		if sender, err := unix.ParseUnixCredentials(&parsed[0]); err == nil {
			pid = int(sender.Pid)
		}
	}
	return failure, pid
}

func (h *handover) blameRuntime() model.Ending {
	said := make([]byte, 4096)
	size, _ := h.complaints.ReadAt(said, 0)
	lines := strings.Split(strings.TrimSpace(string(said[:size])), "\n")
	last := lines[len(lines)-1]
	if _, message, isRecord := strings.Cut(last, " msg="); isRecord { // as runc's are
		last = message
	}
	return model.Ending{Cause: model.CausePassedOver, Detail: fmt.Sprintf("%s cannot start the image: %.300s", filepath.Base(h.image.Runtime), cmp.Or(last, "it was killed"))}
}

// adopt has the death of an orphan, which the kernel has handed to the keeper, reported like a child's.
func (l *launcher) adopt(pid int, died chan<- death) bool {
	if _, taken := l.children.LoadOrStore(pid, died); taken {
		return false
	}
	isChild := unix.Waitid(unix.P_PID, pid, new(unix.Siginfo), unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) == nil
	return isChild || !l.children.CompareAndDelete(pid, died) // the reaper has just taken it
}
