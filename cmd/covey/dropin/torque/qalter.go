package torque

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

// alterOptions are those of qsub, as far as a job can be changed.
func alterOptions() (table kit.Table[request]) {
	for _, option := range submitOptions() {
		switch letter := option.Name[1:]; {
		case letter == "h":
			option = kit.Option[request]{Name: "-h", Values: "u|o|s|n", About: "hold the job, or with n release it", Set: func(r *request, v []string) error {
				if r.job.Hold = v[0] != "n"; r.job.Hold {
					return checkHold(v[0])
				}
				return nil
			}}
		case letter == "W":
			option.About = "notes"
		case strings.ContainsAny(letter, "anStuv"):
			option.Set, option.Refused = nil, "it is fixed when a job is submitted"
		case !strings.ContainsAny(letter, "AcejklLmMNopqr"):
			continue
		}
		table = append(table, option)
	}
	return table
}

// alteration is a request to change jobs.
type alteration struct {
	*request
	given []kit.Given[request]
}

func (a alteration) has(letters string) bool {
	return slices.ContainsFunc(a.given, func(g kit.Given[request]) bool { return strings.Contains(letters, g.Name[1:]) })
}

func qalter(c *kit.Call) error {
	given, operands, err := split(c, alterOptions(), "OPTION... JOB...", c.Args)
	if err != nil {
		return err
	}
	a := alteration{newRequest(c), given}
	if err := cmp.Or(refuseForeign(c.Args), kit.Apply(c, a.request, given)); err != nil {
		return wrongCall(c, err)
	}
	if !reflect.DeepEqual(a.job.Order, api.Order{}) || a.job.Umask != nil || a.block || a.interactive || a.project+a.attributes["max_run_subjobs"] != "" {
		return wrongCall(c, errors.New("-W: only notes and x can be changed; the rest is fixed when a job is submitted"))
	}
	return choice{}.act(c, operands, func(ctx context.Context, targets ...api.Target) (jobs []api.Job, err error) {
		for _, target := range targets {
			altered, err := a.alter(ctx, target)
			if jobs = append(jobs, altered...); err != nil {
				return jobs, err
			}
		}
		return jobs, nil
	})
}

func (a alteration) alter(ctx context.Context, target api.Target) ([]api.Job, error) {
	c := a.call.Client
	job, err := c.Job(ctx, target.Job)
	if err != nil || job.State.Ended() {
		return []api.Job{job}, err
	}
	changes, err := a.changes(&job)
	if err != nil {
		return nil, err
	}
	jobs, err := c.Edit(ctx, changes, target)
	if err == nil && a.has("h") && a.job.Hold {
		return c.Hold(ctx, target)
	} else if err == nil && a.has("h") {
		return c.Release(ctx, target)
	}
	return jobs, err
}

func (a alteration) changes(job *api.Job) (changes api.Changes, err error) {
	if changes.Tags = a.tags(); a.has("N") {
		changes.Name = &a.job.Name
	}
	if a.has("p") {
		changes.Priority = &a.job.Priority
	}
	if a.has("r") {
		changes.NoRequeue = &a.job.NoRequeue
	}
	if a.has("q") {
		queue, err := queueOf(a.call, a.destination)
		if changes.Queue = &queue; err != nil {
			return changes, model.Errorf(model.Invalid, "-q: %v", err)
		}
	}
	if a.has("oejk") {
		err = a.changeStreams(job, &changes)
	}
	if err == nil && len(a.resources) > 0 {
		err = a.changeResources(job, &changes)
	}
	return changes, err
}

func (a alteration) changeStreams(job *api.Job, changes *api.Changes) error {
	from, err := newSubmitter(a.call)
	if err != nil {
		return err
	}
	r, joined := *a.request, job.Tags[tagPrefix+"Join_Path"]
	r.job.Array, r.subjobs, r.workDir = job.Array, job.Tags[tagPrefix+"array"] != "", cmp.Or(job.Tags[tagPrefix+"init_work_dir"], from.dir)
	r.keep, r.join = cmp.Or(r.keep, job.Tags[tagPrefix+"Keep_Files"]), "n"
	output, errors, err := draft{request: &r, from: from}.streams(true)
	if !a.has("ok") && joined != "eo" {
		output = job.Output
	}
	if !a.has("ek") && joined != "oe" {
		errors = job.Error
	}
	output, errors = merge(cmp.Or(a.join, joined), output, errors)
	changes.Output, changes.Error = &output, &errors
	return err
}

// changeResources changes what differs between the job's list and that list with the new items, and so leaves `covey edit`'s work alone.
func (a alteration) changeResources(job *api.Job, changes *api.Changes) error {
	var was, now api.Submission
	list, exclusive := resourcesOf(job), job.Tags[tagPrefix+"node_exclusive"] != ""
	_, wasErr := applyResources(a.call, list, exclusive, &was)
	maps.Copy(list, a.resources)
	if _, err := applyResources(a.call, list, exclusive, &now); err != nil || wasErr != nil {
		return model.Errorf(model.Invalid, "%v", cmp.Or(err, wasErr))
	}
	if _, given := a.resources["walltime"]; given {
		changes.Time = &now.Time
	}
	changes.CPUs, changes.Memory, changes.Require = ifChanged(*was.CPUs, *now.CPUs), ifChanged(was.Memory, now.Memory), ifChanged(was.Require, now.Require)
	changes.Slots, changes.MasterMemory, changes.MasterRequire = ifChanged(was.Slots, now.Slots), ifChanged(was.MasterMemory, now.MasterMemory), ifChanged(was.MasterRequire, now.MasterRequire)
	changes.Resources = map[string]float64{}
	for name := range was.Resources {
		changes.Resources[name] = 0
	}
	maps.Copy(changes.Resources, now.Resources)
	was.Slots, was.MasterMemory, was.MasterRequire = now.Slots, now.MasterMemory, now.MasterRequire
	if !reflect.DeepEqual(was.Parallel, now.Parallel) || cmp.Or(was.Manner, &api.Manner{}).CPUTime != cmp.Or(now.Manner, &api.Manner{}).CPUTime {
		return model.Errorf(model.Invalid, "-l: ppn, mpiprocs, place, cput and parts joined by + are fixed when a job is submitted, as is whether it has nodes, select or procs")
	}
	return nil
}

func ifChanged[T comparable](was, now T) *T {
	if was == now {
		return nil
	}
	return &now
}
