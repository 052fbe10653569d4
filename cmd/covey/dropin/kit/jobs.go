package kit

import (
	"cmp"
	"os"
	"os/user"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

// Account is the caller's on this machine. A remote cluster may know the user by another name and home.
type Account struct{ Name, Home, Shell string }

// OwnAccount goes by /etc/passwd, and for a user who is not in there by the variables of a login.
func OwnAccount() (Account, error) {
	own, err := user.Current()
	if err != nil {
		return Account{}, err
	}
	shell := os.Getenv("SHELL")
	passwd, _ := os.ReadFile("/etc/passwd") // os/user leaves the shell out
	for line := range strings.Lines(string(passwd)) {
		if strings.HasPrefix(line, own.Username+":") {
			shell = strings.TrimSpace(line[strings.LastIndex(line, ":")+1:])
		}
	}
	if name := path.Base(shell); name == "nologin" || name == "false" {
		shell = ""
	}
	return Account{own.Username, cmp.Or(chosenHome(), own.HomeDir), cmp.Or(shell, "/bin/sh")}, nil
}

// chosenHome returns $HOME, unless that is left over from another user.
func chosenHome() string {
	var info unix.Stat_t
	if home := os.Getenv("HOME"); path.IsAbs(home) && unix.Stat(home, &info) == nil && int(info.Uid) == os.Getuid() {
		return home
	}
	return ""
}

// ParseJobID reads an id of either dialect: 7, 7.3 or 7.1-4, and 7.server, 7[].server or 7[3].server. Tasks are not checked.
func ParseJobID(text string) (target api.Target, ok bool) {
	end := strings.IndexAny(text+".", ".[@")
	id, err := strconv.ParseUint(text[:end], 10, 63)
	target, rest := api.Target{Job: model.JobID(id)}, text[end:]
	if inside, isElement := strings.CutPrefix(rest, "["); isElement {
		if target.Tasks, rest, ok = strings.Cut(inside, "]"); !ok {
			return target, false
		}
	} else if strings.HasPrefix(rest, ".") && strings.Trim(rest[1:], "0123456789-,:") == "" {
		target.Tasks = rest[1:]
	}
	return target, err == nil && id > 0 && (rest == "" || len(rest) > 1 && (rest[0] == '.' || rest[0] == '@'))
}

// IsUnknownJob reports whether an error says that there is no such job or task, or no longer.
func IsUnknownJob(err error) bool { return err != nil && model.CodeOf(err) == model.NotFound }

// AsTask returns how a job has fared, as if it were its own only task.
func AsTask(j *api.Job) api.Task {
	return api.Task{Task: 1, State: j.State, Reason: j.Reason, ExitCode: j.ExitCode, Started: j.Started, Ended: j.Ended, CPUTime: j.CPUTime, PeakMemory: j.PeakMemory}
}
