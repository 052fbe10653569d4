package api

import (
	"slices"

	"github.com/covey-sched/covey/sched/model"
)

// StdinProtocol is what a connection speaks once it is attached to a job's standard input.
const StdinProtocol = "covey-stdin"

var stdinNames = []string{model.NoStdin: "", model.StdinOpen: "open", model.StdinData: "data", model.StdinTerminal: "terminal"}

// StdinName returns the Submission's word for a kind of standard input.
func StdinName(kind model.Stdin) string { return stdinNames[kind] }

func (s *Submission) setStdin(spec *model.Spec) error {
	at := slices.Index(stdinNames, s.Stdin)
	if at < 0 {
		return model.Errorf(model.Invalid, "stdin is one of %v, not %.40q", stdinNames[1:], s.Stdin)
	}
	switch spec.Stdin = model.Stdin(at); {
	case spec.Stdin == model.NoStdin:
	case spec.Array != nil && spec.Stdin == model.StdinTerminal:
		return model.Errorf(model.Invalid, "--pty is for one task, and an array has many")
	case spec.Array != nil || s.External:
		return model.Errorf(model.Invalid, "stdin is for one task, so not for an array or a master outside the cluster")
	case spec.Stdin != model.StdinTerminal:
	case s.App || spec.Restart || spec.Retries > 0:
		return model.Errorf(model.Invalid, "--pty excludes --app, --retries and --restart always: a terminal's session is not started again")
	case s.Output != "" || s.Error != "":
		return model.Errorf(model.Invalid, "--pty excludes --output and --error: both streams go to the terminal")
	default:
		spec.NoRequeue = true
	}
	return nil
}
