package gridengine

import (
	"bufio"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
)

func qdel(call *kit.Call) error {
	var s selection
	if err := s.read(call, kit.Option[selection]{Name: "-f", About: "accepted: a job on a lost node ends when its lease does", Set: kit.Accepted[selection]}); err != nil {
		return err
	}
	return buffered(func(out *bufio.Writer) error {
		all, err := s.find(call, out)
		if err != nil {
			return err
		}
		if _, err := call.Client.Cancel(call.Context, targetsOf(all)...); err != nil {
			return err
		}
		user, err := ownName(call)
		for _, each := range all {
			for _, deed := range each.deletions() {
				fmt.Fprintln(out, user, deed)
			}
		}
		return cmp.Or(err, s.outcome(1))
	})
}

// deletions tells what has been done to a job.
func (c chosen) deletions() (deeds []string) {
	pending := slices.Clone(c.tasks)
	for _, running := range c.Running {
		if !c.Array {
			return []string{fmt.Sprintf("has registered the job %d for deletion", c.ID)}
		} else if c.tasks == nil || len(pending.Cut(running.Task, running.Task)) > 0 {
			deeds = append(deeds, fmt.Sprintf("has registered the job-array task %d.%d for deletion", c.ID, running.Task))
		}
	}
	switch {
	case c.tasks == nil && len(pendingOf(c.Activity)) > 0 || !c.Array:
		return append(deeds, fmt.Sprintf("has deleted job %d", c.ID))
	case pending.Count() == 1:
		return append(deeds, fmt.Sprintf("has deleted job-array task %d.%s", c.ID, pending))
	case pending.Count() > 1:
		return append(deeds, fmt.Sprintf("has deleted job-array tasks %s of job %d", formatTasks(pending.String()), c.ID))
	}
	return deeds
}

// codeNoSuchHold is what qhold and qrls exit with for a job that is not there.
const codeNoSuchHold = 3

func qhold(call *kit.Call) error { return changeHold(call, true) }
func qrls(call *kit.Call) error  { return changeHold(call, false) }

func changeHold(call *kit.Call, hold bool) error {
	var s selection
	kinds := kit.Option[selection]{Name: "-h", Values: "u|o|s", About: "accepted: a job has one hold, which is an admin's if one has set it", Set: func(_ *selection, w []string) error {
		if w[0] == "" || strings.Trim(w[0], "uos") != "" {
			return fmt.Errorf("it takes u, o or s, not %.40q", w[0])
		}
		return nil
	}}
	if err := s.read(call, kinds); err != nil {
		return err
	}
	return buffered(func(out *bufio.Writer) error {
		all, err := s.find(call, out)
		if err == nil {
			err = setHold(call, out, all, hold)
		}
		return cmp.Or(err, s.outcome(codeNoSuchHold))
	})
}

func setHold(call *kit.Call, out *bufio.Writer, all []chosen, hold bool) error {
	change := call.Client.Release
	if hold {
		change = call.Client.Hold
	}
	if _, err := change(call.Context, targetsOf(all)...); err != nil {
		return err
	}
	for _, each := range all {
		fmt.Fprintf(out, "modified hold of job %d\n", each.ID)
	}
	return nil
}
