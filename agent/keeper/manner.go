package keeper

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/covey-sched/covey/agent/confine"
	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/sched/model"
)

// fillIn replaces each field in a template, and {{ with a brace.
func fillIn(template string, value func(field string) (string, bool)) string {
	var text strings.Builder
	for {
		before, rest, found := strings.Cut(template, "{")
		if text.WriteString(before); !found {
			return text.String()
		}
		field, after, closed := strings.Cut(rest, "}")
		if filled, known := value(field); closed && known {
			text.WriteString(filled)
			template = after
		} else {
			text.WriteByte('{')
			template = strings.TrimPrefix(rest, "{")
		}
	}
}

func (c *container) pathField(field string) (string, bool) {
	switch field {
	case "job":
		return strconv.FormatUint(uint64(c.Job), 10), true
	case "task":
		return strconv.FormatInt(int64(c.Task), 10), true
	case "name":
		return strings.ReplaceAll(c.job.Spec.Name, "/", "_"), true
	}
	return c.job.Node, field == "node"
}

// outputPath expands a pattern of --output or --error.
func (c *container) outputPath(pattern, workdir string) string {
	return inFolder(workdir, fillIn(pattern, c.pathField))
}

// hosts is empty on a gang's further nodes, whose processes get what concerns the whole from their caller.
func (c *container) hosts() []wire.Host {
	if c.Gang == nil {
		return []wire.Host{{Name: c.job.Node, Slots: 1}}
	}
	return c.Gang.Hosts
}

func (c *container) variableField(field, workdir string) (string, bool) {
	switch spec := &c.job.Spec; field {
	case "name":
		return spec.Name, true
	case "nodes":
		return strconv.Itoa(len(c.hosts())), true
	case "slots":
		var slots int64
		for _, host := range c.hosts() {
			slots += host.Slots
		}
		return strconv.FormatInt(slots, 10), true
	case "restarted":
		return strconv.Itoa(min(int(c.Attempt)-1, 1)), true
	case "script":
		return c.scriptPath(), true
	case "tmpdir":
		return c.tmpDir, true
	case "output":
		return c.outputPath(cmp.Or(spec.Output, "/dev/stdout"), workdir), true
	case "error":
		return c.outputPath(cmp.Or(spec.Error, "/dev/stderr"), workdir), true
	}
	return c.pathField(field)
}

// mannerVariables returns those that a job's manner sets.
func (c *container) mannerVariables(workdir string) (entries []string) {
	manner := c.job.Spec.How()
	for _, name := range slices.Sorted(maps.Keys(manner.Variables)) {
		entries = append(entries, name+"="+fillIn(manner.Variables[name], func(field string) (string, bool) { return c.variableField(field, workdir) }))
	}
	for i, file := range manner.HostFiles {
		entries = append(entries, file.Variable+"="+c.hostFilePath(i))
	}
	return entries
}

// setsVariable reports whether a manner's variable replaces any that the job inherits under that name.
func setsVariable(manner *model.Manner, name string) bool {
	_, set := manner.Variables[name]
	return set || slices.ContainsFunc(manner.HostFiles, func(file model.HostFile) bool { return file.Variable == name })
}

func (c *container) hostFilePath(index int) string { return fmt.Sprint(c.tmpDir, "-hosts", index) }

func (c *container) writeHostFiles() error {
	for i, file := range c.job.Spec.How().HostFiles {
		var text strings.Builder
		for _, host := range c.hosts() {
			line := fillIn(file.Line, func(field string) (string, bool) {
				value, known := map[string]string{"node": host.Name, "slots": fmt.Sprint(host.Slots)}[field]
				return value, known
			})
			if file.PerSlot {
				text.WriteString(strings.Repeat(line+"\n", int(host.Slots)))
			} else {
				text.WriteString(line + "\n")
			}
		}
		if err := give(c.hostFilePath(i), &c.job.Account, os.WriteFile(c.hostFilePath(i), []byte(text.String()), 0o600)); err != nil {
			return err
		}
	}
	return nil
}

// openStdinFile runs as the user. It does not block, or a named pipe with no writer would hold the launch thread.
func (c *container) openStdinFile(workdir string) (int, error) {
	path := c.outputPath(c.job.Spec.How().StdinFile, workdir)
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NOCTTY|unix.O_NONBLOCK, 0)
	if err != nil {
		return -1, refuse(model.CauseCannotStart, 0, "the input file %s cannot be opened: %v", path, err)
	}
	return fd, unix.SetNonblock(fd, false)
}

// signalTask sends the signal of that name to the job's own processes. A steward gets stewards instead, unless that is zero.
func (c *container) signalTask(name string, stewards syscall.Signal) {
	c.mu.Lock()
	defer c.mu.Unlock()
	pids, _ := c.group.Members()
	if first := int(c.first.Load()); c.Gang != nil && slices.Contains(pids, first) {
		confine.Signal([]int{first}, stewards)
		pids = slices.DeleteFunc(slices.Clone(pids), func(pid int) bool { return pid == first })
	}
	confine.Signal(pids, unix.SignalNum(name))
}

// enforceManner follows each measurement of a container whose command has run for so long.
func (c *container) enforceManner(ran time.Duration, usage model.Usage) {
	manner := c.job.Spec.How()
	if manner.CPUTime > 0 && usage.CPUTime > manner.CPUTime {
		c.stop(model.Ending{Cause: model.CauseTimeLimit, Detail: "of " + model.FormatDuration(manner.CPUTime) + " of CPU time"})
	}
	if warning := manner.Warning; warning != nil && ran >= warning.After && !c.warned && !c.isFollower() {
		if c.warned = true; warning.FirstOnly {
			confine.Signal([]int{int(c.first.Load())}, unix.SignalNum(warning.Signal))
		} else {
			c.signalTask(warning.Signal, 0)
		}
	}
}
