package cli

import (
	"strconv"
	"strings"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

// parseTarget reads 42, 42.7 or 42.1-10.
func parseTarget(text string) (api.Target, error) {
	number, tasks, hasTasks := strings.Cut(strings.TrimSpace(text), ".")
	id, err := strconv.ParseUint(number, 10, 63)
	if err != nil || hasTasks && tasks == "" {
		return api.Target{}, Usagef("%.40q is not a job's id; write it like 42, or 42.7 for a task", text)
	}
	if hasTasks {
		_, err = model.ParseSpans(tasks)
	}
	return api.Target{Job: model.JobID(id), Tasks: tasks}, err
}

func parseTargets(args []string) ([]api.Target, error) {
	targets := make([]api.Target, len(args))
	for i, arg := range args {
		var err error
		if targets[i], err = parseTarget(arg); err != nil {
			return nil, err
		}
	}
	return targets, nil
}

func isOneTask(target api.Target) bool {
	return target.Tasks != "" && !strings.ContainsAny(target.Tasks, "-,")
}
