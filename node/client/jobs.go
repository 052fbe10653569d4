package client

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

const longPoll = 30 * time.Second

// Submit queues a job. Once it has returned an id, the job and its inputs are on the disks of a majority of the voters.
func (c *Client) Submit(ctx context.Context, submission *api.Submission) (model.JobID, error) {
	submission, err := c.Upload(ctx, submission)
	if err != nil {
		return 0, err
	}
	r := request{method: http.MethodPost, path: "jobs", body: submission}
	if submission.HasObjects() {
		r.wait = copyPatience
	}
	submitted, err := c.call[api.Submitted](ctx, r)
	return submitted.ID, err
}

// Retry runs a job's failed tasks again, under the same id.
func (c *Client) Retry(ctx context.Context, id model.JobID) (api.Job, error) {
	return c.call[api.Job](ctx, request{method: http.MethodPost, path: fmt.Sprintf("jobs/%d/retry", id)})
}

// Job describes a job.
func (c *Client) Job(ctx context.Context, id model.JobID) (api.Job, error) {
	return c.call[api.Job](ctx, request{method: http.MethodGet, path: fmt.Sprint("jobs/", id)})
}

// Jobs lists jobs, newest first. A Limit of zero means all.
func (c *Client) Jobs(ctx context.Context, query api.JobQuery) ([]api.Job, error) {
	jobs := []api.Job{}
	for {
		limit := api.MaxPage
		if query.Limit > 0 {
			limit = min(limit, query.Limit-len(jobs))
		}
		params := url.Values{
			"state": {query.State}, "user": {query.User}, "name": {query.Name}, "before": {fmt.Sprint(query.Before)}, "limit": {fmt.Sprint(limit)},
		}
		page, err := c.call[[]api.Job](ctx, request{method: http.MethodGet, path: "jobs?" + params.Encode()})
		if jobs = append(jobs, page...); err != nil || len(page) < limit || len(jobs) == query.Limit {
			return jobs, err
		}
		query.Before = page[len(page)-1].ID
	}
}

// Activity lists unfinished jobs in brief, oldest first.
func (c *Client) Activity(ctx context.Context, query api.ActivityQuery) (jobs []api.Activity, err error) {
	for {
		params := url.Values{"user": {query.User}, "after": {fmt.Sprint(query.After)}, "job": {fmt.Sprint(query.Job)}}
		// Pointers, since the decoder grows its slice many times.
		page, err := c.call[[]*api.Activity](ctx, request{method: http.MethodGet, path: "activity?" + params.Encode()})
		jobs = slices.Grow(jobs, len(page))
		for _, job := range page {
			jobs = append(jobs, *job)
		}
		if err != nil || len(page) < api.MaxActivity {
			return jobs, err
		}
		query.After = page[len(page)-1].ID
	}
}

// Tasks describes the tasks of a target, which names one task, one range or all. With wait it first waits for them to end.
func (c *Client) Tasks(ctx context.Context, target api.Target, wait bool) (tasks []api.Task, err error) {
	span := model.TaskSet{model.AllTasks}
	if target.Tasks != "" {
		if span, err = model.ParseSpans(target.Tasks); err != nil {
			return nil, err
		}
	}
	r := request{method: http.MethodGet}
	for ride := (rider{client: c}); ; {
		r.path = fmt.Sprintf("jobs/%d/tasks?tasks=%s", target.Job, span)
		if r.wait > 0 {
			r.path += fmt.Sprint("&wait=", r.wait)
		}
		page, err := c.call[[]api.Task](ctx, r)
		switch {
		case err != nil && ride.ridesOut(ctx, err):
			continue
		case model.CodeOf(err) == model.NotFound && tasks != nil: // the last page was exactly full
			return tasks, nil
		case err != nil:
			return nil, err
		}
		ride.succeeded()
		if wait && slices.ContainsFunc(page, func(task api.Task) bool { return !task.State.Ended() && task.State != api.Forgotten }) {
			r.wait = longPoll
			continue
		}
		if tasks = append(tasks, page...); len(page) < api.MaxPage || page[len(page)-1].Task == span[0].Last {
			return tasks, nil
		}
		span[0].First = page[len(page)-1].Task + 1
	}
}

// Wait returns a job once it has ended, riding out restarts of the node and elections.
// progress, if not nil, is told how the job stands every interval.
func (c *Client) Wait(ctx context.Context, id model.JobID, interval time.Duration, progress func(api.Job)) (api.Job, error) {
	wait := time.Millisecond // a first answer soon, so that a cluster that is down is an error
	for ride := (rider{client: c}); ; wait = cmp.Or(interval, longPoll) {
		job, err := c.callOnce[api.Job](ctx, &request{method: http.MethodGet, path: fmt.Sprintf("jobs/%d?wait=%s", id, wait), wait: wait})
		if err != nil {
			if ride.attached = ride.attached || isUnreachable(err) && c.reached.Load(); ride.ridesOut(ctx, err) {
				continue
			}
			return job, cmp.Or(context.Cause(ctx), err)
		}
		if ride.succeeded(); progress != nil {
			progress(job)
		}
		if job.State.Ended() {
			return job, nil
		}
	}
}

// Cancel ends jobs or tasks, and returns the jobs as they then stand. Running tasks get the grace period.
func (c *Client) Cancel(ctx context.Context, targets ...api.Target) ([]api.Job, error) {
	return c.changeJobs(ctx, "cancel", targets, plainTargets)
}

// Release lets held jobs run.
func (c *Client) Release(ctx context.Context, targets ...api.Target) ([]api.Job, error) {
	return c.changeJobs(ctx, "release", targets, plainTargets)
}

// Hold keeps the pending tasks of jobs from starting. Running ones run on.
func (c *Client) Hold(ctx context.Context, targets ...api.Target) ([]api.Job, error) {
	return c.changeJobs(ctx, "hold", targets, plainTargets)
}

// Edit changes unfinished jobs.
func (c *Client) Edit(ctx context.Context, changes api.Changes, targets ...api.Target) ([]api.Job, error) {
	return c.changeJobs(ctx, "edit", targets, func(chunk []api.Target) any { return api.Edit{Targets: chunk, Changes: changes} })
}

// Why says why a job waits.
func (c *Client) Why(ctx context.Context, id model.JobID) (api.Why, error) {
	return c.call[api.Why](ctx, request{method: http.MethodGet, path: fmt.Sprintf("jobs/%d/why", id)})
}

func plainTargets(chunk []api.Target) any { return api.Targets{Targets: chunk} }

func (c *Client) changeJobs(ctx context.Context, path string, targets []api.Target, body func([]api.Target) any) (jobs []api.Job, err error) {
	for chunk := range slices.Chunk(targets, api.MaxPage) {
		changed, err := c.call[[]api.Job](ctx, request{method: http.MethodPost, path: path, body: body(chunk)})
		if jobs = append(jobs, changed...); err != nil {
			return jobs, err
		}
	}
	return jobs, nil
}
