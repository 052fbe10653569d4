package torque

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

// choice is the options of qdel, qhold and qrls.
type choice struct{ tasks string }

type action func(context.Context, ...api.Target) ([]api.Job, error)

func tasksOption() kit.Option[choice] {
	return kit.Option[choice]{Name: "-t", Values: "INDICES", About: "only these tasks of an array", Set: text(func(c *choice) *string { return &c.tasks })}
}

func qdel(c *kit.Call) error {
	const promptly = "a job gets SIGTERM at once, and SIGKILL after the cluster's grace"
	var chosen choice
	operands, err := parse(c, kit.Table[choice]{
		{Name: "-a", About: "return at once, as it always does", Set: kit.Accepted[choice]},
		{Name: "-b", Values: "SECONDS", NoEffect: "qdel waits out an election or a restart by itself"},
		{Name: "-c", NoEffect: "finished jobs stay in the history"},
		{Name: "-m", Values: "MESSAGE", NoEffect: kit.NoMail},
		{Name: "-p", NoEffect: promptly},
		tasksOption(),
		{Name: "-W", Values: "DELAY", NoEffect: promptly},
		{Name: "-x", NoEffect: "finished jobs stay in the history"},
	}, "[OPTION...] JOB... | all", &chosen)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(operands, func(operand string) bool { return strings.EqualFold(operand, "all") }) {
		return deleteAll(c)
	}
	return chosen.act(c, operands, c.Client.Cancel)
}

// deleteAll is for the caller's own jobs, even if that is an admin.
func deleteAll(c *kit.Call) error {
	own, err := kit.OwnAccount()
	if err != nil {
		return err
	}
	if c.Client.IsRemote() {
		return errors.New("a remote client does not know its user's name in the cluster; use qdel $(qselect -u NAME -s QRHW)")
	}
	jobs, err := c.Client.Activity(c.Context, api.ActivityQuery{User: own.Name})
	if err != nil {
		return err
	}
	targets := make([]api.Target, len(jobs))
	for i, job := range jobs {
		targets[i].Job = job.ID
	}
	_, err = c.Client.Cancel(c.Context, targets...)
	return err
}

func qhold(c *kit.Call) error { return changeHold(c, c.Client.Hold) }
func qrls(c *kit.Call) error  { return changeHold(c, c.Client.Release) }

func changeHold(c *kit.Call, change action) error {
	var chosen choice
	operands, err := parse(c, kit.Table[choice]{
		{Name: "-h", Values: "u|o|s", About: "the kind of hold, which are all one here", Set: func(_ *choice, v []string) error { return checkHold(v[0]) }},
		{Name: "-t", Values: "INDICES", Refused: "an array is held and released as a whole"},
	}, "[OPTION...] JOB...", &chosen)
	if err != nil {
		return err
	}
	return chosen.act(c, operands, change)
}

func checkHold(kinds string) error {
	if kinds == "" || strings.Trim(kinds, "uos") != "" {
		return fmt.Errorf("%.40q is not made of u, o and s", kinds)
	}
	return nil
}

// act changes all jobs in one request. Only if that is refused does it take them one by one, to do what it can.
func (chosen choice) act(c *kit.Call, operands []string, change action) error {
	if len(operands) == 0 {
		return wrongCall(c, errors.New("name at least one job"))
	}
	faults := complaints{call: c}
	var targets []api.Target
	var names []string
	for _, operand := range operands {
		target, err := parseID(operand)
		if faults.add(operand, err); err == nil {
			if target.Tasks == "" {
				target.Tasks = chosen.tasks
			}
			targets, names = append(targets, target), append(names, operand)
		}
	}
	jobs, err := change(c.Context, targets...)
	refused := slices.Contains([]model.Code{model.NotFound, model.Forbidden, model.Invalid, model.Conflict}, model.CodeOf(err))
	if err != nil && !refused {
		return err
	}
	for i, target := range targets {
		changed := jobs[min(i, len(jobs)):]
		if refused {
			changed, err = change(c.Context, target)
		}
		if err == nil && changed[0].State.Ended() && (c.Command != "qdel" || changed[0].Tasks.Cancelled == 0) {
			faults.add(names[i], kit.Fail(codeBadState, "Request invalid for state of job MSG=invalid state for job - COMPLETE %s", jobID(target.Job, changed[0].Array != "")))
		}
		faults.add(names[i], err)
	}
	return faults.err()
}
